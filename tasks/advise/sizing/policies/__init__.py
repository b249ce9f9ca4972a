"""The sizing policies."""

from gpulake.schemas.choices import PolicyName
from gpulake.tasks.advise.sizing.policies.headroom import Headroom
from gpulake.tasks.advise.sizing.policies.kruize import Kruize
from gpulake.tasks.advise.sizing.policy import Policy

POLICIES: dict[PolicyName, Policy] = {
    "balanced": Headroom(
        rank=95,
        cpu_factor=1.1,
        request_factor=1.05,
        limit_factor=1.2,
        oom_factor=1.3,
        gpu_memory_factor=1.1,
        gpu_compute_factor=1.25,
    ),
    "cost": Headroom(
        rank=75,
        cpu_factor=1,
        request_factor=1,
        limit_factor=1.1,
        oom_factor=1.2,
        gpu_memory_factor=1.05,
        gpu_compute_factor=1.1,
    ),
    "performance": Headroom(
        rank=99,
        cpu_factor=1.3,
        request_factor=1.2,
        limit_factor=1.5,
        oom_factor=1.6,
        gpu_memory_factor=1.2,
        gpu_compute_factor=1.5,
    ),
    "kruize": Kruize(rank=60),
    "kruize-performance": Kruize(rank=98),
}
