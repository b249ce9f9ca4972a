import codecs

import pytest

from gpulake.base.errors import UsageError
from gpulake.schemas.config.file import load_config

BENCHMARK = "benchmarks:\n  b:\n    command: [sleep, 1]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (file := tmp_path / "gpulake.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(file, **options)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BENCHMARK + "    repeets: 3", 'line 4: benchmarks.b.repeets: Unknown key. Did you mean "repeats"?'),
        ("benchmarks:\n  b:\n    comand: [a]", 'line 3: benchmarks.b.comand: Unknown key. Did you mean "command"?'),
        ("Prometheus: {url: http://a}", 'line 1: Prometheus: Unknown key. Did you mean "prometheus"?'),
        ("profiles:\n  p:\n    queries:\n      q: {expr: up, stepp: 1s}", 'Did you mean "step"?'),
        (
            BENCHMARK + "    server: {command: [a], per: bach}",
            'line 4: benchmarks.b.server.per: Unknown value. Did you mean "batch"?',
        ),
        (BENCHMARK + "    timeout: soon", 'line 4: benchmarks.b.timeout: "soon" is not a duration'),
        (BENCHMARK + "    interval: 0s", "line 4: benchmarks.b.interval: The duration must be at least 1ms"),
        (BENCHMARK + "    repeats: many", "line 4: benchmarks.b.repeats: This should be a valid integer."),
        (BENCHMARK + "    matrix: {n: []}", "line 4: benchmarks.b.matrix.n: This cannot be empty"),
        (
            BENCHMARK + "    profiles:\n      - node\n      - dgcm",
            'line 6: benchmarks.b.profiles.1: There is no profile "dgcm". Did you mean "dcgm"?',
        ),
        (
            BENCHMARK + "    results: {reader: ai-perf}",
            'line 4: benchmarks.b.results.reader: Unknown value. Did you mean "aiperf"',
        ),
        (BENCHMARK + "    require: [nvlm]", 'Did you mean "nvml"?'),
        (BENCHMARK + "    target: {workload: llama}", "line 4: benchmarks.b.target: A target is either"),
        (BENCHMARK + "    scrape: {nvml: 'http://a'}", "the name of another source"),
        (BENCHMARK + "    command: [b]", 'line 4: This is not valid YAML. The key "command" appears twice'),
        ("benchmarks:\n  b:\n    command: sleep 1", "line 3: benchmarks.b.command: A command is a list"),
        ("benchmarks:\n  b:\n    command: [echo, {{ n }}]", "line 3: This is not valid YAML. Put quotes around"),
        (
            "benchmarks:\n  b:\n    matrix: {size: [1]}\n    command: ['{{ sise }}']",
            'line 4: benchmarks.b.command.0: {{ sise }} is not in params or matrix. Did you mean "size"?',
        ),
        (
            BENCHMARK + "    matrix: {n: [1, 2]}\n    server: {command: ['{{ n }}'], per: batch}",
            "the server starts once",
        ),
        ("benchmarks:\n  007: {command: [a]}", 'line 2: benchmarks.007: "007" cannot be a name'),
        ("benchmarks:\n\tb: 1", "Indent with spaces"),
        ("lake: gs://bucket", "line 1: lake: A lake is a folder, or s3://BUCKET/PREFIX"),
        ("prometheus:\n  url: prometheus:9090", "line 2: prometheus.url: Expected an address that starts with http"),
        (
            "prometheus:\n  url: http://a\n  token: ${NO_SUCH_TOKEN}",
            "line 3: prometheus.token: The environment variable NO_SUCH_TOKEN is not set",
        ),
        ("prometheus: {url: 'http://a', token: planted, username: me}", "different ways to sign in"),
        ("- a\n- b", "line 1: Expected keys"),
        (b"\x00\x01\x02", "not a YAML text file"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_its_remedy(load, text, message):
    with pytest.raises(UsageError) as error:
        load(text)
    assert message in str(error.value)
    assert "planted" not in str(error.value) and "\n" not in str(error.value)


def test_scalars_stay_as_they_were_written(load):
    benchmark = load(
        "benchmarks:\n  b:\n    command: [no, 1.10, 010, 12:30]\n    matrix: {v: [8, 0.5, true, 1.10, 007, no]}"
    ).benchmarks["b"]
    assert benchmark.command == ["no", "1.10", "010", "12:30"]
    assert [(type(value), value) for value in benchmark.matrix["v"]] == [
        (int, 8),
        (float, 0.5),
        (bool, True),
        (str, "1.10"),
        (str, "007"),
        (str, "no"),
    ]


def test_anchors_merge(load):
    config = load("benchmarks:\n  a: &base {command: [x], repeats: 2}\n  b: {<<: *base, repeats: 3}")
    assert (config.benchmarks["b"].command, config.benchmarks["b"].repeats) == (["x"], 3)


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE])
def test_a_file_saved_on_windows_reads_the_same(load, mark):
    text = BENCHMARK + "    tags: {by: Zoë}\n"
    encoding = {b"": "cp1252", codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le"}[mark]
    assert load(mark + text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_paths_in_the_file_count_from_it_and_flags_from_the_working_folder(load, tmp_path, user):
    assert load("lake: data\n" + BENCHMARK).lake == str(tmp_path / "data")
    assert load(BENCHMARK).benchmarks["b"].folder == tmp_path
    assert load("lake: data", lake="other").lake == str(user.folder / "other")
    assert load("").lake == str(user.folder / "lake")


def test_variables_fill_connection_settings_and_reading_the_lake_needs_no_secrets(load, monkeypatch):
    monkeypatch.setenv("BUCKET", "b")
    text = "lake: s3://${BUCKET}/x/\nprometheus: {url: 'http://a', token: '${SOME_TOKEN}'}"
    assert load(text, lake_only=True).lake == "s3://b/x"
    monkeypatch.setenv("SOME_TOKEN", "planted")
    assert load(text).prometheus.token.get_secret_value() == "planted"
    assert "planted" not in repr(load(text))
