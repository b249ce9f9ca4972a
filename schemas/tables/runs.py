"""The tables of runs."""

import pyarrow as pa

from gpulake.schemas.earlier_releases import with_later_columns
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.exclusion import Exclusion
from gpulake.schemas.records.measurements import Device, Health, Result, SummaryRow
from gpulake.schemas.tables.columns import NUMBER, TEXT, TIME, Column, Table
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.schemas.telemetry.series import FLAGS, Entity

PHASES = ("before", "warmup", "measure", "after")

DATE_PARTITION = Column("dt", pa.date32(), "The UTC date on which the run or the hour started.")
BY_RUN = (DATE_PARTITION, Column("benchmark", TEXT, "The benchmark's name."))

RUNS = RecordTable(
    RunRow, "runs", "One row per run. It is written last, and commits the run.", BY_RUN, upgrade=with_later_columns
)
RUN_ID = RUNS.pick("run_id")

SUMMARIES = RecordTable(
    SummaryRow, "summaries", "One row per series, over the run's measured phase, in base units.", BY_RUN, RUN_ID
)
RESULTS = RecordTable(
    Result,
    "results",
    "A run's figures, from its benchmark tool and from its telemetry, in base units.",
    BY_RUN,
    RUN_ID,
)
SOURCES = RecordTable(
    Health, "sources", "The health of a run's collection, with one row per source and query.", BY_RUN, RUN_ID
)
DEVICES = RecordTable(Device, "devices", "One row per GPU or MIG instance that the run saw.", BY_RUN, RUN_ID)

EXCLUSIONS = RecordTable(
    Exclusion,
    "exclusions",
    "One row for each time that a run was excluded, or let back in.",
    (Column("dt", pa.date32(), "The UTC date of `changed_at`."),),
)

SAMPLE_TIME = Column("ts", TIME, "The sample's own time.")
SAMPLE_COLUMNS = (
    *SOURCES.pick("source", "query"),
    *SUMMARIES.pick("metric", "labels", "series_id"),
    Column("value", NUMBER, "As exposed; null when flagged.", nullable=True),
    Column("flag", TEXT, "The rule that the value failed.", nullable=True, choices=FLAGS),
    Column("raw_value", TEXT, "What arrived, when flagged.", nullable=True),
    *SUMMARIES.pick(*Entity._fields),
)
SAMPLES = Table(
    "samples",
    "A run's raw samples. The key is (source, query, series_id, ts).",
    BY_RUN,
    (*RUN_ID, SAMPLE_TIME, Column("phase", TEXT, "Where in the run it falls.", choices=PHASES), *SAMPLE_COLUMNS),
)
