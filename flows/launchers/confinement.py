"""Holding a local run to an advised size, as far as that can be done without privileges."""

import math
import os
from collections.abc import Sequence

from gpulake.base.quantities import counted, quantity
from gpulake.schemas.records.run import Device, Resources
from gpulake.tasks.sample.tree import TreeMeter


class Confinement:
    """A limit on address space would break CUDA, which reserves far more than it uses. So memory is watched."""

    def __init__(self, size: Resources, warden: int, devices: Sequence[Device]) -> None:
        """Call it before the warden starts its command, which inherits the affinity. `size` is told what was done."""
        self._limit, self._meter = size.limits.get("memory"), TreeMeter(warden)
        ways = []
        if cores := size.limits.get("cpu"):
            os.sched_setaffinity(warden, cpus := sorted(os.sched_getaffinity(0))[-math.ceil(cores) :])
            ways.append(f"affinity to {counted(len(cpus), 'whole CPU')}")
        if self._limit:
            ways.append(f"watching resident memory, to stop it above {quantity(self._limit, 'bytes')}")
        self.gpus = [one.mig_uuid for one in devices if one.mig_uuid and one.mig_profile == size.mig_profile][:1]
        ways += [f"a {size.mig_profile} slice"] if self.gpus else []
        size.enforced = f"Enforced by {', and '.join(ways) or 'nothing'}."
        if size.mig_profile and not self.gpus:
            size.enforced += f" This machine has no {size.mig_profile} slice to try."
            size.mig_profile = None

    def breach(self) -> str | None:
        if self._limit and (held := self._meter.glance()) > self._limit:
            return f"It held {quantity(held, 'bytes')}, over its cap of {quantity(self._limit, 'bytes')}."
        return None
