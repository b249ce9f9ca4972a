"""What the sizing rules look at. A row is 15 minutes of a fleet workload, or one run of a benchmark."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpulake.base.times import SECOND
from gpulake.schemas.choices import Term
from gpulake.schemas.gpu.nvidia.mig import Card, card_of
from gpulake.schemas.records.recommendation import PeaksOverTime, Resource, Role, Subject
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.models.values import QUARTER

COMPUTE_COLUMNS = (
    "end",
    "cpu_busiest",  # the highest five-minute mean of any pod, or what a run kept up
    "cpu_max",
    "cpu_mean",
    "throttle_busiest",
    "throttle_max",
    "throttle_mean",
    "memory_max",
    "memory_mean",
    "memory_spread",  # the highest less the lowest, of the working set or of RSS
)
GPU_SIGNALS = {
    "memory_max": "gpu_memory_used_bytes",
    "sm_active": "gpu_sm_active_ratio",
    "engine_active": "gpu_engine_active_ratio",
    "busy": "gpu_busy_ratio",
    "dram_active": "gpu_dram_active_ratio",
    "memory_busy": "gpu_memory_busy_ratio",
    "encoder_busy": "gpu_encoder_busy_ratio",
    "decoder_busy": "gpu_decoder_busy_ratio",
    "cache_used": "kv_cache_used_ratio",
}
GPU_COLUMNS = ("end", *GPU_SIGNALS)
"""Each is the highest sample. Ratios are of the device that the workload had."""
POLLED_MEMORY = "gpu_memory_recent_peak_bytes"
"""What gpulake's exporter saw between scrapes. It counts towards `memory_max`."""

_MOST_STEPS = 90

JOB_KINDS = ("Job", "CronJob")
SHARED_GPU = "It shares a time-sliced GPU, so its own use cannot be told from the others'."

PEAK_COLUMNS: dict[Resource, str] = {"cpu": "cpu_max", "memory": "memory_max", "gpu": "memory_max"}
"""The column that says whether a resource was seen at all, and how high it went."""


class Rows:
    """Named columns of floats, in time order. NaN is what was not measured."""

    def __init__(self, names: tuple[str, ...], values: Floats) -> None:
        """`values` has a line for each name."""
        self._names, self._values = names, values
        self._parts: dict[tuple[float, float], Rows] = {}

    @classmethod
    def of(cls, names: tuple[str, ...], **columns: Any) -> Self:
        given = np.broadcast_arrays(*(np.asarray(columns.pop(name, np.nan), float) for name in names))
        assert not columns, columns
        return cls(names, np.stack(given))

    def __len__(self) -> int:
        return int(self._values.shape[1])

    def __getitem__(self, name: str) -> Floats:
        column: Floats = self._values[self._names.index(name)]
        return column

    def between(self, start: float, end: float) -> "Rows":
        """Those that end after `start`, and no later than `end`."""
        if (start, end) not in self._parts:  # Each rule and each check asks for the same few.
            first, last = self["end"].searchsorted([start, end], "right")
            self._parts[start, end] = Rows(self._names, self._values[:, first:last])
        return self._parts[start, end]

    def scaled(self, names: Sequence[str], factors: Floats, at_most: float = math.inf) -> "Rows":
        values, places = self._values.copy(), [place for place, name in enumerate(self._names) if name in names]
        values[places] = np.minimum(values[places] * factors, at_most)
        return Rows(self._names, values)

    def count(self, name: str) -> int:
        column = self[name]
        return len(column) - int(np.count_nonzero(np.isnan(column)))

    def peak(self, name: str) -> "Observation | None":
        return highest(self["end"], self[name])


@dataclass(frozen=True, order=True)
class Observation:
    value: float
    at: int
    """The end of its row."""


def highest(ends: Floats, values: Floats) -> Observation | None:
    """The first time that it was reached."""
    peak = float(np.fmax.reduce(values)) if len(values) else math.nan
    if math.isnan(peak):
        return None
    return Observation(peak, int(ends[(values == peak).argmax()]))


def peaks_over_time(rows: Rows, name: str, end: int) -> PeaksOverTime | None:
    """From the first row on."""
    peak = rows.peak(name)
    if not peak:
        return None
    ages = (end - rows["end"]) // QUARTER
    quarters = int(ages[0]) // _MOST_STEPS + 1
    peaks = np.full(int(ages[0]) // quarters + 1, np.nan)
    np.fmax.at(peaks, (ages // quarters).astype(int), rows[name])
    percents = np.ceil(np.round(peaks[::-1] * 100 / (peak.value or 1), 6)).tolist()
    return PeaksOverTime(quarters * QUARTER // SECOND, [None if math.isnan(own) else int(own) for own in percents])


def most(values: Iterable[float | None]) -> float:
    """NaN if none is known."""
    return float(max((value for value in values if value is not None), default=math.nan))


def percentile(ends: Floats, values: Floats, rank: float) -> Observation | None:
    """A value that was really seen: the one at the rounded rank."""
    count = len(values) - int(np.count_nonzero(np.isnan(values)))
    if not count:
        return None
    place = int(rank / 100 * (count - 1) + 0.5)
    index = np.argpartition(values, place)[place]  # NaN sorts last.
    return Observation(float(values[index]), int(ends[index]))


@dataclass(frozen=True)
class Cache:
    """A vLLM server's KV cache."""

    size_bytes: float | None = None
    size_from: str = ""
    tokens: float | None = None
    model: str | None = None
    is_stated: bool = False
    """Whether the server was given its size in bytes, rather than as a share of the GPU."""


@dataclass(frozen=True)
class GpuUse:
    rows: Rows
    model: str | None
    profile: str | None
    """None on a whole GPU."""
    count: int = 1
    memory_bytes: float | None = None
    """The device's own, where it was seen."""
    obstacle: str | None = None
    """Why it cannot be given a slice, whatever it uses."""
    doubt: str | None = None
    """Why the rows may not show its true use. It is then called neither idle nor a saving."""
    caveat: str | None = None
    """What to know about advice that is given all the same."""
    is_shared: bool = False
    earlier_peak: Observation | None = None
    """Of memory, on another kind of device."""
    earlier_profiles: Collection[str] = ()
    """The slices of this card that it had before."""
    may_be_shard: bool = False
    cache: Cache | None = None
    per_node: int | None = None
    card_as_offered: Card | None = None
    claim: str | None = None
    """The DRA claim through which it holds its device. It is empty if its name is not known."""

    @property
    def card(self) -> Card | None:
        return self.card_as_offered or card_of(self.model)


@dataclass(frozen=True)
class Workload:
    """All that is known of a subject over the longest term."""

    subject: Subject
    end: int
    compute: Rows
    gpu: GpuUse | None = None
    oom_kills: Sequence[Observation] = ()
    """Each with the limit that it had, or NaN."""
    requests: Mapping[str, float] = field(default_factory=dict)
    limits: Mapping[str, float] = field(default_factory=dict)
    replicas: dict[str, float] = field(default_factory=dict)
    """The mean number running, by term, and the number `now`."""
    pods_per_replica: int = 1
    is_autoscaled: bool = False
    role: Role = "main"
    managed_by: str | None = None
    names: dict[int, str] = field(default_factory=dict)
    """The run that each row stands for, by its end."""
    doubt: str | None = None
    """Why none of its rows may show its true use."""

    def replicas_to_price(self, term: Term) -> float | None:
        """Those that run now, unless their number comes and goes."""
        if term not in self.replicas or self.subject.workload_kind in JOB_KINDS:
            return self.replicas.get(term)
        return self.replicas.get("1d" if self.is_autoscaled else "now", self.replicas[term])

    def doubt_about(self, resource: Resource) -> str | None:
        if resource == "gpu" and self.gpu and self.gpu.doubt:
            return self.gpu.doubt
        return self.doubt

    def history_of(self, resource: Resource) -> Rows | None:
        if resource == "gpu":
            return self.gpu.rows if self.gpu else None
        return self.compute


def cpu_need(rows: Rows) -> Floats:
    """Throttled time is counted on every CPU of the node at once, so it is taken to at most double the use."""
    use = rows["cpu_busiest"]
    need: Floats = use + np.minimum(np.fmax(rows["throttle_busiest"], 0), use)
    return need
