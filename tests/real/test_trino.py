"""The SQL of `gpulake ddl trino` on a real Trino, whose catalog lets nobody drop or alter a table."""

import re

import pytest

from tests.support import trino
from tests.support.history import land_run
from tests.support.warehouses import engines, lakes
from tests.support.warehouses.contract import S3Contract

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return lakes.fill(tmp_path_factory.mktemp("filled"))


@pytest.fixture(scope="module")
def engine(tmp_path_factory, minio):
    """The server is in one time zone, and the session in another."""
    with trino.server(tmp_path_factory.mktemp("trino"), minio, "America/Denver") as port, engines.trino(port) as engine:
        yield engine


class TestTrino(S3Contract):
    def refresh(self, warehouse, script):
        for call in re.findall(r"^(CALL .*);$", script, re.MULTILINE):
            warehouse.engine.execute(call)

    def test_a_raw_table_that_the_first_release_made_is_kept_and_refreshed(self, warehouse, engine, user):
        land_run(0, {"speed": 1}, git_branch="main")
        engine.execute(f"CREATE SCHEMA {warehouse.schema}")
        engine.execute(
            f"CREATE TABLE {warehouse.schema}.raw_runs (run_id varchar, dt date, benchmark varchar) "
            f"WITH (format = 'PARQUET', external_location = 'file://{user.folder}/lake/runs', "
            "partitioned_by = ARRAY['dt', 'benchmark'])"
        )
        engine.execute(f"CREATE VIEW {warehouse.schema}.runs AS SELECT * FROM {warehouse.schema}.raw_runs")
        with pytest.raises(Exception, match="Access Denied"):
            engine.execute(f"DROP TABLE {warehouse.schema}.raw_runs")
        warehouse.run_ddl()
        assert warehouse.matching_counts(["runs"]) == {"runs": 1}
        assert engine.fetch(f"SELECT benchmark FROM {warehouse.schema}.raw_runs") == [{"benchmark": "serving"}]

    def test_a_filter_on_a_partition_reads_no_other(self, warehouse, engine, user):
        for benchmark in ("wanted", "other"):
            land_run(0, {"speed": 7}, benchmark)
        warehouse.run_ddl()
        for path in user.folder.glob("lake/*/*/benchmark=other/*"):
            path.write_bytes(bytes(path.stat().st_size))
        query = f"SELECT value FROM {warehouse.schema}.results WHERE benchmark = 'wanted' AND metric = 'speed'"
        assert engine.fetch(query) == [{"value": 7}]
