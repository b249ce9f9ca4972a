"""Four commands against those of another checkout, in turns: python -m benchmarks.commands CHECKOUT [FOLDER]

The fleets are synthetic. Those in a folder that is named are kept.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.advise import write_lake
from benchmarks.report import machine, verdict
from gpulake.base.times import HOUR, format_time, now

OURS, THEIRS = Path(__file__).parent.parent, Path(sys.argv[1]).absolute()


def cost(checkout: Path, folder: Path, *words: str) -> tuple[float, float]:
    """Seconds of CPU, with the command's children, and by the clock."""
    began, environment = time.monotonic(), os.environ | {"PYTHONPATH": str(checkout)}
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "gpulake", *words], cwd=folder, env=environment, **quietly)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, words
    return used.ru_utime + used.ru_stime, time.monotonic() - began


def compared(what: str, ours: float, theirs: float, at_most: float) -> bool:
    return verdict(f"of the {what}: {ours:.2f} s against {theirs:.2f} s", ours / theirs, at_most=at_most)


def short_command(folder: Path, *words: str) -> bool:
    rounds = [[cost(checkout, folder, *words)[0] for checkout in (OURS, THEIRS)] for _ in range(9)]
    return compared(f"CPU of `{' '.join(words)}`", *map(median, zip(*rounds, strict=True)), at_most=0.5)


def next_nights_advice(folder: Path) -> bool:
    if not (folder / "lake").exists():
        write_lake(folder / "lake", now() // HOUR * HOUR)
    _, first = cost(OURS, folder, "recommend", "--land", "--as-of", format_time(now() - 24 * HOUR))
    print(f"The first night's advice took {first:.0f} s.")
    ours, theirs = (cost(checkout, folder, "recommend", "--land")[1] for checkout in (OURS, THEIRS))
    return compared("time of the next night's advice for 5,000 containers", ours, theirs, at_most=0.2)


def nights_report(folder: Path) -> bool:
    if not (folder / "lake").exists():
        write_lake(folder / "lake", now() // HOUR * HOUR, containers=300, with_gpus=300, hours=8 * 24)
    advise = "from gpulake.flows.advise import advise; advise()"
    seconds = []
    for checkout in (OURS, THEIRS):
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        subprocess.run([sys.executable, "-c", advise], cwd=folder, env=environment, check=True, capture_output=True)
        seconds.append(cost(checkout, folder, "report")[1])
    return compared("time of the report of 300 workloads with GPUs, after `advise`", *seconds, at_most=0.2)


def main() -> None:
    print(f"On {machine()}:")
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(sys.argv[2] if len(sys.argv) > 2 else scratch)
        for name in ("small", "large"):
            (kept / name).mkdir(exist_ok=True)
        for _ in range(3):
            cost(THEIRS, Path(scratch), "run", "--name", "rest", "--", "true")
        met = [
            short_command(Path(scratch), "runs"),
            short_command(Path(scratch), "run", "--name", "rest", "--", "true"),
        ]
        met += [nights_report(kept / "small"), next_nights_advice(kept / "large")]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
