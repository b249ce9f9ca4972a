"""The command line's own behaviour, and `Lake`."""

import csv
import io
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpulake import Lake
from gpulake.schemas.tables import TABLES
from gpulake.tasks.engine.api import prefect_is_configured
from gpulake.tasks.lake.views import VIEWS


@pytest.fixture
def two_runs(user):
    (user.folder / "h.csv").write_text(
        "benchmark,time,metric,value,note\na,2026-03-01,m,1.5,=cmd()\nb,2026-03-02,m,2,[red]x\n"
    )
    user("import", "h.csv")
    return user


def imported_by(*words):
    code = f"import sys, atexit; atexit.register(lambda: print(*sys.modules)); sys.argv[1:] = {words!r}"
    code += "; import gpulake.cli as cli; cli.main()"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


def test_help_imports_nothing_heavy():
    modules = imported_by("run", "--help")
    assert "click" in modules and not {"pyarrow", "pydantic", "numpy", "prefect", "rich", "duckdb"} & modules


@pytest.mark.slow
def test_without_a_prefect_api_neither_running_nor_reading_imports_prefect(user):
    for words in (["run", "--name", "x", "--", "true"], ["runs"]):
        modules = imported_by(*words)
        assert "pyarrow" in modules and "prefect" not in modules


def test_a_prefect_profile_counts_as_a_configured_api(user, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(user.folder))
    assert not prefect_is_configured()
    (user.folder / "profiles.toml").write_text('active = "a"\n[profiles.a]\nPREFECT_API_URL = "http://127.0.0.1:1/api"')
    assert prefect_is_configured()
    monkeypatch.setenv("PREFECT_API_URL", "")
    assert not prefect_is_configured()


def test_runs_are_listed_newest_first_in_each_format(two_runs):
    listed = two_runs("runs", "--format", "json").json()
    assert [(run["benchmark"], run["started_at"]) for run in listed] == [
        ("b", "2026-03-02T00:00:00.000Z"),
        ("a", "2026-03-01T00:00:00.000Z"),
    ]
    assert set(listed[0]) >= set(TABLES["runs"].schema.names)
    assert [row["benchmark"] for row in csv.DictReader(io.StringIO(two_runs("runs", "a", "--format", "csv").out))] == [
        "a"
    ]
    assert len(two_runs("runs", "--limit", "1").out.splitlines()) == 3


def test_a_run_is_shown_by_part_of_its_id_and_outside_text_stays_text(two_runs):
    assert two_runs("show", "20260301", "--format", "json").json()[0]["results"][0]["value"] == 1.5
    assert "b note=[red]x: succeeded" in two_runs("show", "latest").out
    assert "2 runs have" in two_runs("show", "2026", code=2).err
    query = "SELECT params ->> 'note' AS note, -1 AS n, chr(27) || '[2J' AS code FROM runs WHERE benchmark = 'a'"
    assert two_runs("sql", query, "--format", "csv").out.splitlines()[1].startswith("'=cmd(),-1,")
    assert "\x1b" not in two_runs("sql", query).out


def test_json_is_alone_on_standard_output_and_is_valid_for_any_type(two_runs):
    query = (
        "SELECT sum(1) AS n, 'nan'::DOUBLE AS n, [DATE '2026-03-01'] AS days, INTERVAL 90 SECOND AS length FROM runs"
    )
    assert two_runs("sql", query, "--format", "json").json() == [
        {"n": 2, "n_1": "nan", "days": ["2026-03-01"], "length": "PT90S"}
    ]
    assert two_runs("sql", "FROM rejects", "--format", "json").json() == []


def test_lake_returns_arrow_for_every_table_and_view_even_when_empty(two_runs):
    lake = Lake(two_runs.folder / "lake")
    assert lake.sql("SELECT value FROM results WHERE benchmark = ?", ["b"]) == pa.table({"value": [2.0]})
    assert {row["name"] for row in lake.sql("SHOW TABLES").to_pylist()} == {*TABLES, *VIEWS}
    for name, table in TABLES.items():
        assert lake.sql(f"FROM {name}").column_names == [column.name for column in (*table.partitions, *table.columns)]


def test_a_file_from_before_a_column_existed_reads_it_as_null(two_runs):
    oldest = min(two_runs.folder.glob("lake/results/**/*.parquet"))
    pq.write_table(pq.ParquetFile(oldest).read().drop_columns(["stat"]), oldest)
    assert two_runs.pairs("SELECT benchmark, stat FROM results") == {"a": None, "b": "value"}


def test_a_lakes_path_may_hold_quotes_and_glob_characters(two_runs):
    two_runs("import", "h.csv", "--lake", "it's [a] lake*")
    assert len(two_runs("runs", "--lake", "it's [a] lake*", "--format", "json").json()) == 2


@pytest.mark.slow
def test_the_starter_configuration_passes_doctor_and_runs_and_is_never_overwritten(user):
    user("init")
    assert "2 runs" in user("doctor").out
    user("run", "hello", "--set", "count=5")
    assert user.one("SELECT params FROM runs") == '{"count":5}'
    assert "exists already" in user("init", code=2).err


@pytest.mark.slow
def test_doctor_fails_on_a_missing_program_and_an_unreachable_server(user):
    user.configure(
        prometheus={"url": "http://127.0.0.1:1", "retries": 0}, benchmarks={"b": {"command": ["no-such-tool"]}}
    )
    assert "These checks failed: benchmark b, prometheus." in user("doctor", code=1).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("runs --lake nowhere", "There is no lake at"),
        ("runs --config missing.yaml", "Cannot read missing.yaml"),
        ("sql TABLE/**/run", "The lake offers: runs, samples"),
        ("sql SELECT/**/'infinity'::DATE", "Cast that column"),
        ("run sweep --tag a=\udcff", "is not UTF-8"),
        ("run sweeep", 'Did you mean "sweep"?'),
        ("run sweep --set sise=1", 'Did you mean "size"?'),
        ("run sweep --set size", "is not KEY=VALUE"),
        ("run sweep --repeats 9999", "the limit is 10,000"),
        ("run sweep --timeout soon", '"soon" is not a duration'),
        ("run sweep --profile node", "Give --prometheus URL"),
        ("run --name x", "--name needs a command"),
        ("run --name ../x -- true", "cannot be a name"),
        ("run --name x -- echo {{nope}}", "is not in params or matrix"),
        ("record --name x --start 1h --end 2h --prometheus http://127.0.0.1:1", "ends before it starts"),
        ("record --name 007 --start 2h --end 1h --prometheus http://127.0.0.1:1", "cannot be a name"),
        ("record --name x --start noon --end 1h", "is not a time"),
        ("collect --prometheus localhost", "--prometheus: Expected an address"),
        ("collect --prometheus http://127.0.0.1:1", "Name what to collect"),
        ("import h.csv --reader vlm", 'Did you mean "vllm"?'),
        ("import h.csv --reader json", "needs results.metrics"),
        ("import h.csv --timezone Europe/Berln", 'Did you mean "Europe/Berlin"?'),
    ],
)
def test_bad_usage_exits_2_with_the_cause_and_lands_nothing(two_runs, words, message):
    two_runs.configure(benchmarks={"sweep": {"command": ["true"], "matrix": {"size": [1, 2]}}})
    assert message in two_runs(*words.split(), code=2).err
    assert two_runs.one("SELECT count(*) FROM runs") == 2
