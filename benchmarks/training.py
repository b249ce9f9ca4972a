"""Hangs and stragglers that are found, and sound jobs that are accused, in a synthetic fleet behind a real Prometheus.

The faults and their look-alikes are those of gpulake/demo/training.py. No real job set their levels.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.report import verdict
from gpulake.base.times import HOUR, MINUTE, SECOND, Window, now
from gpulake.demo.training import A100, CONDUCTS, H100, HUNG, SOUND, STRAGGLING, Card, Job, job_series, uuid_of
from tests.support.fleet import collect
from tests.support.series import iso

CARDS = [
    H100,
    A100,
    Card("NVIDIA A100 80GB PCIe", 300, 70, 1410, 81000),
    Card("NVIDIA L40S", 350, 85, 2520, 46000),
    Card("NVIDIA L4", 72, 28, 2040, 23000),
    Card("NVIDIA B200", 1000, 220, 1965, 183000),
]
SHAPES = [(4, 1), (2, 2), (2, 4), (4, 2)]
"""Nodes, and GPUs on each."""
NOISES = [0.5, 1, 2]
EXPORTERS = {"all counters": (), "no profiling": ("PROF",), "power alone": ("PROF", "MEM_COPY")}
JOBS_A_CONDUCT, HOURS = 54, 2


def plant(start: int, jobs_a_conduct: int, seed: int) -> list[tuple[Job, float, str]]:
    """Each conduct meets each card, noise and exporter."""
    chance, planted = np.random.default_rng(seed), []
    for conduct in CONDUCTS:
        for turn in range(jobs_a_conduct):
            number, (nodes, each) = 1000 * seed + len(planted), SHAPES[chance.integers(len(SHAPES))]
            gpus = [(f"synthetic-{number}-{node}", index) for node in range(nodes) for index in range(each)]
            onset = start + int(chance.integers(20 * MINUTE, 70 * MINUTE))
            job = Job(number, "job", conduct, gpus, Window(start, start + HOURS * HOUR), onset, CARDS[turn // 3 % 6])
            planted.append((job, NOISES[turn // 18 % 3], list(EXPORTERS)[turn % 3]))
    return planted


def judge(folder: Path, jobs_a_conduct: int, seed: int) -> list[tuple[Job, bool, bool]]:
    """Each job, with whether its fault was found, and whether anything that is sound in it was accused."""
    start = (now() // HOUR - HOURS - 1) * HOUR
    ts = np.arange(start, start + HOURS * HOUR, 30 * SECOND)
    planted = plant(start, jobs_a_conduct, seed)
    series = (
        one
        for job, noise, exporter in planted
        for one in job_series(job, ts, noise)
        if not any(part in one[0]["__name__"] for part in EXPORTERS[exporter])
    )
    user = collect(folder, series, start, start + HOURS * HOUR, ["dcgm"])
    ask = ["--config", folder / "gpulake.yaml", "--since", iso(start), "--format", "json"]
    stalled = {row["job"] for row in user("waste", "--by", "job", *ask).json() if row["stalled_gpu_hours"]}
    slow = {row["gpu_uuid"] for row in user("health", *ask).json() if row["finding"] in ("lagging_clocks", "straggler")}

    judged = []
    for job, _, _ in planted:
        culprits = {uuid_of(gpu) for gpu in job.gpus if job.conduct in STRAGGLING and job.is_odd(gpu)}
        named, is_stalled = slow.intersection(map(uuid_of, job.gpus)), str(job.number) in stalled
        is_found = is_stalled if job.conduct in HUNG else bool(culprits) and culprits <= named
        judged.append((job, is_found, bool(named - culprits) or (is_stalled and job.conduct not in HUNG)))
    return judged


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        judged = judge(Path(scratch), JOBS_A_CONDUCT, seed=int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    found = Counter(job.conduct for job, is_found, _ in judged if is_found)
    accused = Counter(job.conduct for job, _, is_accused in judged if is_accused)
    print(f"Of {JOBS_A_CONDUCT} SYNTHETIC jobs each:")
    for conduct in CONDUCTS:
        print(f"  {conduct:30} {'' if conduct in SOUND else f'{found[conduct]} found':10} {accused[conduct]} accused")
    met = [
        verdict("% of hangs found", 100 * sum(map(found.__getitem__, HUNG)) / len(HUNG) / JOBS_A_CONDUCT, at_least=95),
        verdict(
            "% of stragglers found",
            100 * sum(map(found.__getitem__, STRAGGLING)) / len(STRAGGLING) / JOBS_A_CONDUCT,
            at_least=95,
        ),
        verdict(
            "% of sound jobs accused",
            100 * sum(map(accused.__getitem__, SOUND)) / len(SOUND) / JOBS_A_CONDUCT,
            at_most=1,
        ),
        verdict("% of all jobs accused of a fault that they lack", 100 * accused.total() / len(judged), at_most=1),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
