"""SQL for ClickHouse. Its views look for files at each query, so nothing needs refreshing."""

from collections.abc import Iterator
from urllib.parse import quote

import pyarrow as pa

from gpulake.base.errors import UsageError
from gpulake.base.text import public_url
from gpulake.schemas.tables import TABLES
from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Column, Table
from gpulake.tasks.lake.ddl.committed_views import (
    LISTED_TABLES,
    RawTables,
    Warehouse,
    create_views,
    files_pattern,
    is_own_file,
)
from gpulake.tasks.lake.sql_text import CLICKHOUSE
from gpulake.tasks.lake.store import Store, s3_endpoint

_TYPES = {
    TEXT: "String",
    TIME: "DateTime64(3, 'UTC')",
    INTEGER: "Int64",
    NUMBER: "Float64",
    BOOLEAN: "Bool",
    pa.date32(): "Date",
}
_WILDCARDS = "*?{}"
_SETTINGS = (
    "use_hive_partitioning = 0",  # It would take a `cluster=prod` in the lake's own path for a partition.
    "input_format_parquet_allow_missing_columns = 1",  # A file from before a column existed reads it as null.
)


def statements(house: Warehouse) -> Iterator[str]:
    if any(wildcard in house.store.url for wildcard in _WILDCARDS):
        raise UsageError(
            f"ClickHouse takes {' '.join(_WILDCARDS)} in a path for wildcards, so it would misread {house.store.url}. "
            "Move the lake, or make a link to it and name that with --lake."
        )
    yield f"CREATE DATABASE IF NOT EXISTS {house.schema}"
    for table in TABLES.values():
        yield f"CREATE OR REPLACE VIEW {house.raw(table)} AS\n{_raw_rows(house.store, table)}"
    listings = {table: f"SELECT _path AS path FROM {_files(house.store, table, 'One')}" for table in LISTED_TABLES}
    names = {table: house.raw(table) for table in TABLES.values()}
    yield from create_views(house, RawTables(CLICKHOUSE, names, listings))


def _raw_rows(store: Store, table: Table) -> str:
    selected = []
    for place, column in enumerate(table.partitions, start=-len(table.partitions) - 1):
        value = f"splitByChar('=', splitByChar('/', _path)[{place}])[2]"
        selected.append(f"CAST({value} AS {_TYPES[column.type]}) AS {CLICKHOUSE.identifier(column.name)}")
    selected += [CLICKHOUSE.identifier(column.name) for column in table.columns]
    structure = ", ".join(f"{CLICKHOUSE.identifier(column.name)} {_type_of(column)}" for column in table.columns)
    return (
        f"SELECT {', '.join(selected)}\n"
        f"FROM {_files(store, table, 'Parquet', structure)}\n"
        f"WHERE {is_own_file(CLICKHOUSE, '_path')}\n"
        f"SETTINGS {', '.join(_SETTINGS)}"
    )


def _type_of(column: Column) -> str:
    name = _TYPES[column.type]
    return f"Nullable({name})" if column.nullable else name


def _files(store: Store, table: Table, *arguments: str) -> str:
    """A call of the table function that reads a table's files. Credentials are left to ClickHouse's own settings."""
    if store.is_remote:
        function, root = "s3", _s3_address(store.url)
    else:
        function, root = "file", store.url
    texts = [f"{root}/{files_pattern(table)}", *arguments]
    return f"{function}({', '.join(map(CLICKHOUSE.literal, texts))})"


def _s3_address(url: str) -> str:
    bucket_and_prefix = quote(url.removeprefix("s3://"))
    endpoint = s3_endpoint()
    if endpoint is None:
        return f"s3://{bucket_and_prefix}"
    return f"{public_url(endpoint).rstrip('/')}/{bucket_and_prefix}"
