"""Holding a local run to an advised size, as far as that can be done without privileges."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gpulake.base.text import counted, quantity
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.records.steps import Resources


@dataclass(frozen=True)
class Confinement:
    size: Resources
    """With what was enforced of it, and how."""
    gpus: Sequence[str]
    """The slice to run on, if the machine has one of the size."""

    def breach(self, held_bytes: Callable[[], int]) -> str | None:
        """A limit on address space would break CUDA, which reserves far more than it uses. So memory is watched."""
        limit = self.size.limits.get("memory")
        if not limit:
            return None
        held = held_bytes()
        return (
            f"It held {quantity(held, 'bytes')}, over its cap of {quantity(limit, 'bytes')}." if held > limit else None
        )


def confine(size: Resources, warden: int, devices: Sequence[Device]) -> Confinement:
    """Call it before the warden starts its command, which inherits the affinity."""
    ways = []
    if cores := size.limits.get("cpu"):
        cpus = sorted(os.sched_getaffinity(0))[-math.ceil(cores) :]
        os.sched_setaffinity(warden, cpus)
        ways.append(f"affinity to {counted(len(cpus), 'whole CPU')}")
    if memory := size.limits.get("memory"):
        ways.append(f"watching resident memory, to stop it above {quantity(memory, 'bytes')}")
    slices = [device.mig_uuid for device in devices if device.mig_uuid and device.mig_profile == size.mig_profile]
    if slices:
        ways.append(f"a {size.mig_profile} slice")

    enforced = f"Enforced by {', and '.join(ways) or 'nothing'}."
    if size.mig_profile and not slices:
        enforced += f" This machine has no {size.mig_profile} slice to try."
    return Confinement(replace(size, enforced=enforced, mig_profile=size.mig_profile if slices else None), slices[:1])
