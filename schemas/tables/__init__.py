"""Every table of the lake, and which commits which. A column added after a release must be nullable."""

from typing import Any

from gpulake.schemas.tables.advice import ADVICE_TABLES
from gpulake.schemas.tables.columns import Table
from gpulake.schemas.tables.fleet import FLEET_SAMPLES, GPU_HEALTH, GPU_HOURS, HARVESTS, USAGE
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.schemas.tables.runs import DEVICES, EXCLUSIONS, RESULTS, RUNS, SAMPLES, SOURCES, SUMMARIES
from gpulake.schemas.tables.tool_tables import TOOL_TABLES

FORMAT_VERSION = 1

UNITS: dict[RecordTable[Any], tuple[Table, ...]] = {
    RUNS: (SAMPLES, SUMMARIES, RESULTS, SOURCES, DEVICES, *TOOL_TABLES),
    HARVESTS: (FLEET_SAMPLES, USAGE),
}
"""Each commit table, with the tables that it commits in landing order: samples first."""

SELF_COMMITTED: tuple[Table, ...] = (*ADVICE_TABLES, EXCLUSIONS, GPU_HOURS, GPU_HEALTH)

TABLES = {table.name: table for table in (RUNS, *UNITS[RUNS], HARVESTS, *UNITS[HARVESTS], *SELF_COMMITTED)}


def commit_table_of(table: Table) -> Table:
    """A commit table commits itself, and so do advice, exclusions and a fleet's days."""
    for commit_table, committed in UNITS.items():
        if table in committed:
            return commit_table
    return table
