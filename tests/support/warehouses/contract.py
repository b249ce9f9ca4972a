"""What every engine must do: show the rows that `gpulake sql` shows, whatever has happened to the lake."""

import shutil
import uuid
from collections import Counter
from datetime import UTC, datetime

import pytest

from gpulake.schemas.tables import RUNS, TABLES
from gpulake.tasks.lake.views import VIEWS
from tests.support.history import land_run, serving_telemetry
from tests.support.servers import ROOT
from tests.support.warehouses.lakes import ODD_LABEL, add_awkward_cases, land_empty_advice

EVERYTHING = (*TABLES, *VIEWS)
# An engine moves a filter into a view and its files, where a column may be missing, or be named as another is.
FILTERED = (
    "SELECT run_id FROM {}runs WHERE git_branch IS NULL",
    "SELECT run_id FROM {}runs WHERE git_branch = 'main'",
    "SELECT count(*) AS found FROM {}samples WHERE dt = DATE '2026-03-01'",
    "SELECT ts, gpu_power_watts FROM {}gpu_snapshots WHERE benchmark = 'Sliced.v2' AND gpu_instance IS NULL",
    "SELECT gpu_uuid, count(*) AS found FROM {}gpu_snapshots WHERE node = 'synthetic-1' GROUP BY gpu_uuid",
    "SELECT workload, count(*) AS found FROM {}workload_usage WHERE workload_kind IS NULL GROUP BY workload",
    "SELECT DISTINCT pod FROM {}workload_usage WHERE team = 'platform' AND profile = 'cadvisor'",
)


class Warehouse:
    """One schema of an engine, over the lake that the user has configured."""

    def __init__(self, engine, user):
        self.engine = engine
        self.user = user
        self.schema = f"test_{uuid.uuid4().hex[:8]}"

    def run_ddl(self):
        script = self.user("ddl", self.engine.name, "--schema", self.schema).out
        self.engine.run_script(script)
        return script

    def matching_counts(self, names=EVERYTHING):
        """How many rows each view has, once every name and value in them has matched `gpulake sql`'s."""
        return {name: self.matching_count(f"SELECT * FROM {{}}{name}") for name in names}

    def matching_count(self, query):
        """The query has `{}` before a view's name, where the schema goes."""
        theirs = _comparable(self.engine.fetch(query.format(f"{self.schema}.")))
        ours = _comparable(self.user.rows(query.format("")))
        extra, lacking = list(theirs - ours), list(ours - theirs)
        assert theirs == ours, f"{query} has {len(extra)} like {extra[:1]}, and lacks {len(lacking)} like {lacking[:1]}"
        return ours.total()


def _comparable(rows):
    return Counter(tuple(sorted((name, _as_instant(value)) for name, value in row.items())) for row in rows)


def _as_instant(value):
    """Trino's Hive tables give times in UTC, with no zone."""
    if isinstance(value, datetime) and value.tzinfo is None:
        return value.replace(tzinfo=UTC)
    return value


def copy_with_awkward_cases(filled, user):
    lake = user.folder / "cluster=prod/it's a [lake]"
    shutil.copytree(filled.folder / "lake", lake)
    user.configure(lake=str(lake), owner_labels=["team", "workload", ODD_LABEL])
    add_awkward_cases(user, lake)
    return lake


class Contract:
    """A test class inherits it, and has the fixtures `engine` and `filled`."""

    @pytest.fixture
    def warehouse(self, engine, user):
        return Warehouse(engine, user)

    def refresh(self, warehouse, script):
        """What the docs tell users to do when a new day has landed."""
        raise NotImplementedError

    def test_every_view_of_a_full_lake_matches_after_the_sql_has_run_twice(self, warehouse, filled, user):
        copy_with_awkward_cases(filled, user)
        warehouse.run_ddl()
        warehouse.run_ddl()
        assert all(warehouse.matching_counts().values())
        assert all(warehouse.matching_count(query) for query in FILTERED)
        assert user.pairs("SELECT found_in, count(*) > 0 FROM rejects GROUP BY ALL") == dict.fromkeys(
            ["samples", "fleet_samples", "results"], True
        )

    def test_a_nearly_empty_lake_matches_and_so_do_the_first_rows_of_its_tables(self, warehouse, filled, user):
        land_run(40, {"speed": 1})
        script = warehouse.run_ddl()
        counts = warehouse.matching_counts()
        assert (counts["runs"], counts["workload_usage"], counts["latest_capacity"]) == (1, 0, 0)

        shutil.copytree(filled.folder / "lake", "lake", dirs_exist_ok=True)
        self.refresh(warehouse, script)
        assert all(warehouse.matching_counts(["runs", "requests", "gpu_hours", *VIEWS]).values())

    def test_advice_with_no_rows_replaces_the_latest(self, warehouse, filled):
        shutil.copytree(filled.folder / "lake", "lake")
        land_empty_advice()
        warehouse.run_ddl()
        counts = warehouse.matching_counts(["recommendations", "capacity", "latest_recommendations", "latest_capacity"])
        assert [count > 0 for count in counts.values()] == [True, True, False, False]

    def test_after_an_upgrade_the_new_columns_are_there_and_null_in_old_files(self, warehouse, user, monkeypatch):
        shutil.copytree(ROOT / "tests/fixtures/lake-1", "lake")
        older_columns = tuple(column for column in RUNS.columns if column.name != "git_branch")
        with monkeypatch.context() as older_release:
            older_release.setattr(RUNS, "columns", older_columns)
            assert "git_branch" not in warehouse.run_ddl()
        land_run(0, {"speed": 1}, series=serving_telemetry(1980), git_branch="main")
        warehouse.run_ddl()
        assert warehouse.matching_counts()["runs"] == 3
        branches = warehouse.engine.fetch(f"SELECT git_branch FROM {warehouse.schema}.runs")
        assert Counter(row["git_branch"] for row in branches) == {None: 2, "main": 1}

    def test_the_views_follow_a_lake_that_has_moved(self, warehouse, user):
        land_run(1, {"speed": 1})
        warehouse.run_ddl()
        shutil.copytree("lake", "moved")
        user.configure(lake="moved")
        land_run(0, {"speed": 2})
        warehouse.run_ddl()
        assert warehouse.matching_counts(["runs", "results"])["runs"] == 2


class S3Contract(Contract):
    def test_a_lake_in_s3_matches_and_so_do_the_first_rows_of_its_tables(self, s3, warehouse, filled, user):
        lake = f"{s3.lake}/it's 100% a+lake"
        user.configure(lake=lake, owner_labels=["team"])
        land_run(40, {"speed": 1})
        script = warehouse.run_ddl()
        assert warehouse.matching_counts(["runs", "workload_usage", "latest_capacity"])["runs"] == 1

        for path in (filled.folder / "lake").glob("**/*.parquet"):
            s3.put_file(str(path), f"{lake}/{path.relative_to(filled.folder / 'lake')}")
        self.refresh(warehouse, script)
        assert all(warehouse.matching_counts().values())
