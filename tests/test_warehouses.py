"""Other engines read the lake: DuckDB, ClickHouse and Spark for real, Trino's and Athena's SQL through a parser.

tests/real/test_trino.py runs Trino's.
"""

import re
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
import sqlglot

from gpulake.schemas.tables import TABLES
from gpulake.tasks.lake.views import VIEWS
from tests.support import servers
from tests.support.history import land_run
from tests.support.warehouses import engines, lakes
from tests.support.warehouses.contract import Contract, S3Contract, Warehouse, copy_with_awkward_cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return lakes.fill(tmp_path_factory.mktemp("it's a lake"))


@pytest.fixture
def lake(filled, monkeypatch):
    monkeypatch.chdir(filled.folder)
    return filled


def counts(user, names):
    return {name: user.one(f"SELECT count(*) FROM {name}") for name in names}


def test_the_cookbook_gives_the_right_answers(lake):
    queries = re.findall(r"```sql\n(.*?)```", (servers.ROOT / "docs/queries.md").read_text(), re.DOTALL)
    answers = map(lake.rows, queries)
    hours, idle, sick, used, energy, throttled, joules, clocks, moments, savings, worse, flagged = answers
    # The last hour of the GPUs has lost its commit, and is unmeasured.
    assert hours == [{"team": "ml", "is_unallocated": False, "held": pytest.approx(6), "cost": pytest.approx(12)}]
    assert [(row["workload"], row["hours_unused"]) for row in idle] == [("idle", pytest.approx(2))]
    assert [(row["node"], row["finding"]) for row in sick] == [("synthetic-1", "overheating")]
    assert [row["mean"] for row in used] == pytest.approx([0, 0.3, 0, 0.2])
    assert sum(row["kilowatt_hours"] for row in energy) == pytest.approx(2 * 0.3)
    assert [(row["workload"], row["throttled_cores"]) for row in throttled] == [("busy", 0.25)]
    assert (joules[-1]["git_commit"], joules[-1]["runs"], joules[-1]["joules_per_token"]) == (
        "abc",
        7,
        pytest.approx(0.52, abs=0.02),
    )
    assert (len(clocks), clocks[-1]["latency_seconds"], clocks[-1]["sm_megahertz"]) == (7, 2, pytest.approx(1980))
    assert max(row["gpu_memory_used_bytes"] for row in moments) == 70e9
    assert {row["resource"]: row["saving"] for row in savings}["gpu"] == 1  # The idle one. A slice alone frees none.
    assert [row["metric"] for row in worse] == ["request_latency_seconds"]
    assert [(row["flag"], row["example"]) for row in flagged] == [("sentinel", "2147483632")]


def test_duckdb_shows_what_gpulake_sql_shows_and_reads_only_the_partitions_asked_for(lake, tmp_path):
    shutil.copytree("lake", copy := tmp_path / "a lake's copy")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for _ in range(2):
        connection.execute(lake("ddl", "duckdb", "--lake", copy).out)

    def count(source):
        return connection.sql(f"SELECT count(*) FROM {source}").fetchall()[0][0]

    expected = counts(lake, [*TABLES, *VIEWS])
    assert {name: count(name) for name in expected} == expected and all(expected.values())
    assert (count("raw_samples") > expected["samples"], count("raw_usage") > expected["usage"]) == (True, True)

    first_day = lake.one("SELECT min(dt) FROM runs WHERE benchmark = 'serving'")
    wanted = {"samples": f"benchmark = 'serving' AND dt = '{first_day}'", "usage": "profile = 'cadvisor'"}
    expected = [
        lake.one(f"SELECT count(value) FROM samples WHERE {wanted['samples']}"),
        lake.one(f"SELECT count(ts) FROM usage WHERE {wanted['usage']}"),
    ]
    for path in (
        *copy.glob("samples/*/benchmark=other/*"),
        *sorted(copy.glob("samples/*/benchmark=serving/*"))[2:],
        *copy.glob("usage/*/*/profile=[dk]*/*"),
    ):
        path.write_bytes(bytes(path.stat().st_size))
    for (table, where), column, rows in zip(wanted.items(), ("value", "ts"), expected, strict=True):
        query = f"SELECT count({column}) AS n FROM {table} WHERE {where}"
        assert connection.sql(query).fetchall()[0][0] == lake.rows(query, lake=copy)[0]["n"] == rows > 0


def test_duckdbs_sql_runs_on_a_lake_that_has_only_some_tables(user):
    land_run(0, {"speed": 1})
    connection = duckdb.connect()
    connection.execute(user("ddl", "duckdb", "--schema", "mine").out)
    assert connection.sql("SELECT (SELECT count(*) FROM mine.runs), count(*) FROM mine.workload_usage").fetchall() == [
        (1, 0)
    ]


def test_workload_usage_names_the_owner_of_each_kind_of_pod(filled, user):
    user.configure(lake=str(filled.folder / "lake"), owner_labels=["team", "workload"])
    query = (
        "SELECT DISTINCT pod, workload, workload_kind, team, workload_1 FROM workload_usage WHERE namespace = 'kinds'"
    )
    assert {tuple(row.values()) for row in user.rows(query)} == {
        ("nightly-29000000-x2k4b", "nightly", "CronJob", "platform", None),
        ("once-x2k4b", "once", "Job", "platform", None),
        ("db-0", "db", "StatefulSet", lakes.ODD_TEAM, "storage"),
        ("bare-1", "bare-1", "Pod", "b", None),
        ("orphan-7c9d8f6b5-x2k4b", "orphan", "ReplicaSet", "platform", None),
        ("unseen-3", "unseen", None, "platform", None),
        ("plain", "plain", None, "platform", None),
    }


class TestDuckDB(Contract):
    @pytest.fixture
    def engine(self):
        with engines.duckdb() as engine:
            yield engine

    def refresh(self, warehouse, script):
        warehouse.run_ddl()


class TestClickHouse(S3Contract):
    @pytest.fixture
    def engine(self):
        with engines.clickhouse() as engine:
            yield engine

    def refresh(self, warehouse, script):
        """It needs nothing."""

    def test_a_filter_on_a_partition_reads_no_other(self, warehouse, engine, user):
        for benchmark in ("wanted", "other"):
            land_run(0, {"speed": 7}, benchmark)
        warehouse.run_ddl()
        for path in user.folder.glob("lake/*/*/benchmark=other/*"):
            path.write_bytes(bytes(path.stat().st_size))
        query = f"SELECT value FROM {warehouse.schema}.results WHERE benchmark = 'wanted' AND metric = 'speed'"
        assert engine.fetch(query) == [{"value": 7}]


@pytest.mark.parametrize("folder", ["lake*", "lake?", "lake{1,2}"])
def test_clickhouse_is_not_given_a_path_that_it_would_take_for_a_pattern(user, folder):
    refused = user("ddl", "clickhouse", "--lake", folder, code=2)
    assert "Move the lake, or make a link" in refused.err and not refused.out


def test_clickhouses_sql_has_the_stores_address_and_no_secret(user, s3, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{minio}/")
    text = user("ddl", "clickhouse", "--lake", s3.lake).out
    assert f"s3('{minio}/{s3.lake.removeprefix('s3://')}/runs/*/*/*.parquet'" in text
    assert servers.S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"] not in text


@pytest.mark.real
def test_spark_shows_what_gpulake_sql_shows_and_prunes_partitions(filled, user):
    copy_with_awkward_cases(filled, user)
    with engines.spark() as spark:
        warehouse = Warehouse(spark, user)
        script = warehouse.run_ddl()
        assert all(warehouse.matching_counts(["runs", *VIEWS]).values())
        # Each query takes Spark a second or more, so the other tables are counted in one.
        counted = [f"SELECT '{name}' AS name, count(*) AS found FROM {warehouse.schema}.{name}" for name in TABLES]
        assert {row["name"]: row["found"] for row in spark.fetch(" UNION ALL ".join(counted))} == counts(user, TABLES)
        (explained,) = spark.fetch(f"EXPLAIN SELECT value FROM {warehouse.schema}.samples WHERE benchmark = 'other'")
        assert len(re.findall(r"PartitionFilters: \[[^\]]*\(benchmark#\d+ = other\)", explained["plan"])) == 2

        lakes.land_empty_advice()
        for repair in re.findall(r"^(MSCK .*capacity);$", script, re.MULTILINE):
            spark.execute(repair)
        assert warehouse.matching_counts(["latest_capacity"]) == {"latest_capacity": 0}


@pytest.mark.parametrize(
    ("engine", "refresh"), [("trino", "'raw_usage', 'FULL')"), ("spark", "TABLE gpulake.raw_usage")]
)
def test_a_table_with_no_rows_gets_a_folder_and_its_daily_statement(user, engine, refresh):
    land_run(0, {"speed": 1})
    files = sorted(Path("lake").glob("**/*.*"))
    daily = re.findall(r"^((?:CALL|MSCK) .*);$", user("ddl", engine).out, re.MULTILINE)
    assert sum(statement.endswith(refresh) for statement in daily) == 1
    assert all(Path("lake", name).is_dir() for name in TABLES)
    assert sorted(Path("lake").glob("**/*.*")) == files
    assert user("verify").out.endswith("all is well.\n")


def test_a_folder_that_cannot_be_made_is_named_and_none_is_made_outside_a_lake(user):
    assert "There is no lake" in user("ddl", "trino").err and not Path("lake").exists()
    land_run(0, {"speed": 1})
    Path("lake/jobs").symlink_to("nowhere")
    printed = user("ddl", "trino")
    assert "print this SQL again: jobs." in " ".join(printed.err.split()) and "CREATE TABLE" in printed.out


@pytest.mark.parametrize("engine", ["trino", "athena"])
def test_trinos_and_athenas_sql_parses_with_every_column(user, s3, engine):
    user.configure(lake=s3.lake, benchmarks={"not-run-yet": {"command": ["true"]}})
    run = land_run(400, {})
    text = user("ddl", engine).out
    created = [one for one in sqlglot.parse(text, engine) if isinstance(one, sqlglot.exp.Create)]
    columns = {
        one.this.this.name: {column.name for column in one.find_all(sqlglot.exp.ColumnDef)}
        for one in created
        if one.kind == "TABLE"
    }
    for name, table in TABLES.items():
        assert columns[f"raw_{name}"] == {column.name for column in (*table.columns, *table.partitions)}
    assert {one.this.name for one in created if one.kind == "VIEW"} == {*TABLES, *VIEWS}
    if engine == "athena":
        assert "'projection.benchmark.values' = 'not-run-yet,serving'" in text
        assert f"'projection.dt.range' = '{run.unit[3:13]},NOW'" in text
        assert "Athena reads only S3" in user("ddl", engine, "--lake", "folder", code=2).err


@pytest.mark.parametrize("name", TABLES)
def test_pandas_and_polars_read_each_table_with_no_gpulake_code(lake, name):
    frames = pd.read_parquet(f"lake/{name}"), pl.read_parquet(f"lake/{name}", hive_partitioning=True)
    on_disk = duckdb.sql(f"SELECT count(*) FROM 'lake/{name}/**/*.parquet'").fetchall()[0][0]
    for frame in frames:
        assert set(frame.columns) == {column.name for column in (*TABLES[name].columns, *TABLES[name].partitions)}
        assert len(frame) == on_disk > 0
    assert not {pl.Categorical, pl.Binary} & {type(kind) for kind in frames[1].dtypes}
