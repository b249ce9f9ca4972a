"""What is known about one run.

The spool keeps it current, and the footer of the run's samples holds it when the run is over, so that every
other table of the run can be derived from that one file.
"""

import math
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from gpulake.base.text import compact_json
from gpulake.base.times import Window, to_datetime
from gpulake.schemas.fields import canonical
from gpulake.schemas.telemetry.catalogue import Metric, Scope
from gpulake.schemas.telemetry.workloads import Selection
from gpulake.schemas.templates import Parameters

RunStatus = Literal["succeeded", "failed", "timed_out", "cancelled", "crashed"]
SourceStatus = Literal["ok", "empty", "partial", "failed", "unavailable"]
WindowFrom = Literal["process", "warmup", "tool", "given"]
Purpose = Literal["regular", "confirmation", "proof"]
Origin = Literal["tool", "telemetry"]
Better = Literal["higher", "lower"]

# A source or a figure that covers less of a run than this is not trusted.
ENOUGH_COVERAGE = 0.8


def run_id(at: int, unique: str) -> str:
    """Ids sort by time."""
    return f"{to_datetime(at):%Y%m%dT%H%M%S}-{unique}"


def stored_params(params: Parameters) -> str:
    """One configuration is spelt one way, whoever wrote it."""
    return compact_json({name: canonical(value) for name, value in params.items()})


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Device(Record):
    gpu_uuid: str
    gpu_instance: str | None = None
    model: str | None = None
    mig_profile: str | None = None
    memory_bytes: int | None = None
    driver: str | None = None
    gpu_index: int | None = None
    mig_uuid: str | None = None
    assigned: bool = False


class Health(Record):
    """How one query of one source went."""

    source: str
    query: str
    status: SourceStatus
    row_count: int = 0
    flagged: int = 0
    coverage: float | None = None
    gaps: int | None = None
    detail: str | None = None
    optional: bool = False

    @property
    def is_trouble(self) -> bool:
        return self.status in ("partial", "failed") or (self.status == "empty" and not self.optional)


class Result(Record):
    origin: Origin = "tool"
    case_name: str = ""
    metric: str
    stat: str = "value"
    value: float | None
    unit: str | None = None
    better: Better | None = None
    flag: str | None = None
    raw_value: str | None = None
    scope: Scope | None = None
    method: str | None = None

    def model_post_init(self, _context: Any) -> None:
        if self.value is not None and not math.isfinite(self.value):
            self.value, self.flag, self.raw_value = None, "not_finite", repr(self.value)


class Accounting(Record):
    """The kernel's own totals for a process tree that has ended."""

    cpu_seconds: float
    largest_process_bytes: int | None


class Resources(Record):
    """The size that a run was given, in cores and bytes."""

    container: str | None = None
    requests: dict[str, float] = {}
    limits: dict[str, float] = {}
    mig_profile: str | None = None
    enforced: str | None = None
    """How a proof was held to it."""


class JobName(Record):
    context: str | None
    namespace: str
    name: str


class Run(Record):
    run_id: str
    benchmark: str
    batch_id: str
    cluster: str
    started_at: int
    ended_at: int | None = None
    status: RunStatus = "crashed"
    """Until gpulake lives to say otherwise."""
    exit_code: int | None = None
    reason: str | None = None
    measured: Window | None = None
    window_from: WindowFrom = "process"
    warmed_up: bool = False
    """Whether warm-up traffic ran right up to the measured phase."""
    params: dict[str, bool | int | float | str] = {}
    tags: dict[str, str] = {}
    repeat_index: int = 0
    purpose: Purpose = "regular"
    image: str | None = None
    git_commit: str | None = None
    cpu_model: str | None = None
    flow_run_id: str | None = None
    resources: Resources | None = None
    job: JobName | None = None
    resolution: int = 1
    """Of its start and end. Kubernetes cuts them to whole seconds."""

    subject: Literal["job", "server", "target", "unknown"] = "unknown"
    """Whom the run's figures describe."""
    narrowed: list[str] = []
    """The Prometheus queries that were narrowed to the target."""
    selection: Selection | None = None
    gpus: list[str] | None = None
    interval: int | None = None
    required: list[str] = []
    accounting: Accounting | None = None
    devices: list[Device] = []
    sources: list[Health] = []
    results: list[Result] = []
    has_read_results: bool = False
    notes: list[str] = []
    metrics: dict[str, Metric] = {}
    """The user's catalogue entries."""
    types: dict[str, str] = {}
    """What servers declared about their metrics."""
    refreshes: dict[str, int] = {}
    """How often a scraped gpulake exporter renews its values, by source. It overrules the catalogue."""

    @property
    def lifetime(self) -> Window:
        return Window(self.started_at, self.ended_at or self.started_at)

    @property
    def window(self) -> Window:
        return self.measured or self.lifetime

    @property
    def unit(self) -> str:
        """The run's place under each table's folder."""
        return f"dt={to_datetime(self.started_at):%Y-%m-%d}/benchmark={self.benchmark}/{self.run_id}"

    @property
    def unmet(self) -> list[str]:
        """The required sources that did not deliver."""
        delivered = {health.source for health in self.sources if health.status == "ok"}
        troubled = {health.source for health in self.sources if health.is_trouble}
        return [source for source in self.required if source in troubled or source not in delivered]

    @property
    def quality(self) -> str:
        return "degraded" if self.unmet or any(health.is_trouble for health in self.sources) else "complete"

    @property
    def hardware(self) -> str | None:
        """What makes two runs comparable: never the host or the driver."""
        kinds = Counter(
            f"{device.model or 'unknown GPU'} {device.mig_profile or ''}".strip()
            for device in self.devices
            if device.assigned
        )
        return " + ".join(f"{count}x {kind}" for kind, count in sorted(kinds.items())) or self.cpu_model

    def fail(self, reason: str, status: RunStatus = "failed") -> None:
        self.status, self.reason = status, reason
