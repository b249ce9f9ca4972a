"""The tables of a fleet's hours, and of its days."""

from gpulake.schemas.records.commits import HarvestRow
from gpulake.schemas.records.finding import GpuFinding
from gpulake.schemas.records.gpu_hours import GpuHours
from gpulake.schemas.tables.columns import NUMBER, TEXT, TIME, Column, Table
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.schemas.tables.runs import DATE_PARTITION, SAMPLE_COLUMNS, SAMPLE_TIME, SUMMARIES
from gpulake.schemas.telemetry.series import Entity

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
