"""All that is known about one run.

The spool keeps it current, and the footer of the run's samples holds it when the run is over, so that every
other table of the run can be derived from that one file.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from pydantic import with_config

from gpulake.base.text import compact_json
from gpulake.base.times import Window, to_datetime
from gpulake.schemas.fields import canonical
from gpulake.schemas.records.declaring import JSON_SETTINGS
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.steps import Launch, Queried, RunRequest, Sampled, ToolResults, WindowFrom
from gpulake.schemas.templates import Parameters


def run_id(at: int, unique: str) -> str:
    """Ids sort by time."""
    return f"{to_datetime(at):%Y%m%dT%H%M%S}-{unique}"


def stored_params(params: Parameters) -> str:
    """One configuration is spelt one way, whoever wrote it."""
    return compact_json({name: canonical(value) for name, value in params.items()})


def run_unit(benchmark: str, identity: str, started_at: int) -> str:
    """The run's place under each table's folder."""
    return f"dt={to_datetime(started_at):%Y-%m-%d}/benchmark={benchmark}/{identity}"


@with_config(JSON_SETTINGS)
@dataclass(frozen=True, kw_only=True)
class Run(RunRequest, Launch):
    """Its fields stand side by side, since that is how spools and lakes hold them."""

    has_read_results: bool = False
    results: Sequence[Result] = ()
    measured: Window | None = None
    window_from: WindowFrom = "process"
    warmed_up: bool = False
    """Whether warm-up traffic ran right up to the measured phase."""
    narrowed: Sequence[str] = ()
    """The Prometheus queries that were narrowed to the target."""
    types: Mapping[str, str] = field(default_factory=dict)
    """What servers declared about their metrics."""
    refreshes: Mapping[str, int] = field(default_factory=dict)
    """How often a scraped gpulake exporter renews its values, by source. It overrules the catalogue."""
    launch_id: str | None = None
    """Where one command gave several runs, the id of the first, which has the logs."""
    whole_launch: Window | None = None
    """That command's life, if this run has a part of it."""
    stated_hardware: str | None = None
    """For a run that sums up others, theirs."""
    is_profiled: bool = False

    @classmethod
    def of(cls, request: RunRequest, launch: Launch) -> Self:
        return cls(**vars(request), **vars(launch))

    def with_results(self, tool: ToolResults) -> Self:
        run = replace(
            self,
            has_read_results=True,
            results=tool.results,
            sources=[*self.sources, tool.health] if tool.health else self.sources,
            notes=[*self.notes, *tool.notes],
            measured=tool.measured,
            window_from=tool.window_from,
            warmed_up=tool.warmed_up,
            is_profiled=tool.is_profiled,
        )
        if tool.measured:  # A Job's end is cut to the second, and the tool knows better.
            run = replace(run, ended_at=max(self.lifetime.end, tool.measured.end))
        if tool.failure and self.status == "succeeded":
            run = replace(run, status="failed", reason=tool.failure)
        return run

    def with_samples(self, sampled: Sampled) -> Self:
        sources = [*sampled.sources, *self.sources]
        return replace(self, sources=sources, types={**self.types, **sampled.types}, refreshes=sampled.refreshes)

    def with_queries(self, queried: Queried) -> Self:
        others = [health for health in self.sources if health.source != "prometheus"]
        return replace(
            self,
            sources=[*others, *queried.sources],
            types={**queried.types, **self.types},
            selection=queried.selection,
            narrowed=queried.narrowed,
        )

    @property
    def window(self) -> Window:
        return self.measured or self.lifetime

    @property
    def launched_at(self) -> int:
        return self.whole_launch.start if self.whole_launch else self.started_at

    @property
    def is_first_of_launch(self) -> bool:
        return self.launch_id in (None, self.run_id)

    @property
    def unit(self) -> str:
        return run_unit(self.benchmark, self.run_id, self.started_at)

    @property
    def unmet(self) -> list[str]:
        """The required sources that did not deliver."""
        delivered = {health.source for health in self.sources if health.status == "ok"}
        troubled = {health.source for health in self.sources if health.is_trouble}
        return [source for source in self.required if source in troubled or source not in delivered]

    @property
    def quality(self) -> Literal["complete", "degraded"]:
        return "degraded" if self.unmet or any(health.is_trouble for health in self.sources) else "complete"

    @property
    def hardware(self) -> str | None:
        """What makes two runs comparable: never the host or the driver."""
        kinds = Counter(
            f"{device.model or 'unknown GPU'} {device.mig_profile or ''}".strip()
            for device in self.devices
            if device.assigned
        )
        gpus = " + ".join(f"{count}x {kind}" for kind, count in sorted(kinds.items()))
        return self.stated_hardware or gpus or self.cpu_model
