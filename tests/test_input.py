"""Hostile, oversized and mangled input: a right answer or a clear error, and never a leaked secret."""

import io
import json
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gpulake.base.errors import UsageError
from gpulake.base.times import format_duration, is_plausible, parse_duration, parse_time, to_datetime
from gpulake.schemas.config.benchmark import LARGEST_RESULT_BYTES
from gpulake.schemas.config.file import ConfigSource
from gpulake.schemas.resources import as_quantities
from gpulake.tasks.exporter.server import Family, render
from gpulake.tasks.launch.kubernetes.unpack import unpack
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.read import choose, parse
from gpulake.tasks.sample.scrape import parse_line, parse_series
from tests.support import http
from tests.support.servers import ROOT
from tests.tasks.results.test_readers import SYNTHETIC

ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["{{ x }}", "${X}", "5m"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)


@contextmanager
def refusals_naming(file):
    """Any other exception fails the test."""
    try:
        yield
    except UsageError as error:
        if file not in str(error):
            raise


def mutated(node, data):
    """With one value somewhere replaced."""
    if not isinstance(node, dict | list) or not node or data.draw(st.integers(0, 5)) == 0:
        return data.draw(ANYTHING)
    key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    (copy := node.copy())[key] = mutated(node[key], data)
    return copy


@given(st.integers(0, 10**13))
def test_a_duration_or_a_time_reads_back_as_it_was_written(length):
    assert parse_duration(format_duration(length)) == length
    assert not is_plausible(length) or parse_time(to_datetime(length).isoformat()) == length


@given(st.text("0123456789-:.TZ+ smhdwnoé", max_size=24))
def test_any_other_text_is_a_plausible_time_or_is_refused(text):
    with suppress(ValueError):
        assert is_plausible(parse_time(text))


@given(st.floats(0.001, 1e4), st.floats(1, 1e13))
def test_a_quantity_is_never_rounded_down(cores, memory):
    written = as_quantities({"cpu": cores, "memory": memory})
    assert -1e-6 <= int(written["cpu"][:-1]) - cores * 1000 < 1
    assert -1e-6 <= int(written["memory"][:-2]) - memory / 2**20 < 1


@given(st.text(min_size=1), st.integers(-(10**14), 10**14))
def test_the_exporters_page_reads_back_whatever_a_label_holds(text, value):
    line = parse_line(render([Family("m", "").at(value, {"pod": text})]).decode().split("\n")[2])
    assert (parse_series(line.series), line.value) == (("m", {"pod": text}), value)


@given(st.data())
def test_a_mangled_configuration_loads_or_is_refused_in_words(data):
    shown = [
        (ROOT / f"docs/{page}.md").read_text().split("```yaml\n")[1].split("```")[0]
        for page in ("operating", "kubernetes")
    ]
    text = yaml.safe_dump(mutated(yaml.safe_load(data.draw(st.sampled_from(shown))), data))
    with refusals_naming("f.yaml"):
        assert ConfigSource(name="f.yaml", text=text, folder=Path("/")).load().lake


@pytest.mark.parametrize("reader", SYNTHETIC)
@given(data=st.data())
def test_a_mangled_result_is_read_or_refused_in_words(tmp_path, reader, data):
    whole = SYNTHETIC[reader][0]
    if isinstance(whole, str):
        start, end = sorted(data.draw(st.integers(0, len(whole))) for _ in range(2))
        text = whole[:start] + data.draw(st.text(max_size=5)) + whole[end:]
    else:
        text = json.dumps(mutated(whole, data))
    (tmp_path / "result.json").write_text(text)
    with refusals_naming("result.json"):
        chosen = choose([Document(tmp_path / "result.json")], None)
        for found in parse(*chosen) if chosen else ():
            assert all(figure.value is not None or figure.flag for figure in found.parsed.results)


@given(st.lists(st.sampled_from(["a", "..", "/", "b"]), min_size=1, max_size=5), st.integers(0, 400))
def test_a_sidecars_archive_writes_only_inside_output_dir_however_it_is_named_or_cut(tmp_path_factory, parts, cut):
    packed, folder = io.BytesIO(), tmp_path_factory.mktemp("pod") / "1/2/3/4/5/output"
    folder.mkdir(parents=True)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("/".join([*parts, "file"]).replace("//", f"{folder.parent}/", 1)))
    unpack([packed.getvalue()[: cut or None]], folder, most_bytes=1 << 20)
    assert all(path.is_relative_to(folder) for path in folder.parents[5].rglob("file"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "a: &a [x, x]\n"
            + "".join(
                f"{new}: &{new} [*{old}, *{old}, *{old}, *{old}]\n"
                for old, new in zip("abcdefghijklm", "bcdefghijklmn", strict=True)
            ),
            "200,000 values",
        ),
        ("a: &a [*a]", "200,000 values"),
        ("a: " + "[" * 5000 + "]" * 5000, "50 levels"),
        ("# padding\n" * 500_000, "over 4 MiB"),
        (
            json.dumps(
                {"benchmarks": {"b": {"command": ["true"], "matrix": {name: list(range(100)) for name in "abcdef"}}}}
            ),
            "the limit is 10,000",
        ),
    ],
    ids=["aliases", "a loop", "nesting", "size", "matrix"],
)
def test_a_configuration_past_a_limit_is_refused(user, text, words):
    (user.folder / "gpulake.yaml").write_text(text)
    assert words in user("run", code=2).err


def test_a_result_past_a_limit_is_refused(user):
    with (user.folder / "huge.json").open("w") as file:
        file.truncate(LARGEST_RESULT_BYTES + 1)
    (user.folder / "deep.json").write_text("[" * 200_000)
    assert "larger than 512 MiB" in user("import", "huge.json", "--reader", "vllm", code=2).err
    assert "deep.json" in user("import", "deep.json", "--reader", "vllm", code=2).err


@pytest.mark.slow
def test_planted_secrets_reach_neither_the_lake_nor_prefect_nor_the_report(user, api, stack, webhook, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "planted-in-the-environment")
    echo = stack.enter_context(http.serve(lambda asked: http.refusal(422, f"bad {asked.headers['Authorization']}")))
    script = 'echo "$HF_TOKEN $API_KEY"; echo "{\\"score\\": \\"$HF_TOKEN\\"}" > "$0/r.json"'
    benchmark = {
        "command": ["sh", "-c", script, "{{ output_dir }}"],
        "env": {"API_KEY": "planted-in-the-file"},
        "results": {"reader": "json", "metrics": {"score": "score"}},
        "scrape": {"page": "http://me:planted-in-a-url@127.0.0.1:1/metrics?key=planted-in-a-query"},
        "profiles": ["mcad"],
    }
    prometheus = {"url": echo, "token": "planted-as-a-token", "retries": 0, "wait": "0s"}
    user.configure(
        benchmarks={"b": benchmark},
        prometheus=prometheus,
        collect={"profiles": ["mcad"]},
        notify={"webhook": f"{webhook.url}/planted-in-a-hook"},
    )
    process = user.start("nightly")
    said = "".join(process.communicate())
    assert "collect: failed" in said and "[redacted]" in user("show", "latest", "--log").out
    tables = [
        user("sql", f"FROM {name}", "--format", "json").out
        for name in ("runs", "results", "sources", "samples", "verdicts")
    ]
    files = [path.read_bytes().decode(errors="replace") for path in user.folder.glob("lake/**/*") if path.is_file()]
    received = [
        json.dumps(api("POST", f"{kind}/filter", {"sort": sort}))
        for kind, sort in (
            ("logs", "TIMESTAMP_DESC"),
            ("artifacts", "CREATED_DESC"),
            ("flow_runs", "START_TIME_DESC"),
            ("task_runs", "END_TIME_DESC"),
        )
    ]
    for place, text in enumerate([said, json.dumps(webhook.messages), *received, *tables, *files]):
        assert "planted-" not in text, (place, text[max(text.find("planted-") - 200, 0) :][:300])


def test_hostile_parameters_and_tags_stay_text_in_keys_sql_and_csv(user):
    hostile = "=cmd|'/../x\"; DROP TABLE runs; --{{ run_id }}\n$(touch owned)"
    user("run", "--name", "b", "--set", f"p={hostile}", "--tag", f"{hostile[1:]}={hostile}", "--", "echo", "{{ p }}")
    assert user("show", "latest", "--log").out == hostile + "\n"
    assert user.one("SELECT params ->> 'p' FROM runs") == hostile
    assert user("sql", "SELECT params ->> 'p' AS p FROM runs", "--format", "csv").out.startswith("p\n\"'=cmd")
    for words in (["compare", "--candidate", hostile], ["recommend"], ["report"], ["maintain"]):
        user(*words)
    assert user("verify").out.endswith("all is well.\n") and not (user.folder / "owned").exists()
    assert "cannot be a name" in user("run", "--name", "../x", "--", "true", code=2).err
