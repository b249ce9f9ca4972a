"""No secret that gpulake can know reaches the lake, the report, the terminal or Prefect."""

import gzip
import io
import json
import random
import re
import tarfile

import numpy as np
import pyarrow as pa
import pytest
import yaml

from gpulake.base.times import HOUR, now
from gpulake.demo import remote_write
from gpulake.tasks.lake.daily import keep_sums
from gpulake.tasks.lake.days import FleetDay
from gpulake.tasks.lake.store import FolderStore, open_store
from tests.support import http
from tests.support.history import SECONDS, land_run
from tests.support.secrets import BINARY_FORMS, SPELLINGS, add_to_tar, objects_in, places_of, random_secret
from tests.support.series import hours_ago, iso
from tests.support.user import python, until

pytestmark = pytest.mark.slow

# It prints all that it is given, and leaves the files that the test has planted.
BLABS = """
import os, shutil, sys
print(sys.argv, dict(os.environ), flush=True)
sys.stdout.buffer.write(open("planted/all.txt", "rb").read())
shutil.copytree("planted", sys.argv[1], dirs_exist_ok=True)
"""
WAYS = ("variable", "env", "param", "second", "url", "tag", "flag", "user", "json", "cookie", "header", "imported")


def plant_files(folder, secrets):
    """It returns the names of those that cannot be cleaned."""
    folder.mkdir()
    (folder / "all.txt").write_bytes(
        b"\n".join(spell(secret) for secret in secrets for spell in SPELLINGS.values()).replace(b"\0", b"")
    )
    (folder / "wide.txt").write_text("\n".join(secrets), "utf-16")
    for secret in secrets:
        (folder / f"named-{secret}.txt").write_text("harmless")
    forms = {
        f"kept.{form}": pack(secrets[index % len(secrets)]) for index, (form, pack) in enumerate(BINARY_FORMS.items())
    }
    for name, data in (forms | {"harmless.bin": BINARY_FORMS["torch.bin"]("harmless")}).items():
        (folder / name).write_bytes(data)
    return set(forms)


@pytest.mark.parametrize(("seed", "signs"), [(1, ""), (2, "\\é<+")])
def test_no_way_into_the_lake_lets_a_secret_in(user, prometheus, stack, monkeypatch, seed, signs):
    generator = random.Random(seed)
    secret = {way: random_secret(generator, generator.randrange(20, 60), signs * (way != "json")) for way in WAYS}
    known = secret["variable"]
    monkeypatch.setenv("HF_TOKEN", known)
    unclean = plant_files(user.folder / "planted", [secret[way] for way in WAYS if way not in ("second", "imported")])
    (user.folder / "planted/r.json").write_text(json.dumps({"speed": 1, "score": known}))
    page = stack.enter_context(
        http.serve(lambda _: http.Answer(f"m{{key={json.dumps(known, ensure_ascii=False)}}} 1\n{known}"))
    )
    ts = np.arange(hours_ago(3), now(), 15_000)
    remote_write.write(prometheus, [({"__name__": "m", "url": f"x?{known}"}, ts, ts * 0.0)])
    arguments = ["--api-key", secret["flag"], "-u", f"me:{secret['user']}", json.dumps({"token": secret["json"]})]
    arguments += ["-H", f"Cookie: id={secret['cookie']}", "-H", f"Authorization: Token {secret['header']}"]
    benchmark = {
        "command": [*python(BLABS), "{{ output_dir }}", *arguments, "{{ url }}", "{{ api_key }}"],
        "env": {"SERVICE_PASSWORD": secret["env"]},
        "params": {"url": f"http://me:{secret['url']}@host/"},
        "matrix": {"api_key": [secret["param"], secret["second"]]},
        "scrape": {"page": page},
        "profiles": ["p"],
        "results": {"reader": "json", "path": "{{ output_dir }}/r.json", "metrics": {"a": "speed", "b": "score"}},
    }
    unread = {"command": [*python(BLABS), "{{ output_dir }}"], "results": {"reader": "vllm"}}
    user.configure(
        benchmarks={"b": benchmark, "unread": unread},
        prometheus={"url": prometheus, "wait": "0s"},
        profiles={"p": {"queries": {"m": "m"}}},
    )
    (user.folder / "h.csv").write_text(
        f"time,benchmark,metric,value,password\n2026-01-01,old,speed,1,{secret['imported']}\n"
    )
    tags = ["--tag", f"ci={known}", "--tag", f"token={secret['tag']}"]
    hour = ["--start", iso(hours_ago(2)), "--end", iso(hours_ago(2) + HOUR), "--profile", "p"]
    commands = [
        ["run", "--dry-run", *tags],
        ["run", *tags],
        ["import", "h.csv", *tags],
        ["record", "--name", "past", "--set", f"note={known}", *tags, *hour],
        ["collect", *hour],
        ["exclude", "latest", "--reason", f"it printed {known}"],
        ["compare", "b", "--land", "--candidate", f"ci={known}"],
        ["recommend", "--land"],
        ["maintain"],
        ["report", "--run", "latest", "--output", "lake/report.html"],
        ["runs", "--format", "json"],
    ]
    finished = [user(*words) for words in commands]
    finished.append(user("run", "--name", "x", "--", known, code=1))
    finished.append(user("run", known, code=2))
    said = {f"terminal {index}": (ended.out + ended.err).encode() for index, ended in enumerate(finished)}
    assert places_of(secret.values(), objects_in(user.folder / "lake") | said) == []
    assert user("verify", "--secrets").out.endswith("all is well.\n")

    assert user.one("SELECT count(DISTINCT params) FROM runs WHERE benchmark = 'b'") == 2
    assert user.one("SELECT count(*) FROM fleet_samples") == 240
    run = user.rows("SELECT run_id, notes FROM runs WHERE benchmark = 'b'")[0]
    user("get", run["run_id"], "back")
    back = objects_in(user.folder / "back/output")
    assert {name for name in back if not name.startswith("named-")} == {"all.txt", "wide.txt", "r.json", "harmless.bin"}
    assert (len(back), back["harmless.bin"]) == (14, (user.folder / "planted/harmless.bin").read_bytes())
    assert set(re.findall(r"kept\.[\w.-]*\w", run["notes"])) == unclean


def test_the_search_for_planted_secrets_finds_them_where_they_are():
    secret = random_secret(random.Random(0), 24, "\\é")
    forms = {form: BINARY_FORMS[form](secret) for form in ("torch.bin", "tar.gz", "sqlite", "parquet", "npz")}
    assert {name for name, _ in places_of([secret], forms | {secret: b"", "clean": b"text"})} == {*forms, secret}


def test_a_secret_parameter_reaches_its_command_and_not_prefect(user, api):
    secret = random_secret(random.Random(3))
    script = ["sh", "-c", 'echo "$0" > told; exit 1', "{{ api_key }}"]
    user.finish(user.start("run", "--name", "hidden", "--set", f"api_key={secret}", "--", *script), code=1)
    assert (user.folder / "told").read_text() == f"{secret}\n"
    received = {
        kind: json.dumps(api("POST", f"{kind}/filter", {})).encode() for kind in ("flow_runs", "task_runs", "logs")
    }
    assert b"benchmark hidden api_key=[redacted" in received["flow_runs"] and places_of([secret], received) == []


def test_a_rerun_of_a_setting_that_landed_redacted_gets_the_real_value(user):
    user.configure(benchmarks={"b": {"command": ["touch", "{{ token }}"], "matrix": {"token": ["first", "second"]}}})
    user("run", "--set", "token=second")
    (user.folder / "second").unlink()
    user("run", "--set", f"token={user.one('SELECT params ->> $1 FROM runs', 'token')}")
    assert (user.folder / "second").exists() and not (user.folder / "first").exists()
    assert "Give its real value" in user("run", "--set", "token=[redacted:000000]", code=2).err


def test_a_killed_runs_secret_is_hidden_by_whoever_lands_it_and_is_not_kept_for_that(user, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", 'planted"secret')
    script = 'echo "key $HF_TOKEN."; printf %s "$HF_TOKEN" | gzip > "$0/a.gz"; touch said; exec sleep 600'
    process = user.start("run", "--name", "x", "--", "sh", "-c", script, "{{ output_dir }}")
    until((user.folder / "said").exists)
    process.kill()
    process.communicate()
    monkeypatch.delenv("HF_TOKEN")
    (entry,) = user.spooled()
    holders = [path.name for path in entry.rglob("*") if path.is_file() and b"planted" in path.read_bytes()]
    assert set(holders) <= {"command.log", "a.gz"}
    until(lambda: user("flush") and not user.spooled(), pause=0.2)
    assert user("show", "latest", "--log").out == "key [redacted].\n"
    assert "cannot be taken out: a.gz" in user.one("SELECT notes FROM runs")


def land_as_an_earlier_release_did(secrets):
    """With a secret in a parameter, a tag, a label, a command, a log, and files. It returns the harmless file."""
    param, tag, password = secrets
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as output:
        for name, data in (("a.pkl", BINARY_FORMS["pickle"](param)), (f"{tag}.txt", password.encode()), ("b", b"\0")):
            add_to_tar(output, name, data)
    attachments = {
        "definition.yaml": yaml.safe_dump({"command": ["curl", "-u", f"me:{password}"]}).encode(),
        "command.log": f"with {param} and {password}".encode(),
        "output.tar.gz": gzip.compress(archive.getvalue()),
        "result-a.gz": gzip.compress(tag.encode()),
    }
    series = [("page", "m", {"key": param}, SECONDS, 1)]
    land_run(2, {"speed": 1}, params={"api_key": param}, tags={"ci": tag}, series=series, attachments=attachments)
    land_run(1, {"speed": 1}, params={"size": 1})


@pytest.mark.parametrize("is_in_s3", [False, True])
def test_a_secret_that_has_landed_is_found_and_on_request_removed(user, request, monkeypatch, is_in_s3):
    s3 = request.getfixturevalue("s3") if is_in_s3 else None
    user.configure(lake=s3.lake if s3 else "lake")

    def lake():
        return s3.cat(s3.lake, recursive=True, on_error="omit") if s3 else objects_in(user.folder / "lake")

    secrets = [random_secret(random.Random(seed)) for seed in range(3)]
    land_as_an_earlier_release_did(secrets)
    for words in (["compare", "--land"], ["maintain"]):
        user(*words)
    before, samples = lake(), user.rows("SELECT ts, value FROM samples ORDER BY ALL")
    monkeypatch.setenv("CI_TOKEN", secrets[1])
    findings = user("verify", "--secrets", "--format", "json", code=1).json()
    assert len(findings) == len({name for name, _ in places_of(secrets, before)}) == 10
    assert "Would take secrets out of 10 objects" in user("maintain", "--remove-secrets", "--dry-run").out
    assert lake() == before

    user("maintain", "--remove-secrets")
    assert places_of(secrets, lake()) == [] and user("verify", "--secrets").out.endswith("all is well.\n")
    assert user.rows("SELECT ts, value FROM samples ORDER BY ALL") == samples
    user("get", user.one("SELECT min(run_id) FROM runs"), "back")
    assert sorted(objects_in(user.folder / "back/output").values()) == [b"\0", b"[redacted]"]
    user("run", "--name", "serving", "--set", f"api_key={secrets[0]}", "--", "true")
    assert user.one("SELECT count(DISTINCT params) FROM runs") == 2  # Its history goes on.


def test_a_days_sums_that_hold_a_secret_are_deleted(user, monkeypatch):
    secret, store = random_secret(random.Random(0)), open_store("lake")
    store.prepare()
    for name, token in (("leaking", secret), ("clean", "none")):
        rows = pa.table({"labels": [json.dumps({"token": token})], "starts": [[1, 2]]})
        keep_sums(store, FleetDay("lab", now(), [], ""), name, "", rows)
    monkeypatch.setenv("CI_TOKEN", secret)
    assert "leaking.sums" in user("verify", "--secrets", code=1).out
    user("maintain", "--remove-secrets")
    assert [path.name for path in user.folder.glob("lake/daily/*/*/*")] == ["clean.sums"]


@pytest.mark.parametrize("writes", [1, 2, 7, 12])
def test_removing_secrets_can_be_stopped_anywhere_and_run_again(user, monkeypatch, writes):
    secrets = [random_secret(random.Random(seed)) for seed in range(3)]
    land_as_an_earlier_release_did(secrets)
    monkeypatch.setenv("CI_TOKEN", secrets[1])
    calls, real = iter(range(writes)), FolderStore.replace

    def fail_after_some(*arguments):
        if next(calls, None) is None:
            raise OSError("the disk is gone")
        real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "replace", fail_after_some)
        user("maintain", "--remove-secrets", code=1)
    user("maintain", "--remove-secrets")
    assert places_of(secrets, objects_in(user.folder / "lake")) == []
    assert user("verify").out.endswith("all is well.\n")
