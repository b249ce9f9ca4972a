"""What was measured in a run: the rows of `results`, `sources`, `devices` and `summaries`."""

import json
import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from gpulake.schemas.records.declaring import Doc
from gpulake.schemas.telemetry.catalogue import Kind, Scope

Origin = Literal["tool", "telemetry"]
Better = Literal["higher", "lower"]
SourceStatus = Literal["ok", "empty", "partial", "failed", "unavailable"]
SummaryFlag = Literal["no_samples", "low_coverage", "few_refreshes", "wrapped"]

ENOUGH_COVERAGE = 0.8
"""A source or a figure that covers less of a run than this is not trusted."""

SourceColumn = Annotated[str, Doc("`prometheus`, `nvml`, `host`, or a scrape's name.")]
QueryColumn = Annotated[str, Doc("The profile's query, or the part of a sampler.")]


@dataclass(frozen=True, kw_only=True)
class Result:
    origin: Annotated[Origin, Doc("Who measured it.")] = "tool"
    case_name: Annotated[str, Doc("The case within the tool's file; empty where it has only one.")] = ""
    metric: Annotated[str, Doc("The common name.")]
    stat: Annotated[str, Doc("`value` for a single figure, or `mean`, `p50`, `p99`, `min` and so on.")] = "value"
    value: Annotated[float | None, Doc("Null if it is not finite, or is a total over too little of the run.")]
    unit: Annotated[str | None, Doc("The base unit.")] = None
    better: Annotated[Better | None, Doc("The good direction, if any.")] = None
    flag: Annotated[str | None, Doc("Why the figure is weak or absent. Filter on `flag IS NULL`.")] = None
    raw_value: Annotated[str | None, Doc("What arrived, where `value` is null.")] = None
    scope: Annotated[Scope | None, Doc("What a telemetry figure describes.")] = None
    method: Annotated[str | None, Doc("How the figure was obtained.")] = None

    def validated(self) -> Self:
        """A value that is not finite becomes a flagged row."""
        if self.value is None or math.isfinite(self.value):
            return self
        return replace(self, value=None, flag="not_finite", raw_value=repr(self.value))


@dataclass(frozen=True, kw_only=True)
class Health:
    """How one query of one source went."""

    source: SourceColumn
    query: QueryColumn
    status: Annotated[SourceStatus, Doc("How it went.")]
    row_count: Annotated[int, Doc("Rows landed.")] = 0
    flagged: Annotated[int, Doc("How many of them are flagged.")] = 0
    coverage: Annotated[float | None, Doc("The share of the run that it covers, 0 to 1.")] = None
    gaps: Annotated[int | None, Doc("Ticks of a live sampler that failed or came late.")] = None
    detail: Annotated[str | None, Doc("The cause, where something is amiss.")] = None
    optional: bool = False
    """Whether matching no series is normal."""

    @property
    def is_trouble(self) -> bool:
        return self.status in ("partial", "failed") or (self.status == "empty" and not self.optional)


@dataclass(frozen=True, kw_only=True)
class Device:
    gpu_uuid: Annotated[str, Doc("The GPU board.")]
    gpu_instance: Annotated[str | None, Doc("The MIG instance's id; null for the board itself.")] = None
    model: Annotated[str | None, Doc("The board's model.")] = None
    mig_profile: Annotated[str | None, Doc("Such as `1g.10gb`.")] = None
    memory_bytes: Annotated[int | None, Doc("Its total memory.")] = None
    driver: Annotated[str | None, Doc("The driver's version.")] = None
    gpu_index: Annotated[int | None, Doc("The board's number in `nvidia-smi`.")] = None
    mig_uuid: Annotated[str | None, Doc("The instance's `MIG-…` name.")] = None
    assigned: Annotated[bool, Doc("Whether it is the run's own, and so counts in its figures.")] = False


@dataclass(frozen=True, kw_only=True)
class SummaryRow:
    source: SourceColumn
    metric: Annotated[str, Doc("As exposed. An expression's result takes the name of its query.")]
    labels: Annotated[str, Doc("Compact JSON with sorted keys, without `__name__`.")]
    series_id: Annotated[int, Doc("8-byte BLAKE2b of metric, a zero byte and labels; big-endian, signed.")]
    signal: Annotated[str, Doc("The catalogue's common name, or the metric's own where it has none.")]
    unit: Annotated[str | None, Doc("The base unit of the figures; null for an unknown metric.")]
    kind: Annotated[Kind, Doc("How the series was read.")]
    scope: Annotated[Scope | None, Doc("What the figures describe.")]
    sample_count: Annotated[int, Doc("Valid samples inside the phase.")]
    coverage: Annotated[float, Doc("The share of the phase that real samples cover, 0 to 1.")]
    min_value: Annotated[float | None, Doc("The lowest sample.")]
    mean_value: Annotated[float | None, Doc("The mean: weighted by time, or over a histogram's observations.")]
    p50: Annotated[float | None, Doc("The median, likewise.")]
    p95: Annotated[float | None, Doc("The 95th percentile.")]
    p99: Annotated[float | None, Doc("The 99th percentile.")]
    max_value: Annotated[float | None, Doc("The highest sample.")]
    increase: Annotated[float | None, Doc("A counter's growth across resets, or a histogram's observations.")]
    rate: Annotated[float | None, Doc("`increase` a second, over the time that the samples span.")]
    flag: Annotated[SummaryFlag | None, Doc("Why the figures are absent or weak.")]
    node: Annotated[str | None, Doc("The machine.")]
    gpu_uuid: Annotated[str | None, Doc("The GPU board.")]
    gpu_instance: Annotated[str | None, Doc("The MIG instance's id on that board.")]
    namespace: Annotated[str | None, Doc("The workload's namespace, never an exporter's.")]
    pod: Annotated[str | None, Doc("The workload's pod.")]
    container: Annotated[str | None, Doc("The workload's container.")]
    shared_with: Annotated[
        str | None,
        Doc("For a shared GPU, which counts once: JSON list of `namespace/pod/container` or `slurm:JOB`."),
    ]

    def label_map(self) -> dict[str, str]:
        return dict(json.loads(self.labels))
