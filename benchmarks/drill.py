"""Seeded random SIGKILLs of runs, collections, refreshes, flushes and upkeep, on real MinIO and Prometheus.

Afterwards `verify` must find nothing, every hour must hold exactly what Prometheus has, and every benchmark that
started must be in the lake once.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import s3fs

from gpulake import Lake
from gpulake.base.times import HOUR
from gpulake.demo import remote_write
from tests.support import servers
from tests.support.series import hours_ago, iso

KILLS, HOURS, SERIES = 200, 120, 20
_SCRIPT = """echo "$1" >> started; echo '{"score": 7}' > "$0/r.json\""""


def gpulake(*words: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "gpulake", *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finished(*words: str) -> str:
    said = (process := gpulake(*words)).communicate()[0]
    assert process.returncode == 0, said
    return said


def drill(start: int) -> Counter[str]:
    """Each kill falls at a random moment of the time that its command usually takes, once Python has started."""
    chance, kills = random.Random(1), Counter[str]()

    def window() -> list[str]:
        first = start + chance.randrange(HOURS - 8) * HOUR
        return ["--start", iso(first), "--end", iso(first + 8 * HOUR)]

    commands = {
        "run": lambda: ["run"],
        "collect": lambda: ["collect", *window()],
        "refresh": lambda: ["collect", "--refresh", *window()],
        "flush": lambda: ["flush"],
        "maintain": lambda: ["maintain"],
    }
    usual = {}
    for name, words in commands.items():
        began = time.monotonic()
        finished(*words())
        usual[name] = time.monotonic() - began
    while kills.total() < KILLS:
        (name,) = chance.choices(list(commands), [5, 2, 2, 1, 1])
        process = gpulake(*commands[name]())
        try:
            said = process.communicate(timeout=chance.uniform(0.75 * usual["flush"], 1.05 * usual[name]))[0]
            assert process.returncode == 0, said
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            kills[name] += 1
    return kills


def main() -> None:
    start = hours_ago(HOURS + 2)
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.minio(folder := Path(scratch)) as s3,
        servers.prometheus(folder / "p") as url,
    ):
        os.chdir(folder)
        os.environ |= servers.S3_ENVIRONMENT | {
            "AWS_ENDPOINT_URL": s3,
            "PREFECT_API_URL": "",
            "GPULAKE_LOCK": str(folder / "lock"),
        }
        (files := s3fs.S3FileSystem(endpoint_url=s3, use_listings_cache=False)).mkdir("drill")
        ts = np.arange(start, start + HOURS * HOUR, 15_000)
        remote_write.write(url, [({"__name__": "x", "n": str(index)}, ts, ts % 7) for index in range(SERIES)])
        benchmark = {"command": ["sh", "-c", _SCRIPT, "{{ output_dir }}", "{{ run_id }}"], "repeats": 3}
        benchmark["results"] = {"reader": "json", "metrics": {"score": "score"}}
        config = {
            "lake": "s3://drill/lake",
            "spool": "spool",
            "prometheus": {"url": url},
            "benchmarks": {"b": benchmark},
        }
        config |= {"profiles": {"mine": {"queries": {"x": "x"}}}, "collect": {"profiles": ["mine"]}}
        Path("gpulake.yaml").write_text(json.dumps(config))

        print(f"Killed: {dict(drill(start))}")
        finished("flush")
        finished("collect", "--start", iso(start), "--end", iso(start + HOURS * HOUR))
        print(said := finished("verify"), end="")
        runs = (
            Lake()
            .sql(
                "SELECT run_id, status, value FROM runs LEFT JOIN (FROM results WHERE metric = 'score') USING (run_id)"
            )
            .to_pylist()
        )
        samples = (
            Lake()
            .sql("SELECT count(*) AS rows, count(DISTINCT (series_id, ts)) AS keys FROM fleet_samples")
            .to_pylist()[0]
        )
        print(f"Runs: {dict(Counter(run['status'] for run in runs))}")
        landed = Counter(run["run_id"] for run in runs)
        checks = {
            "verify finds nothing": said.endswith("all is well.\n"),
            "every benchmark that started landed once": all(
                landed[one] == 1 for one in Path("started").read_text().split()
            ),
            "every run that succeeded has its result": all(
                run["value"] == 7 for run in runs if run["status"] == "succeeded"
            ),
            "a glob meets each run once": len(files.glob("drill/lake/samples/**/*.parquet")) == len(runs),
            "the fleet's samples are Prometheus's": samples["rows"] == samples["keys"] == SERIES * len(ts),
        }
    for what, holds in checks.items():
        print("met   " if holds else "MISSED", what)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
