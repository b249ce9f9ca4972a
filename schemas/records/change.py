"""A row of `savings`: one change to a workload, and what came of it."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.records.recommendation import Subject

Changed = Literal["cpu", "memory", "gpu", "replicas"]


class Setting(NamedTuple):
    """What a workload has of one thing."""

    value: float | None
    """A request in cores or bytes, a pod's share of GPUs, or a number of replicas."""
    limit: float | None = None
    profile: str | None = None
    gpu_model: str | None = None
    gpu_resource: str | None = None
    """By which it asks for its devices, such as `mig-1g.10gb`."""
    devices: int | None = None


@dataclass(frozen=True, kw_only=True)
class Change:
    cluster: Annotated[str, Doc("The cluster.")]
    namespace: Annotated[str | None, Doc("The workload's namespace.")]
    workload: Annotated[str | None, Doc("Its name.")]
    workload_kind: Annotated[str | None, Doc("Its kind.")]
    pod_group: Annotated[str | None, Doc("As in `recommendations`.")] = None
    container: Annotated[str | None, Doc("Null for a change of replicas.")] = None
    resource: Annotated[Changed, Doc("What changed.")]
    changed_at: Annotated[Instant, Doc("When most of its pods had the change, to five minutes.")]
    before_value: Annotated[float | None, Doc("A pod's request in cores, bytes or GPUs, or the number of replicas.")]
    after_value: Annotated[float | None, Doc("The same since.")]
    before_limit: Annotated[float | None, Doc("Its limit.")] = None
    after_limit: Annotated[float | None, Doc("The same since.")] = None
    before_profile: Annotated[str | None, Doc("Its MIG profile, or `whole`.")] = None
    after_profile: Annotated[str | None, Doc("The same since.")] = None
    followed_advice: Annotated[bool, Doc("Whether it is what advice that had landed said.")]
    followed_advice_id: Annotated[str | None, Doc("That advice's `advice_id` in `recommendations`.")] = None
    saved_core_hours: Annotated[float, Doc("From the change on, while it stood. Growth is negative.")] = 0
    saved_gib_hours: Annotated[float, Doc("Likewise, of memory.")] = 0
    saved_gpu_hours: Annotated[float, Doc("Likewise. A slice is its share of a GPU.")] = 0
    saved_cost: Annotated[float | None, Doc("Those of them that have a price, in money. It is safe to sum.")] = None
    harm: Annotated[str | None, Doc("What got worse after it. Null if nothing was seen to.")] = None
    is_in_place: Annotated[bool, Doc("False once a later change has gone the other way.")] = True
    undo: Annotated[str | None, Doc("For harm that is in place, the patch that takes the change back.")] = None

    @property
    def subject(self) -> Subject:
        names = self.cluster, self.namespace, self.workload, self.workload_kind, self.container
        return Subject(*names, pod_group=self.pod_group)

    @property
    def key(self) -> tuple[Subject, Changed, int]:
        return self.subject, self.resource, self.changed_at

    @property
    def is_harming(self) -> bool:
        return bool(self.harm) and self.is_in_place


class FollowUp(NamedTuple):
    """A change, and what it takes to undo it."""

    change: Change
    before: Setting
    after: Setting
    is_init: bool = False
    managed_by: str | None = None
