"""Advice and a whole night on MinIO behind 30 ms of latency, beside the same synthetic lake in a folder."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import s3fs
import yaml

from benchmarks import advise, cadvisor_fleet, fleet
from benchmarks.latency import Link, delayed
from benchmarks.report import machine, verdict
from gpulake.base.times import HOUR, now
from tests.support import servers

CONTAINERS, WITH_GPUS = 500, 25
LATENCY_SECONDS = 0.03
NEW_HOURS = 6
ROUNDS = int(sys.argv[1]) if __name__ == "__main__" and len(sys.argv) > 1 else 3
IN_S3 = "s3://bench/lake"


@dataclass(frozen=True)
class Done:
    seconds: float
    out: str
    err: str
    requests: list[tuple[str, str]]

    @property
    def objects_read(self) -> set[str]:
        return {target for method, target in self.requests if method == "GET" and target.endswith(".parquet")}


def gpulake(link: Link, *words: str) -> Done:
    link.requests.clear()
    began = time.monotonic()
    finished = subprocess.run([sys.executable, "-m", "gpulake", *words], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return Done(time.monotonic() - began, finished.stdout, finished.stderr, list(link.requests))


def compare_advice(link: Link) -> list[bool]:
    recommend = ["recommend", "--term", "15d", "--format", "csv"]
    in_folder, cold, warm = [], [], []
    for _ in range(ROUNDS):  # in turns, so that a noisy moment falls on all alike
        shutil.rmtree("cache", ignore_errors=True)
        in_folder.append(gpulake(link, *recommend, "--lake", "lake"))
        cold.append(gpulake(link, *recommend))
        warm.append(gpulake(link, *recommend))
    assert len(cold[0].out.splitlines()) == len(in_folder[0].out.splitlines()) > 2 * CONTAINERS
    seconds = []
    for name, rounds in (("a folder", in_folder), ("S3, empty cache", cold), ("S3, second run", warm)):
        seconds.append(statistics.median(done.seconds for done in rounds))
        last = rounds[-1]
        print(f"  {name:16} {seconds[-1]:5.1f} s  {len(last.requests):5} requests  {len(last.objects_read):5} objects")
    return [
        verdict("times a folder's time", seconds[1] / seconds[0], at_most=2),
        verdict("requests an object", len(cold[-1].requests) / len(cold[-1].objects_read), at_most=1.5),
        verdict("objects read again", len(warm[-1].objects_read), at_most=0),
    ]


def run_a_night(link: Link) -> None:
    shutil.rmtree("cache")
    night = gpulake(link, "nightly")
    print(f"`gpulake nightly`, from an empty cache: {night.seconds:.1f} s, {len(night.requests):,} requests")
    for stage, seconds in re.findall(r"The stage (.+) took (\S+) s", night.err):
        print(f"  {stage:16} {seconds:>5} s")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.minio(Path(scratch)) as store,
        servers.prometheus(Path(scratch, "prometheus"), "--storage.tsdb.min-block-duration=100h") as prometheus,
        delayed(store, LATENCY_SECONDS) as link,
    ):
        os.chdir(scratch)
        os.environ |= servers.S3_ENVIRONMENT | {"AWS_ENDPOINT_URL": link.url, "PREFECT_API_URL": ""}
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        history_ends = now() // HOUR * HOUR - NEW_HOURS * HOUR
        rows = advise.write_lake(Path("lake"), history_ends, CONTAINERS, WITH_GPUS)
        bucket = s3fs.S3FileSystem(endpoint_url=store)
        bucket.mkdir("bench")
        bucket.put("lake", IN_S3, recursive=True)
        config = {
            "lake": IN_S3,
            "spool": "spool",
            "cluster": "synthetic",
            "prometheus": {"url": prometheus},
            "collect": {"profiles": ["cadvisor", "dcgm"], "horizon": f"{NEW_HOURS}h", "settle": "0s"},
            "benchmarks": {"idle": {"command": ["sleep", "5"]}},
        }
        Path("gpulake.yaml").write_text(yaml.safe_dump(config))
        for lake in ("lake", IN_S3):
            gpulake(link, "maintain", "--lake", lake)
        print(f"On {machine()}, with {rows:,} rows of usage in {bucket.du(IN_S3) / 1e6:.0f} MB:")
        met = compare_advice(link)

        cadvisor_fleet.load(prometheus, CONTAINERS, history_ends, NEW_HOURS)
        fleet.load(prometheus, WITH_GPUS, history_ends, NEW_HOURS)
        run_a_night(link)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
