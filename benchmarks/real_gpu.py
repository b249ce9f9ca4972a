"""gpulake's figures and advice beside the truth, on a real GPU of 80 GB or more that is otherwise idle.

The jobs need PyTorch. The lake stays in the folder that is named, or else is deleted.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.report import verdict
from gpulake import Lake
from gpulake.base.text import quantity

JOB = [sys.executable, str(Path(__file__).with_name("gpu_job.py"))]
GPULAKE = [sys.executable, "-m", "gpulake"]
JOB_SECONDS, WATCH_SECONDS = "8", 30
TRUTHS = {
    "gpu_memory_peak_bytes": "board_peak_bytes",
    "gpu_process_memory_peak_bytes": "own_peak_bytes",
    "gpu_pcie_rx_bytes": "pcie_bytes",
}


def gpulake(*words: str) -> str:
    return subprocess.run([*GPULAKE, *words], check=True, capture_output=True, text=True).stdout


def check(name: str, mode: str) -> list[bool]:
    print(gpulake("run", "--name", name, "--", *JOB, mode, JOB_SECONDS))
    truth = json.loads(gpulake("show", "latest", "--log").splitlines()[-1])
    rows = Lake("lake").sql("SELECT metric, value FROM results WHERE benchmark = ?", [name]).to_pylist()
    figures = {row["metric"]: row["value"] for row in rows}
    met = []
    for metric, key in TRUTHS.items():
        if key in truth:
            error = abs((figures.get(metric) or 0) / truth[key] - 1)
            met.append(verdict(f"% off in {metric}, of {quantity(truth[key], 'bytes')}", 100 * error, at_most=5))
    return met


def check_beside_a_neighbour() -> list[bool]:
    with subprocess.Popen([*JOB, "neighbour", "120"], stdout=subprocess.PIPE) as neighbour:
        assert neighbour.stdout and neighbour.stdout.readline()
        try:
            return check("beside", "bursty")
        finally:
            neighbour.terminate()


def check_the_samplers_cost() -> bool:
    command = [*GPULAKE, "run", "--name", "watched", "--", *JOB, "bursty", str(WATCH_SECONDS + 10)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        time.sleep(10)
        children = psutil.Process(process.pid).children()
        samplers = [child for child in children if "sample.child" in " ".join(child.cmdline())]
        before = [sum(sampler.cpu_times()[:2]) for sampler in samplers]
        time.sleep(WATCH_SECONDS)
        used = [sum(sampler.cpu_times()[:2]) - was for sampler, was in zip(samplers, before, strict=True)]
    print(f"  The samplers took {' and '.join(f'{seconds:.2f}' for seconds in used)} s of CPU time.")
    return verdict("% of a core for the samplers at 1 s", 100 * sum(used) / WATCH_SECONDS, at_most=1)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(sys.argv[1] if len(sys.argv) > 1 else scratch)
        os.environ["PREFECT_API_URL"] = ""
        met = [result for mode in ("matmul", "spike", "bursty", "pcie") for result in check(mode, mode)]
        met += [*check_beside_a_neighbour(), check_the_samplers_cost()]
        print(gpulake("sql", "SELECT DISTINCT model, driver FROM devices"))
        print(gpulake("recommend"))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
