"""The lake's tables, and views of what is committed, for other engines. Each engine has a file."""

from collections.abc import Callable, Iterator

from gpulake.schemas.choices import EngineName
from gpulake.tasks.lake.ddl import athena, clickhouse, duckdb, spark, trino
from gpulake.tasks.lake.ddl.warehouse import Warehouse

__all__ = ["ENGINES", "Warehouse"]

ENGINES: dict[EngineName, Callable[[Warehouse], Iterator[str]]] = {
    "duckdb": duckdb.statements,
    "spark": spark.statements,
    "trino": trino.statements,
    "athena": athena.statements,
    "clickhouse": clickhouse.statements,
}
