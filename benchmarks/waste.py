"""`gpulake waste` on 30 days in MinIO, behind 30 ms of latency, once `gpu_hours` has landed.

It answers for 1,000 synthetic GPUs in pods, and then by user for 4,000 with 200,000 Slurm jobs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import s3fs

from benchmarks import advise
from benchmarks.latency import Link, delayed
from benchmarks.report import machine, verdict
from benchmarks.s3 import LATENCY_SECONDS, gpulake
from gpulake.base.text import GIB, compact_json
from gpulake.base.times import DAY, HOUR, now, to_datetime
from gpulake.demo.training import H100
from gpulake.flows.steps.slurm_jobs import store_jobs
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.job import SlurmJob
from gpulake.schemas.tables import USAGE
from gpulake.tasks.lake.store import open_store
from tests.support import servers

DAYS, IN_PODS, UNDER_SLURM = 30, 1000, 4000
GPUS_A_JOB, HOURS_A_JOB, USERS = 4, 3.6, 500
SIGNALS = {
    "gpu_busy_ratio": 0.7,
    "gpu_memory_used_bytes": 40 * GIB,
    "gpu_power_watts": 400,
    "gpu_sm_clock_hertz": 1.5e9,
    "gpu_tensor_active_ratio": 0.3,
}


# A child's peak starts from its parent's, so the parent must be small.
WITH_ITS_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "gpulake", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"""


def write_pods(folder: Path, end: int) -> None:
    advise.write_lake(folder, end, IN_PODS, IN_PODS, (DAYS + 1) * 24, ["dcgm", "kube-state"])


def write_slurm(folder: Path, end: int) -> None:
    open_store(str(folder)).prepare()
    chance, gpus, spans = np.random.default_rng(1), np.arange(UNDER_SLURM), {}
    of_row = np.tile(np.repeat(gpus, advise.SLOTS), len(SIGNALS))
    level = np.repeat(np.array(list(SIGNALS.values()), float), UNDER_SLURM * advise.SLOTS)

    def each(texts: list[str], places: np.ndarray = of_row) -> pa.Array:
        return pa.array(texts).dictionary_encode().take(places)

    texts = {column.name: pa.nulls(len(level), pa.string()) for column in USAGE.columns if column.type == pa.string()}
    texts |= {"node": each([f"node-{gpu // 8}" for gpu in gpus]), "gpu_uuid": each([f"GPU-{gpu:036}" for gpu in gpus])}
    texts |= {"signal": each(list(SIGNALS), np.arange(len(level)) // (UNDER_SLURM * advise.SLOTS))}
    texts |= {"kind": each(["gauge"], 0 * of_row)}
    for hour, start in enumerate(range(end - (DAYS + 1) * DAY, end, HOUR)):
        teams = gpus // GPUS_A_JOB
        numbers = ((hour + teams % 4) // HOURS_A_JOB * UNDER_SLURM + teams + 1).astype(int).tolist()
        for number in set(numbers):
            spans[number] = spans.get(number, (start,))[0], start + HOUR
        labels = [
            compact_json({"UUID": f"GPU-{gpu:036}", "hpc_job": str(number), "modelName": H100.model})
            for gpu, number in enumerate(numbers)
        ]
        advise.write_hour(
            folder, "dcgm", start, texts | {"labels": each(labels)}, level, chance.random(len(level)).round(1)
        )
    jobs = [
        SlurmJob(
            **dict.fromkeys(("job_id", "listed_id", "job_name"), str(number)),
            user=f"user{number % USERS}",
            account=f"account{number % 20}",
            partition="gpu",
            gpus=GPUS_A_JOB,
            submitted_at=began,
            started_at=began,
            ended_at=ended,
            known_until=ended,
        )
        for number, (began, ended) in spans.items()
    ]
    assert len(jobs) >= 200_000
    store_jobs(Config(lake=str(folder), cluster="synthetic"), jobs)


def answer(
    link: Link, store: str, name: str, write: Callable[[Path, int], None], by: str, gpus: int
) -> tuple[float, float]:
    """Its seconds from an empty cache, and its GB at the peak."""
    folder, lake = Path(name), f"s3://bench/{name}"
    if not folder.exists():  # A scratch folder that is named keeps its lakes.
        write(folder, now() // HOUR * HOUR)
    bucket = s3fs.S3FileSystem(endpoint_url=store)
    if not bucket.exists(lake):
        bucket.put(name, lake, recursive=True)
        gpulake(link, "maintain", "--lake", lake)
    since = to_datetime(int(folder.joinpath("gpulake.json").stat().st_mtime * 1000) // HOUR * HOUR - DAYS * DAY)
    ask = ["waste", "--by", by, "--lake", lake, "--since", since.isoformat(), "--format", "json"]
    landing = gpulake(link, *ask, "--land")
    shutil.rmtree("cache")

    began = time.monotonic()
    finished = subprocess.run([sys.executable, "-c", WITH_ITS_PEAK, *ask], capture_output=True, text=True, check=True)
    seconds, rows = time.monotonic() - began, json.loads(finished.stdout)
    gigabytes = int(finished.stderr.split()[-1]) * 1024 / 1e9
    assert round(sum(row["held_gpu_hours"] for row in rows if row[by])) == gpus * DAYS * 24
    print(f"  {gpus:,} GPUs by {by}: {landing.seconds:.0f} s to land, then {seconds:.1f} s and {gigabytes:.2f} GB")
    return seconds, gigabytes


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(sys.argv[1] if len(sys.argv) > 1 else temporary).absolute()
        with servers.minio(scratch) as store, delayed(store, LATENCY_SECONDS) as link:
            os.chdir(scratch)
            os.environ |= servers.S3_ENVIRONMENT | {"AWS_ENDPOINT_URL": link.url, "PREFECT_API_URL": ""}
            os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
            s3fs.S3FileSystem(endpoint_url=store).makedirs("bench", exist_ok=True)
            print(f"On {machine()}:")
            in_pods, _ = answer(link, store, "pods", write_pods, "workload", IN_PODS)
            seconds, gigabytes = answer(link, store, "slurm", write_slurm, "user", UNDER_SLURM)
    met = [
        verdict("seconds for the pods", in_pods, at_most=10),
        verdict("times as long for Slurm's four times as many GPUs", seconds / in_pods, at_most=2),
        verdict("GB at its peak", gigabytes, at_most=1),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
