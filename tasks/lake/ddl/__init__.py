"""The lake's tables, and views of what is committed, for other engines."""

from collections.abc import Callable, Iterator

from gpulake.schemas.choices import EngineName
from gpulake.tasks.lake.ddl import clickhouse, hive
from gpulake.tasks.lake.ddl.committed_views import Warehouse, duckdb

__all__ = ["ENGINES", "Warehouse"]

ENGINES: dict[EngineName, Callable[[Warehouse], Iterator[str]]] = {
    "duckdb": duckdb,
    "spark": hive.spark,
    "trino": hive.trino,
    "athena": hive.athena,
    "clickhouse": clickhouse.statements,
}
