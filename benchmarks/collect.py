"""How `collect` compares with the client library's way and with a bare download, on a synthetic fleet.

With --scale, how it grows with ten times the hours and ten times the series.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import fleet
from benchmarks.report import machine, verdict
from gpulake.base.times import HOUR
from tests.support import servers
from tests.support.series import T0

GPUS, HOURS, ROUNDS = 256, 6, 9
SLOW_ROUNDS = 3


@contextmanager
def loaded(gpus: int, hours: int) -> Iterator[str]:
    print(f"Loading {gpus} synthetic GPUs × {len(fleet.METRICS)} metrics × {hours} h", flush=True)
    # The samples stay in the head block, so that no compaction runs beside a measurement.
    flags = ["--storage.tsdb.min-block-duration=100h", "--storage.tsdb.max-block-duration=100h"]
    with tempfile.TemporaryDirectory() as folder, servers.prometheus(Path(folder), *flags) as url:
        fleet.load(url, gpus, T0, hours)
        yield url


def measure(contender: str, url: str, gpus: int, hours: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [contender, " ".join(fleet.METRICS), url, str(T0), str(T0 + hours * HOUR), folder]
        output = subprocess.check_output([sys.executable, "-m", "benchmarks.contenders", *arguments], text=True)
        costs = json.loads(output.splitlines()[-1])
        samples = gpus * hours * fleet.SAMPLES_AN_HOUR
        files = list(Path(folder).rglob("*.parquet"))
        raw = [path for path in files if contender != "gpulake" or "fleet_samples" in path.parts]
        if raw and (rows := sum(pq.read_metadata(path).num_rows for path in raw)) != samples:
            sys.exit(f"{contender} stored {rows:,} samples of {samples:,}")
        return costs | {
            key: sum(path.stat().st_size for path in paths) / samples for key, paths in (("raw", raw), ("all", files))
        }


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(costs[key] for costs in rounds) for key in rounds[0]}


def show(name: str, costs: dict[str, float]) -> None:
    size = f"{costs['raw']:5.2f} bytes a sample" if costs["raw"] else ""
    print(
        f"  {name:12} {costs['seconds']:6.2f} s  start-up {costs['start_up']:.2f} s  "
        f"peak {costs['peak'] / 1e6:4.0f} MB  {size}"
    )


def compare() -> list[bool]:
    rounds = {"download": [], "gpulake": [], "library": []}
    with loaded(GPUS, HOURS) as url:
        for index in range(ROUNDS):  # in turns, so that a noisy moment falls on all alike
            for name, found in rounds.items():
                if name != "library" or index < SLOW_ROUNDS:
                    found.append(measure(name, url, GPUS, HOURS))
    download, ours, library = map(medians, rounds.values())
    for name, costs in zip(rounds, (download, ours, library), strict=True):
        show(name, costs)
    print(f"  With usage and harvests, gpulake stores {ours['all']:.2f} bytes a sample.")
    return [
        verdict("times as fast as the client library", library["seconds"] / ours["seconds"], at_least=8),
        verdict("times the bare download", ours["seconds"] / download["seconds"], at_most=3),
        verdict("bytes a sample", ours["raw"], at_most=3.2),
        verdict("MB of peak memory", ours["peak"] / 1e6, at_most=500),
    ]


def scale() -> list[bool]:
    sizes = {"base": (GPUS, HOURS), "hours": (GPUS, 10 * HOURS), "series": (10 * GPUS, HOURS)}
    rounds = {name: [] for name in sizes}
    with ExitStack() as stack:
        urls = {name: stack.enter_context(loaded(*size)) for name, size in sizes.items()}
        for name in ["base", "hours", "base", "series"] * SLOW_ROUNDS:  # in turns
            rounds[name].append(measure("gpulake", urls[name], *sizes[name]))
    found = {name: medians(costs) for name, costs in rounds.items()}
    for name, costs in found.items():
        show(name, costs)
    return [
        verdict(f"times the {cost} for ten times the {name}", found[name][key] / found["base"][key], at_most=limit)
        for name in ("hours", "series")
        for cost, key, limit in (("time", "seconds", 11), ("memory", "peak", 1.5))
    ]


if __name__ == "__main__":
    print(machine())
    sys.exit(not all(scale() if "--scale" in sys.argv else compare()))
