"""The rows of `runs` and `harvests`, which are written last and commit a run or an hour, and of `exclusions`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeVar

from gpulake.base.times import MINUTE
from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.records.measurements import Health, Result, SourceStatus
from gpulake.schemas.records.purpose import BASELINE, ORDINARY, Purpose
from gpulake.schemas.records.run import run_unit
from gpulake.schemas.records.steps import Resources, RunStatus, WindowFrom
from gpulake.schemas.templates import Parameters

HarvestStatus = Literal["ok", "partial", "no_data"]


@dataclass(frozen=True)
class StoredObject:
    bytes: int
    sha256: str
    rows: int | None = None
    """None for a log."""


ObjectsColumn = Annotated[
    Mapping[str, StoredObject], Doc("JSON: `rows`, `bytes` and `sha256` of each object of the unit, by key.")
]


@dataclass(frozen=True, kw_only=True)
class RunRow:
    benchmark: str
    run_id: Annotated[str, Doc("The run.")]
    status: Annotated[RunStatus, Doc("How the run ended.")]
    quality: Annotated[Literal["complete", "degraded"], Doc("Whether every source delivered.")]
    exit_code: Annotated[int | None, Doc("The command's; negative for a signal.")]
    reason: Annotated[str | None, Doc("Why the run did not succeed.")]
    started_at: Annotated[Instant, Doc("When the command started.")]
    ended_at: Annotated[Instant, Doc("When it ended.")]
    window_start: Annotated[Instant, Doc("The start of the measured phase.")]
    window_end: Annotated[Instant, Doc("Its end.")]
    window_from: Annotated[WindowFrom, Doc("What set the measured phase.")]
    params: Annotated[str, Doc("The run's parameters, as compact JSON with sorted keys.")]
    tags: Annotated[Mapping[str, str], Doc("Its tags, likewise.")]
    repeat_index: Annotated[int, Doc("Which repeat this is, from 0.")]
    batch_id: Annotated[str, Doc("Shared by the runs of one benchmark that one command launched.")]
    purpose: Annotated[Purpose, Doc("Why it ran.")]
    cluster: Annotated[str, Doc("The configured cluster.")]
    image: Annotated[str | None, Doc("The container image, if any.")]
    git_commit: Annotated[str | None, Doc("The commit checked out in the benchmark's folder.")]
    hardware: Annotated[str | None, Doc("GPU count, model and MIG profile, or else the CPU.")]
    flow_run_id: Annotated[str | None, Doc("The Prefect flow run, if any.")]
    resources: Annotated[
        Resources | None, Doc("JSON: a Job's or a proof's `requests` and `limits`, in cores and bytes.")
    ]
    notes: Annotated[Sequence[str], Doc("JSON list of what the run's summary calls out, such as throttling.")]
    objects: ObjectsColumn = field(default_factory=dict)
    is_oom_killed: Annotated[
        bool | None, Doc("Whether Kubernetes or Slurm killed it for memory. Null in rows from before this column.")
    ] = None
    is_throttled: Annotated[bool | None, Doc("Whether one of its GPUs was throttled. Null likewise.")] = None
    is_stalled: Annotated[bool | None, Doc("Whether it ended with one of its GPUs stalled. Null likewise.")] = None
    launch_id: Annotated[
        str | None,
        Doc("Where one command gave several runs, as a tool's own sweep does: the first, which has the logs."),
    ] = None
    git_branch: Annotated[str | None, Doc("Its `branch` tag, or else the branch that git or CI names.")] = None
    job_id: Annotated[str | None, Doc("Its Slurm job's id, or its Kubernetes Job's namespace and name.")] = None
    nodes: Annotated[Sequence[str] | None, Doc("JSON list of the nodes on which that job ran.")] = None
    pull_request: Annotated[
        str | None, Doc("The number of the pull request that CI made it for. Such a run enters no baseline.")
    ] = None
    accepted: Annotated[
        Sequence[str] | None, Doc("JSON list of digests of the entries of `compare.accept` that were in force.")
    ] = None
    is_profiled: Annotated[bool | None, Doc("Whether it left a profiler's trace. It is judged against its like.")] = (
        None
    )

    @property
    def unit(self) -> str:
        return run_unit(self.benchmark, self.run_id, self.started_at)

    @property
    def parameters(self) -> Parameters:
        return dict(json.loads(self.params))

    @property
    def was_stopped(self) -> bool:
        """From outside, so that it says nothing of its code or its setting."""
        return self.status in ("cancelled", "crashed")

    @property
    def is_ordinary(self) -> bool:
        return self.purpose in ORDINARY

    @property
    def is_regular(self) -> bool:
        return self.purpose in BASELINE


@dataclass(frozen=True)
class RunDetails:
    """A run's row, with its part of the small tables."""

    row: RunRow
    results: Sequence[Result]
    sources: Sequence[Health]


@dataclass(frozen=True)
class QueryOutcome:
    query: str
    status: SourceStatus
    row_count: int
    flagged: int
    detail: str | None


@dataclass(frozen=True)
class Stop:
    """A query's series from one scrape target had no sample past the hour's end. More may be on their way."""

    query: str
    instance: str
    last_at: int


@dataclass(frozen=True, kw_only=True)
class HarvestRow:
    slot_start: Annotated[Instant, Doc("The hour's start.")]
    slot_end: Annotated[Instant, Doc("Its end, not included.")]
    status: Annotated[HarvestStatus, Doc("`no_data` means unknown, never idle.")]
    row_count: Annotated[int, Doc("Rows in `fleet_samples`.")]
    flagged: Annotated[int, Doc("How many of them are flagged.")]
    profile_digest: Annotated[str, Doc("Names the version of the profile's queries.")]
    queries: Annotated[
        Sequence[QueryOutcome], Doc("JSON list: each query's `status`, `row_count`, `flagged` and `detail`.")
    ]
    objects: ObjectsColumn = field(default_factory=dict)
    server: Annotated[
        str | None, Doc("The Prometheus that it came from, without credentials. Null in rows from before this column.")
    ] = None
    last_sample_at: Annotated[
        Instant | None, Doc("The newest sample that the server had, up to the margin past the hour's end.")
    ] = None
    stops: Annotated[
        Sequence[Stop] | None,
        Doc(
            "JSON list: each `query` and `instance` with no sample past the hour's end, and its `last_at` in epoch ms."
        ),
    ] = None
    remark: Annotated[
        str | None, Doc("What casts doubt on the hour's samples: an energy counter that contradicts power.")
    ] = None

    @property
    def stopped_at(self) -> int | None:
        """When every series stopped, if that was plainly before the hour's end."""
        if self.last_sample_at is not None and self.last_sample_at < self.slot_end - 5 * MINUTE:
            return self.last_sample_at
        return None


CommitRow = TypeVar("CommitRow", RunRow, HarvestRow)


@dataclass(frozen=True, kw_only=True)
class Exclusion:
    run_id: Annotated[str, Doc("The run.")]
    changed_at: Annotated[Instant, Doc("When this was decided. A run's latest row holds.")]
    is_excluded: Annotated[bool, Doc("False where an exclusion was undone.")]
    reason: Annotated[str | None, Doc("Why.")]
