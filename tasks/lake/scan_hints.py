"""Which objects a query is about to read, told from DuckDB's plan, so that they can be fetched side by side.

A wrong answer here costs time and nothing else: DuckDB applies the query's filters for itself.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa

from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.keys import partitions_of, unit_of

_PLANNED_STATEMENTS = (duckdb.StatementType.SELECT, duckdb.StatementType.COPY)


def likely_scans(
    connection: duckdb.DuckDBPyConnection,
    query: str,
    parameters: Sequence[Any] | None,
    keys: Mapping[Table, Sequence[str]],
) -> list[Sequence[str]]:
    """For each table, all of its `keys`, and those that each of the plan's filters on partitions leaves.

    The plan does not say which table a filter is for, so it is tried on every table.
    """
    filters = set(_file_filters(connection, query, parameters))
    scans: list[Sequence[str]] = []
    for table, own in keys.items():
        scans.append(own)
        if not filters or not own:
            continue
        partitions = [partitions_of(unit_of(key)) for key in own]
        columns = {
            column.name: pa.array([values[column.name] for values in partitions]).cast(column.type)
            for column in table.partitions
        }
        objects = connection.from_arrow(pa.table({"key": own, **columns}))
        for condition in filters:
            with suppress(duckdb.Error):  # It names a partition that this table lacks.
                scans.append(sorted(key for (key,) in objects.filter(condition).select("key").fetchall()))
    return scans


def _file_filters(connection: duckdb.DuckDBPyConnection, query: str, parameters: Sequence[Any] | None) -> Iterator[str]:
    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type not in _PLANNED_STATEMENTS:
        return
    try:
        ((_, plan),) = connection.execute(f"EXPLAIN (FORMAT JSON) {query}", parameters).fetchall()
    except duckdb.Error:
        return  # The query itself will say what is wrong.
    nodes = json.loads(plan)
    while nodes:
        node = nodes.pop()
        nodes += node.get("children", ())
        if written := node.get("extra_info", {}).get("File Filters"):
            yield written.replace(")(", ") AND (")  # They stand side by side, each in brackets.
