"""Synthetic training jobs, sound and faulty, as dcgm-exporter and sacct would show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpulake.base.times import MINUTE, SECOND, Window
from gpulake.demo.remote_write import PastSeries
from gpulake.schemas.gpu.nvidia import JOB_LABEL
from gpulake.schemas.gpu.nvidia.dcgm_page import device_labels, field_name
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.telemetry.series import Floats, Integers
from gpulake.tasks.results.sacct import FIELDS


class Card(NamedTuple):
    model: str
    watts: float
    idle_watts: float
    """With a process on it."""
    megahertz: float
    memory_mib: float


H100 = Card("NVIDIA H100 80GB HBM3", 700, 120, 1980, 81000)
A100 = Card("NVIDIA A100-SXM4-80GB", 400, 85, 1410, 81000)


class Work(NamedTuple):
    """What a GPU does. `power` is a share of the way from idle to its rating, and `clock` a share of its highest."""

    busy: float
    tensor: float
    dram: float
    power: float
    clock: float = 1
    swing: float = 0.06
    """The standard deviation of its power, as a share of it."""


TRAINING = Work(0.99, 0.48, 0.35, 0.8, 0.95)
SPINNING = Work(1, 0, 0, 0.01, swing=0.008)
IDLE = Work(0, 0, 0, -0.05, 0.2, swing=0.005)
_AT_ITS_CAP = Work(1, 0.62, 0.4, 0.99, 0.8, swing=0.005)
_HELD_UP = Work(0.99, 0.27, 0.2, 0.48)


class Conduct(NamedTuple):
    """What a job's GPUs do from its onset on. Before that they train."""

    rest: Work
    first: Work | None = None
    """Its first GPU's, if that differs."""
    is_of_first_node: bool = False
    minutes: int | None = None
    """After which they train again."""


SOUND = {
    "training": Conduct(TRAINING),
    "at its power cap": Conduct(_AT_ITS_CAP),
    "memory-bound decoding": Conduct(Work(0.98, 0.004, 0.7, 0.35)),
    "FP64 code": Conduct(Work(1, 0, 0.005, 0.6, swing=0.01)),
    "a tiny model": Conduct(Work(0.96, 0.004, 0.03, 0.06, swing=0.08)),
    "a checkpoint": Conduct(SPINNING, first=Work(0.03, 0, 0.005, 0), minutes=15),
    "a slow loader": Conduct(Work(0.3, 0.12, 0.1, 0.22, swing=0.2)),
    "one GPU at work": Conduct(IDLE, first=TRAINING),
    "stuck counters": Conduct(TRAINING),
}
HUNG = {
    "hung": Conduct(SPINNING),
    "hung on a dead rank": Conduct(SPINNING, first=IDLE),
    "hung for 40 minutes": Conduct(SPINNING, minutes=40),
}
STRAGGLING = {
    "a slow GPU": Conduct(_HELD_UP, first=Work(1, 0.48, 0.2, 0.4, 0.58)),
    "a node with a low power limit": Conduct(_HELD_UP, Work(1, 0.48, 0.2, 0.31, 0.55, 0.005), is_of_first_node=True),
    "peers that wait": Conduct(Work(0.6, 0.29, 0.2, 0.5), first=Work(1, 0.48, 0.3, 0.8)),
    "peers that spin": Conduct(Work(1, 0.08, 0.06, 0.15), first=Work(1, 0.48, 0.06, 0.12, 0.17)),
}
CONDUCTS = SOUND | HUNG | STRAGGLING


@dataclass(frozen=True)
class Job:
    number: int
    name: str
    conduct: str
    gpus: Sequence[tuple[str, int]]
    """Each one's node and index."""
    ran: Window
    onset: int
    card: Card = H100
    user: str = "user1"
    account: str = "language"
    partition: str = "h100"
    state: str = "COMPLETED"
    wait: int = 0
    limit_minutes: int = 24 * 60

    def is_odd(self, gpu: tuple[str, int]) -> bool:
        conduct = CONDUCTS[self.conduct]
        return bool(conduct.first) and (gpu[0] == self.gpus[0][0] if conduct.is_of_first_node else gpu == self.gpus[0])


def uuid_of(gpu: tuple[str, int]) -> str:
    return f"GPU-{gpu[0]}-{gpu[1]}"


def job_series(job: Job, every_ts: Integers, noise: float = 1) -> Iterator[PastSeries]:
    ts, conduct = every_ts[(every_ts >= job.ran.start) & (every_ts < job.ran.end)], CONDUCTS[job.conduct]
    is_on = (ts >= job.onset) & (ts < (job.onset + conduct.minutes * MINUTE if conduct.minutes else job.ran.end))
    chance = np.random.default_rng(job.number)
    for gpu in job.gpus:
        work = conduct.first if conduct.first and job.is_odd(gpu) else conduct.rest
        levels = np.where(is_on[:, None], work, TRAINING).T
        for ending, values in _readings(job.card, levels, chance, noise).items():
            is_stuck = job.conduct == "stuck counters" and ending.startswith("PROF")
            yield _labels(ending, gpu, job.card) | {JOB_LABEL: str(job.number)}, ts, values * (not is_stuck)


def free_series(gpu: tuple[str, int], card: Card, jobs: Sequence[Job], ts: Integers) -> Iterator[PastSeries]:
    """The GPU's series while none of the jobs has it."""
    for job in (job for job in jobs if gpu in job.gpus):
        ts = ts[(ts < job.ran.start) | (ts >= job.ran.end)]
    readings = _readings(card, np.tile(IDLE, (len(ts), 1)).T, np.random.default_rng(0), noise=1)
    return ((_labels(ending, gpu, card), ts, values) for ending, values in readings.items())


def listing(jobs: Sequence[Job], at: int) -> str:
    """As sacct would print it at that time."""
    lines = ["|".join(FIELDS)]
    for job in jobs:
        has_begun, is_over = job.ran.start <= at, job.ran.end <= at
        unfinished = "RUNNING" if has_begun else "PENDING"
        resources = f"cpu={12 * len(job.gpus)},gres/gpu={len(job.gpus)},mem={120 * len(job.gpus)}G"
        fields = {
            **dict.fromkeys(("JobIDRaw", "JobID"), job.number),
            **dict.fromkeys(("Submit", "Eligible"), (job.ran.start - job.wait) // SECOND),
            "User": job.user,
            "Account": job.account,
            "Partition": job.partition,
            "JobName": job.name,
            "State": job.state if is_over else unfinished,
            "Start": job.ran.start // SECOND if has_begun else "Unknown",
            "End": job.ran.end // SECOND if is_over else "Unknown",
            "ElapsedRaw": max(min(job.ran.end, at) - job.ran.start, 0) // SECOND,
            "TimelimitRaw": job.limit_minutes,
            "NodeList": ",".join(sorted({node for node, _ in job.gpus})) if has_begun else "None assigned",
            "AllocTRES": resources * has_begun,
            "ReqTRES": resources,
        }
        lines.append("|".join(str(fields[name]) for name in FIELDS))
    return "\n".join(lines) + "\n"


def _labels(ending: str, gpu: tuple[str, int], card: Card) -> dict[str, str]:
    device = Device(gpu_uuid=uuid_of(gpu), gpu_index=gpu[1], model=card.model)
    return {"__name__": field_name(ending)} | device_labels(device, gpu[0])


def _readings(card: Card, levels: Floats, chance: np.random.Generator, noise: float) -> dict[str, Floats]:
    """Cards differ from each other, and samples from their level. What is at rest stays there."""
    busy, tensor, dram, power, clock, swing = levels

    def varied(values: Floats, of_card: Floats | float, of_sample: Floats | float) -> Floats:
        return values * (1 + noise * (of_card * chance.normal() + of_sample * chance.normal(size=len(values))))

    busy = np.clip(varied(busy, 0, 0.15 * (1 - busy)), 0, 1)
    tensor, dram = (np.clip(varied(values, 0.02, 0.08), 0, 1) for values in (tensor, dram))
    used = np.where(busy > 0, 0.85 * card.memory_mib, 0)
    return {
        "DEV_GPU_UTIL": np.rint(100 * busy),
        "DEV_MEM_COPY_UTIL": np.rint(100 * dram),
        "DEV_POWER_USAGE": varied(card.idle_watts + power * (card.watts - card.idle_watts), 0.02, swing),
        "DEV_SM_CLOCK": np.rint(np.minimum(varied(clock, 0.015 * (clock < 1), 0.01), 1) * card.megahertz),
        "DEV_FB_USED": used,
        "DEV_FB_FREE": card.memory_mib - used,
        "PROF_GR_ENGINE_ACTIVE": busy,
        "PROF_PIPE_TENSOR_ACTIVE": tensor,
        "PROF_DRAM_ACTIVE": dram,
    }
