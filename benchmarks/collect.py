"""How `collect` compares with the client library's way and with a bare download, on two synthetic fleets.

With --scale, how it grows with ten times the hours and ten times the series.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import pyarrow.parquet as pq
import requests

from benchmarks import cadvisor_fleet, fleet
from benchmarks.report import machine, verdict
from gpulake.base.times import HOUR
from tests.support import servers
from tests.support.series import T0

GPUS, HOURS = 256, 6
CONTAINERS = 8000
ROUNDS, SLOW_ROUNDS = 9, 3


@dataclass(frozen=True)
class Loaded:
    url: str
    folder: Path
    metrics: list[str]
    hours: int
    samples: int


@contextmanager
def loaded(kind: ModuleType, size: int, hours: int) -> Iterator[Loaded]:
    print(f"Loading {size * len(kind.METRICS):,} synthetic series of {kind.__name__} for {hours} h", flush=True)
    # The samples stay in the head block, so that no compaction runs beside a measurement.
    flags = ["--storage.tsdb.min-block-duration=100h", "--storage.tsdb.max-block-duration=100h"]
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.prometheus(Path(folder), *flags, "--web.enable-admin-api") as url,
    ):
        samples = kind.load(url, size, T0, hours)
        yield Loaded(url, Path(folder), kind.METRICS, hours, samples)


def block_bytes_a_sample(server: Loaded) -> float:
    """A snapshot writes what the server holds as a block, with its index."""
    requests.post(f"{server.url}/api/v1/admin/tsdb/snapshot", timeout=600).raise_for_status()
    (meta,) = server.folder.glob("data/snapshots/*/*/meta.json")
    size = sum(path.stat().st_size for path in meta.parent.rglob("*") if path.is_file())
    return size / json.loads(meta.read_text())["stats"]["numSamples"]


def measure(contender: str, server: Loaded) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [contender, " ".join(server.metrics), server.url, str(T0), str(T0 + server.hours * HOUR), folder]
        output = subprocess.check_output([sys.executable, "-m", "benchmarks.contenders", *arguments], text=True)
        costs = json.loads(output.splitlines()[-1])
        files = list(Path(folder).rglob("*.parquet"))
        raw = [path for path in files if contender != "gpulake" or "fleet_samples" in path.parts]
        if raw and (rows := sum(pq.read_metadata(path).num_rows for path in raw)) != server.samples:
            sys.exit(f"{contender} stored {rows:,} samples of {server.samples:,}")
        for key, paths in (("raw", raw), ("all", files)):
            costs[key] = sum(path.stat().st_size for path in paths) / server.samples
        return costs


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(costs[key] for costs in rounds) for key in rounds[0]}


def show(name: str, costs: dict[str, float]) -> None:
    size = f"{costs['raw']:5.2f} bytes a sample" if costs["raw"] else ""
    print(
        f"  {name:12} {costs['seconds']:6.2f} s  start-up {costs['start_up']:.2f} s  "
        f"peak {costs['peak'] / 1e6:4.0f} MB  {size}"
    )


def race(server: Loaded, round_counts: dict[str, int]) -> list[dict[str, float]]:
    rounds = {name: [] for name in round_counts}
    for index in range(max(round_counts.values())):  # in turns, so that a noisy moment falls on all alike
        for name, found in rounds.items():
            if index < round_counts[name]:
                found.append(measure(name, server))
    costs = {name: medians(found) for name, found in rounds.items()}
    for name, found in costs.items():
        show(name, found)
    stored = costs["gpulake"]["all"]
    print(f"  With usage and harvests, gpulake stores {stored:.2f} bytes for each of {server.samples:,} samples.")
    print(f"  Prometheus's own block takes {block_bytes_a_sample(server):.2f} bytes a sample.")
    return list(costs.values())


def compare_on_containers() -> list[bool]:
    with loaded(cadvisor_fleet, CONTAINERS, 1) as server:
        download, ours = race(server, {"download": SLOW_ROUNDS, "gpulake": SLOW_ROUNDS})
    return [verdict("times the bare download", ours["seconds"] / download["seconds"], at_most=3)]


def compare_on_gpus() -> list[bool]:
    with loaded(fleet, GPUS, HOURS) as server:
        download, ours, library = race(server, {"download": ROUNDS, "gpulake": ROUNDS, "library": SLOW_ROUNDS})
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
        fleets = {name: stack.enter_context(loaded(fleet, *size)) for name, size in sizes.items()}
        for name in ["base", "hours", "base", "series"] * SLOW_ROUNDS:  # in turns
            rounds[name].append(measure("gpulake", fleets[name]))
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
    sys.exit(not all(scale() if "--scale" in sys.argv else compare_on_gpus() + compare_on_containers()))
