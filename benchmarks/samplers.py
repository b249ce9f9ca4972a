"""What the live samplers cost during a real run, with stand-in GPUs whose calls cost what a real H100's did."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.report import machine, verdict
from gpulake import Lake
from gpulake.base.text import counted
from tests.support.servers import build_standin_driver
from tests.support.user import COMMAND, until

CPU_SECONDS = 60
QUICK_INTERVAL, QUICK_TICKS = 0.01, 500


@contextmanager
def running(interval: float, gpu_count: int) -> Iterator[tuple[list[psutil.Process], list[psutil.Process]]]:
    """Yields the sampling processes, and gpulake with its warden, once a job that only waits has started."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.mkfifo(folder / "done")
        benchmark = {
            "command": ["sh", "-c", "touch started; read line < done"],
            "interval": interval,
            "require": ["nvml"],
        }
        (folder / "gpulake.yaml").write_text(json.dumps({"spool": "spool", "benchmarks": {"idle": benchmark}}))
        driver = {"LD_LIBRARY_PATH": str(build_standin_driver(folder)), "STANDIN_GPUS": ",".join(["h100"] * gpu_count)}
        env = os.environ | driver | {"PREFECT_API_URL": ""}
        with subprocess.Popen([*COMMAND, "run"], cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
            until((folder / "started").exists)
            main = psutil.Process(process.pid)
            samplers = [child for child in main.children() if "sample.child" in " ".join(child.cmdline())]
            yield samplers, [main, *set(main.children()) - set(samplers)]
            (folder / "done").write_text("\n")
        count = Lake(folder / "lake").sql("SELECT count(*) FROM samples")[0][0]
        print(f"  The run at {interval} s landed {count} samples.")


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def cost_at_one_second(gpu_count: int, at_most: float) -> bool:
    with running(1, gpu_count) as groups:
        before = list(map(cpu_seconds, groups))
        time.sleep(CPU_SECONDS)
        samplers, rest = (
            100 * (cpu_seconds(group) - was) / CPU_SECONDS for group, was in zip(groups, before, strict=True)
        )
    print(f"  gpulake itself and its warden took {rest:.2f}% of a core.")
    return verdict(f"% of a core for the samplers, with {counted(gpu_count, 'GPU')}", samplers, at_most=at_most)


def main() -> list[bool]:
    print(machine())
    met = [cost_at_one_second(1, at_most=1), cost_at_one_second(8, at_most=2)]
    with running(QUICK_INTERVAL, 8) as (processes, _):
        memory = []
        for ticks in (QUICK_TICKS, 9 * QUICK_TICKS):
            time.sleep(ticks * QUICK_INTERVAL)
            memory.append(sum(process.memory_info().rss for process in processes))
    print(f"  Held: {memory[0] / 1e6:.1f} MB after {QUICK_TICKS} ticks and {memory[1] / 1e6:.1f} MB after 10×.")
    return [*met, verdict("times the memory after ten times the ticks", memory[1] / memory[0], at_most=1.02)]


if __name__ == "__main__":
    sys.exit(not all(main()))
