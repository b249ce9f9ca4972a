"""Rollups: a year of a small table in one object, so that a long history is a few requests.

They are only ever a copy. Each names the version of every commit that it covers, and is trusted for no other.
"""

import json
from collections.abc import Callable, Mapping

import pyarrow as pa

from gpulake.schemas.tables import CAPACITY, DEVICES, HARVESTS, RESULTS, RUNS, SOURCES, VERDICTS
from gpulake.schemas.tables.columns import TEXT, Table
from gpulake.tasks.lake.keys import partitions_of
from gpulake.tasks.lake.parquet import put_table, read_table
from gpulake.tasks.lake.store import Stat, Store

ROLLED_UP: tuple[Table, ...] = (RUNS, RESULTS, SOURCES, DEVICES, HARVESTS, VERDICTS, CAPACITY)
UNIT = "gpulake_unit"

_COVERS = "gpulake.covers"


def rollup_key(table: Table, year: str) -> str:
    """It is Parquet, under another ending so that no glob takes its rows a second time."""
    return f"rollups/{table.name}/{year}.rollup"


def year_of(unit: str) -> str:
    return partitions_of(unit)["dt"][:4]


def rolled_up(
    read: Callable[[str], bytes | None], table: Table, units: Mapping[str, Stat]
) -> tuple[pa.Table, set[str]]:
    """The rows of as many of these units as the rollups cover, and which those are. `read` takes a key."""
    parts, covered = [_schema(table).empty_table()], set[str]()
    if table not in ROLLED_UP:
        return parts[0], covered
    for year in sorted(set(map(year_of, units))):
        data = read(rollup_key(table, year))
        rows = read_table(data, _schema(table)) if data else None
        if rows is None:
            continue
        current = {
            unit for unit, version in _versions(rows).items() if unit in units and units[unit].version == version
        }
        import pyarrow.compute as pc  # It is slow to import, and a young lake has no rollups.

        parts.append(rows.filter(pc.is_in(rows[UNIT], pa.array(current, TEXT))))
        covered |= current
    return pa.concat_tables(parts), covered


def with_unit(table: Table, unit: str, rows: pa.Table) -> pa.Table:
    """An object's rows, with what its key says."""
    for name, text in (partitions_of(unit) | {UNIT: unit}).items():
        field = _schema(table).field(name)
        rows = rows.append_column(field, pa.repeat(pa.scalar(text).cast(field.type), len(rows)))
    return rows


def write_rollup(store: Store, table: Table, year: str, rows: pa.Table, units: Mapping[str, Stat]) -> None:
    covers = json.dumps({unit: stat.version for unit, stat in units.items()})
    put_table(store.replace, rollup_key(table, year), rows.combine_chunks(), {_COVERS: covers})


def _schema(table: Table) -> pa.Schema:
    return pa.schema([*table.schema, *((column.name, column.type) for column in table.partitions), (UNIT, TEXT)])


def _versions(rows: pa.Table) -> dict[str, str]:
    try:
        return dict(json.loads(rows.schema.metadata[_COVERS.encode()]))
    except (KeyError, TypeError, ValueError):
        return {}
