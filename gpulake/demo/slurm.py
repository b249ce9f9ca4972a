"""A day of a made-up Slurm cluster, for `gpulake demo --fleet`. Its users are numbers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpulake.base.times import DAY, HOUR, MINUTE, Window
from gpulake.demo.remote_write import PastSeries
from gpulake.demo.training import A100, H100, Job, free_series, job_series

CLUSTER = "synthetic-slurm"
LENGTH = DAY

_NODES = {**{f"synthetic-h{number}": H100 for number in (1, 2, 3, 4)}, "synthetic-a1": A100}
_GPUS_A_NODE = 4


def jobs_of(day: Window) -> list[Job]:
    def job(number: int, name: str, conduct: str, nodes: str, start: float, end: float, onset: float = 0) -> Job:
        """Times are hours into the day."""
        gpus = [(f"synthetic-{node}", index) for node in nodes.split() for index in range(_GPUS_A_NODE)]
        began, ended, changed = (day.start + round(hours * HOUR) for hours in (start, end, onset))
        return Job(number, name, conduct, gpus, Window(began, ended), changed, wait=number % 7 * 10 * MINUTE)

    evaluations = [job(1010 + n, "evaluate", "one GPU at work", "a1", 4 * n + 1, 4 * n + 3) for n in range(4)]
    sweep = job(1030, "sweep", "training", "h3 h4", 30, 36)
    return [
        job(1001, "pretrain", "hung", "h1 h2", 0, 30, onset=18),
        replace(job(1002, "finetune", "a node with a low power limit", "h3 h4", 1, 11), user="user2"),
        replace(job(1003, "segment", "a slow loader", "h3", 12, 22), user="user3", account="vision"),
        replace(job(1004, "distill", "stuck counters", "h4", 12, 20), user="user3", account="vision"),
        *(replace(own, card=A100, user="user4", account="vision", partition="a100") for own in evaluations),
        replace(
            job(1020, "simulate", "FP64 code", "a1", 17, 23),
            card=A100,
            user="user5",
            account="physics",
            partition="a100",
        ),
        replace(sweep, user="user2", wait=8 * HOUR),
    ]


def slurm_series(day: Window) -> Iterator[PastSeries]:
    ts = np.arange(day.start - 5 * MINUTE, day.end + 5 * MINUTE, MINUTE) + 7000
    jobs = jobs_of(day)
    for job in jobs:
        yield from job_series(job, ts)
    for node, card in _NODES.items():
        for index in range(_GPUS_A_NODE):
            yield from free_series((node, index), card, jobs, ts)
