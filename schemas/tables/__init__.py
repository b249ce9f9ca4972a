"""Every table of the lake, and which commits which. A column added after a release must be nullable."""

from dataclasses import dataclass
from typing import Annotated, Any

import pyarrow as pa

from gpulake.schemas.earlier_releases import with_later_columns
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.commits import Exclusion, HarvestRow, RunRow
from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.records.finding import GpuFinding
from gpulake.schemas.records.gpu_hours import GpuHours
from gpulake.schemas.records.job import SlurmJob, StalledJob
from gpulake.schemas.records.measurements import Device, Health, Result, SummaryRow
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.records.training import KernelRow, StepRow
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.tables.columns import NUMBER, TEXT, TIME, Column, RecordTable, Table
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


@dataclass(frozen=True, kw_only=True, slots=True)
class RequestRow:
    request_index: Annotated[int, Doc("Its place in the tool's file, from 0.")]
    started_at: Annotated[Instant | None, Doc("When it was sent. SGLang does not say.")] = None
    time_to_first_token_seconds: Annotated[float | None, Doc("Null if no token came.")] = None
    latency_seconds: Annotated[float | None, Doc("Until its last token.")] = None
    input_tokens: Annotated[int | None, Doc("As the tool counts them.")] = None
    output_tokens: Annotated[int | None, Doc("Likewise.")] = None
    error: Annotated[str | None, Doc("Why it failed. Null if it did not.")] = None
    is_warmup: Annotated[bool, Doc("Whether the tool left it out of its figures.")] = False


REQUESTS = RecordTable(
    RequestRow, "requests", "One row per request, for a run whose tool recorded each one.", BY_RUN, RUN_ID
)

STEPS = RecordTable(StepRow, "steps", "One row per logged step of a training run.", BY_RUN, RUN_ID)
KERNELS = RecordTable(KernelRow, "kernels", "One row per profiler's trace and name of a kernel.", BY_RUN, RUN_ID)

TOOL_TABLES: tuple[RecordTable[Any], ...] = (REQUESTS, STEPS, KERNELS)
"""Those that a tool's own results fill, beside its figures. A reader returns their records as `tool_rows`."""


_BY_DAY = (DATE_PARTITION, Column("cluster", TEXT, "The cluster's name."))
_BY_HOUR = (*_BY_DAY, Column("profile", TEXT, "The profile."))

HARVESTS = RecordTable(
    HarvestRow, "harvests", "One row per profile and UTC hour. It is written last, and commits the hour.", _BY_HOUR
)

FLEET_SAMPLES = Table(
    "fleet_samples",
    "A fleet's raw samples. The key is (query, series_id, ts).",
    _BY_HOUR,
    (SAMPLE_TIME, *SAMPLE_COLUMNS),
)

USAGE = Table(
    "usage",
    "One row per series and five minutes, in base units. A counter appears as its rate.",
    _BY_HOUR,
    (
        Column("ts", TIME, "The start of the five minutes."),
        *SUMMARIES.pick("signal", "unit", "kind", "scope", "labels", *Entity._fields, "shared_with"),
        Column("seconds", NUMBER, "Seconds covered, up to 300. Weight sums over time by it."),
        Column("min_value", NUMBER, "The lowest sample, or rate between samples."),
        Column("mean_value", NUMBER, "The mean over the seconds covered."),
        Column("max_value", NUMBER, "The highest."),
    ),
)

GPU_HOURS = RecordTable(
    GpuHours, "gpu_hours", "One row per day, device and holder, in hours of a whole GPU. It is safe to sum.", _BY_DAY
)
GPU_HEALTH = RecordTable(GpuFinding, "gpu_health", "One row per day, GPU and finding. A healthy GPU has none.", _BY_DAY)
STALLED_JOBS = RecordTable(StalledJob, "stalled_jobs", "One row per day and job that was stalled in it.", _BY_DAY)
JOBS = RecordTable(
    SlurmJob,
    "jobs",
    "One row per Slurm job, and one more for each time that it was requeued.",
    (Column("dt", pa.date32(), "The UTC date of `submitted_at`."), *_BY_DAY[1:]),
)


_BY_AS_OF = (Column("dt", pa.date32(), "The UTC date of `as_of`."),)
_ADVICE = (
    Column("advice_id", TEXT, "Its time, and a hash of what was asked."),
    Column("as_of", TIME, "Nothing later was looked at."),
)

RECOMMENDATIONS = RecordTable(
    Recommendation,
    "recommendations",
    "One row per container or benchmark setting, term and resource. Amounts are cores, bytes, or shares of a GPU.",
    _BY_AS_OF,
    _ADVICE,
)
CAPACITY = RecordTable(
    Room,
    "capacity",
    "One row per scheduler, pool and resource, in cores, bytes or counts. Two schedulers can have the same machines.",
    _BY_AS_OF,
    _ADVICE,
)
SAVINGS = RecordTable(
    Change,
    "savings",
    "One row per change of a workload's request, slice or replicas, in the 30 days before `as_of`.",
    _BY_AS_OF,
    _ADVICE,
)
VERDICTS = RecordTable(Verdict, "verdicts", "One row per benchmark setting and figure.", _BY_AS_OF, _ADVICE)

ADVICE_TABLES: tuple[Table, ...] = (RECOMMENDATIONS, CAPACITY, SAVINGS, VERDICTS)


FORMAT_VERSION = 1

UNITS: dict[RecordTable[Any], tuple[Table, ...]] = {
    RUNS: (SAMPLES, SUMMARIES, RESULTS, SOURCES, DEVICES, *TOOL_TABLES),
    HARVESTS: (FLEET_SAMPLES, USAGE),
}
"""Each commit table, with the tables that it commits in landing order: samples first."""

SELF_COMMITTED: tuple[Table, ...] = (*ADVICE_TABLES, EXCLUSIONS, GPU_HOURS, GPU_HEALTH, STALLED_JOBS, JOBS)

TABLES = {table.name: table for table in (RUNS, *UNITS[RUNS], HARVESTS, *UNITS[HARVESTS], *SELF_COMMITTED)}


def commit_table_of(table: Table) -> Table:
    """A commit table commits itself, and so do advice, exclusions and a fleet's days."""
    for commit_table, committed in UNITS.items():
        if table in committed:
            return commit_table
    return table
