"""The tables of runs and of fleet hours. A column added after a release must be nullable."""

from typing import get_args

import pyarrow as pa

from gpulake.schemas.records.harvest import HarvestStatus
from gpulake.schemas.records.run import Better, Origin, Purpose, RunStatus, SourceStatus, WindowFrom
from gpulake.schemas.tables.advice import ADVICE_TABLES
from gpulake.schemas.tables.columns import BOOLEAN, INTEGER, NUMBER, TEXT, TIME, Column, Table
from gpulake.schemas.telemetry.catalogue import Kind, Scope
from gpulake.schemas.telemetry.series import FLAGS

FORMAT_VERSION = 1
PHASES = ("before", "warmup", "measure", "after")

_DT = Column("dt", pa.date32(), "The UTC date on which the run or the hour started.")
_BY_RUN = (_DT, Column("benchmark", TEXT, "The benchmark's name."))
_BY_HOUR = (_DT, Column("cluster", TEXT, "The cluster's name."), Column("profile", TEXT, "The profile."))

_RUN_ID = Column("run_id", TEXT, "The run.")
_TS = Column("ts", TIME, "The sample's own time.")
_SOURCE = Column("source", TEXT, "`prometheus`, `nvml`, `host`, or a scrape's name.")
_QUERY = Column("query", TEXT, "The profile's query, or the part of a sampler.")
_SERIES = (
    Column("metric", TEXT, "As exposed. An expression's result takes the name of its query."),
    Column("labels", TEXT, "Compact JSON with sorted keys, without `__name__`."),
    Column("series_id", INTEGER, "8-byte BLAKE2b of metric, a zero byte and labels; big-endian, signed."),
)
_ENTITY = (
    Column("node", TEXT, "The machine.", nullable=True),
    Column("gpu_uuid", TEXT, "The GPU board.", nullable=True),
    Column("gpu_instance", TEXT, "The MIG instance's id on that board.", nullable=True),
    Column("namespace", TEXT, "The workload's namespace, never an exporter's.", nullable=True),
    Column("pod", TEXT, "The workload's pod.", nullable=True),
    Column("container", TEXT, "The workload's container.", nullable=True),
)
_SAMPLE = (
    _SOURCE,
    _QUERY,
    *_SERIES,
    Column("value", NUMBER, "As exposed; null when flagged.", nullable=True),
    Column("flag", TEXT, "The rule that the value failed.", nullable=True, choices=FLAGS),
    Column("raw_value", TEXT, "What arrived, when flagged.", nullable=True),
    *_ENTITY,
)
_MEANING = (
    Column("signal", TEXT, "The catalogue's common name, or the metric's own where it has none."),
    Column("unit", TEXT, "The base unit of the figures; null for an unknown metric.", nullable=True),
    Column("kind", TEXT, "How the series was read.", choices=get_args(Kind)),
    Column("scope", TEXT, "What the figures describe.", nullable=True, choices=get_args(Scope)),
)
_SHARED = Column(
    "shared_with",
    TEXT,
    "For a time-sliced GPU, which counts once and names no pod: JSON list of `namespace/pod/container`.",
    nullable=True,
)
_OBJECTS = Column("objects", TEXT, "JSON: `rows`, `bytes` and `sha256` of each object of the unit, by key.")


def _figure(name: str, doc: str) -> Column:
    return Column(name, NUMBER, doc, nullable=True)


RUNS = Table(
    "runs",
    "A row a run. It is written last, and commits the run.",
    _BY_RUN,
    (
        _RUN_ID,
        Column("status", TEXT, "How the run ended.", choices=get_args(RunStatus)),
        Column("quality", TEXT, "Whether every source delivered.", choices=("complete", "degraded")),
        Column("exit_code", INTEGER, "The command's; negative for a signal.", nullable=True),
        Column("reason", TEXT, "Why the run did not succeed.", nullable=True),
        Column("started_at", TIME, "When the command started."),
        Column("ended_at", TIME, "When it ended."),
        Column("window_start", TIME, "The start of the measured phase."),
        Column("window_end", TIME, "Its end."),
        Column("window_from", TEXT, "What set the measured phase.", choices=get_args(WindowFrom)),
        Column("params", TEXT, "The run's parameters, as compact JSON with sorted keys."),
        Column("tags", TEXT, "Its tags, likewise."),
        Column("repeat_index", INTEGER, "Which repeat this is, from 0."),
        Column("batch_id", TEXT, "Shared by the runs of one benchmark that one command launched."),
        Column("purpose", TEXT, "Why it ran.", choices=get_args(Purpose)),
        Column("cluster", TEXT, "The configured cluster."),
        Column("image", TEXT, "The container image, if any.", nullable=True),
        Column("git_commit", TEXT, "The commit checked out in the benchmark's folder.", nullable=True),
        Column("hardware", TEXT, "GPU count, model and MIG profile, or else the CPU.", nullable=True),
        Column("flow_run_id", TEXT, "The Prefect flow run, if any.", nullable=True),
        Column(
            "resources", TEXT, "JSON: a Job's or a proof's `requests` and `limits`, in cores and bytes.", nullable=True
        ),
        Column("notes", TEXT, "JSON list of what the run's summary calls out, such as throttling."),
        _OBJECTS,
    ),
)

SAMPLES = Table(
    "samples",
    "A run's raw samples. The key is (source, query, series_id, ts).",
    _BY_RUN,
    (_RUN_ID, _TS, Column("phase", TEXT, "Where in the run it falls.", choices=PHASES), *_SAMPLE),
)

SUMMARIES = Table(
    "summaries",
    "A row a series, over the run's measured phase, in base units.",
    _BY_RUN,
    (
        _RUN_ID,
        _SOURCE,
        *_SERIES,
        *_MEANING,
        Column("sample_count", INTEGER, "Valid samples inside the phase."),
        Column("coverage", NUMBER, "The share of the phase that real samples cover, 0 to 1."),
        _figure("min_value", "The lowest sample."),
        _figure("mean_value", "The mean: weighted by time, or over a histogram's observations."),
        _figure("p50", "The median, likewise."),
        _figure("p95", "The 95th percentile."),
        _figure("p99", "The 99th percentile."),
        _figure("max_value", "The highest sample."),
        _figure("increase", "A counter's growth across resets, or a histogram's observations."),
        _figure("rate", "`increase` a second, over the time that the samples span."),
        Column(
            "flag",
            TEXT,
            "Why the figures are absent or weak.",
            nullable=True,
            choices=("no_samples", "low_coverage", "few_refreshes", "wrapped"),
        ),
        *_ENTITY,
        _SHARED,
    ),
)

RESULTS = Table(
    "results",
    "A run's figures, from its benchmark tool and from its telemetry, in base units.",
    _BY_RUN,
    (
        _RUN_ID,
        Column("origin", TEXT, "Who measured it.", choices=get_args(Origin)),
        Column("case_name", TEXT, "The case within the tool's file; empty where it has only one."),
        Column("metric", TEXT, "The common name."),
        Column("stat", TEXT, "`value` for a single figure, or `mean`, `p50`, `p99`, `min` and so on."),
        _figure("value", "Null if it is not finite, or is a total over too little of the run."),
        Column("unit", TEXT, "The base unit.", nullable=True),
        Column("better", TEXT, "The good direction, if any.", nullable=True, choices=get_args(Better)),
        Column("flag", TEXT, "Why the figure is weak or absent. Filter on `flag IS NULL`.", nullable=True),
        Column("raw_value", TEXT, "What arrived, where `value` is null.", nullable=True),
        Column("scope", TEXT, "What a telemetry figure describes.", nullable=True, choices=get_args(Scope)),
        Column("method", TEXT, "How the figure was obtained.", nullable=True),
    ),
)

SOURCES = Table(
    "sources",
    "The health of a run's collection: a row a source and query.",
    _BY_RUN,
    (
        _RUN_ID,
        _SOURCE,
        _QUERY,
        Column("status", TEXT, "How it went.", choices=get_args(SourceStatus)),
        Column("row_count", INTEGER, "Rows landed."),
        Column("flagged", INTEGER, "How many of them are flagged."),
        _figure("coverage", "The share of the run that it covers, 0 to 1."),
        Column("gaps", INTEGER, "Ticks of a live sampler that failed or came late.", nullable=True),
        Column("detail", TEXT, "The cause, where something is amiss.", nullable=True),
    ),
)

DEVICES = Table(
    "devices",
    "A row a GPU or MIG instance that the run saw.",
    _BY_RUN,
    (
        _RUN_ID,
        Column("gpu_uuid", TEXT, "The GPU board."),
        Column("gpu_instance", TEXT, "The MIG instance's id; null for the board itself.", nullable=True),
        Column("model", TEXT, "The board's model.", nullable=True),
        Column("mig_profile", TEXT, "Such as `1g.10gb`.", nullable=True),
        Column("memory_bytes", INTEGER, "Its total memory.", nullable=True),
        Column("driver", TEXT, "The driver's version.", nullable=True),
        Column("gpu_index", INTEGER, "The board's number in `nvidia-smi`.", nullable=True),
        Column("mig_uuid", TEXT, "The instance's `MIG-…` name.", nullable=True),
        Column("assigned", BOOLEAN, "Whether it is the run's own, and so counts in its figures."),
    ),
)

HARVESTS = Table(
    "harvests",
    "A row a profile's UTC hour. It is written last, and commits the hour.",
    _BY_HOUR,
    (
        Column("slot_start", TIME, "The hour's start."),
        Column("slot_end", TIME, "Its end, not included."),
        Column("status", TEXT, "`no_data` means unknown, never idle.", choices=get_args(HarvestStatus)),
        Column("row_count", INTEGER, "Rows in `fleet_samples`."),
        Column("flagged", INTEGER, "How many of them are flagged."),
        Column("profile_digest", TEXT, "Names the version of the profile's queries."),
        Column("queries", TEXT, "JSON list: each query's `status`, `row_count`, `flagged` and `detail`."),
        _OBJECTS,
    ),
)

FLEET_SAMPLES = Table(
    "fleet_samples", "A fleet's raw samples. The key is (query, series_id, ts).", _BY_HOUR, (_TS, *_SAMPLE)
)

USAGE = Table(
    "usage",
    "A row a series and five minutes, in base units. A counter appears as its rate.",
    _BY_HOUR,
    (
        Column("ts", TIME, "The start of the five minutes."),
        *_MEANING,
        _SERIES[1],
        *_ENTITY,
        _SHARED,
        Column("seconds", NUMBER, "Seconds covered, up to 300. Weight sums over time by it."),
        Column("min_value", NUMBER, "The lowest sample, or rate between samples."),
        Column("mean_value", NUMBER, "The mean over the seconds covered."),
        Column("max_value", NUMBER, "The highest."),
    ),
)

# Each commit table, with the tables that it commits in landing order: samples first.
UNITS = {RUNS: (SAMPLES, SUMMARIES, RESULTS, SOURCES, DEVICES), HARVESTS: (FLEET_SAMPLES, USAGE)}
TABLES = {table.name: table for commit, parts in UNITS.items() for table in (commit, *parts)} | {
    table.name: table for table in ADVICE_TABLES
}


def commit_table_of(table: Table) -> Table:
    """A commit table and a table of advice commit themselves."""
    return next((commit for commit, parts in UNITS.items() if table in parts), table)
