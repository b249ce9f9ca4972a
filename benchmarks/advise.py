"""`gpulake recommend --land` on 5,000 containers and 15 days of synthetic `usage`, written straight into a lake."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.report import machine, verdict
from gpulake import Lake
from gpulake.base.text import GIB, compact_json
from gpulake.base.times import HOUR, now
from gpulake.schemas.records.commits import HarvestRow, StoredObject
from gpulake.schemas.records.harvest import USAGE_INTERVAL, Harvest
from gpulake.schemas.tables import HARVESTS, USAGE
from gpulake.schemas.tables.columns import TIME
from gpulake.tasks.lake.keys import key_of
from gpulake.tasks.lake.parquet import file_sha256, write_table
from gpulake.tasks.lake.store import open_store

CONTAINERS, WITH_GPUS, HOURS, SLOTS = 5000, 250, 15 * 24, HOUR // USAGE_INTERVAL
_CPU = ("cpu_used_cores", "cpu_throttled_cores", "cpu_period_count_per_second", "cpu_throttled_period_count_per_second")
_GPU = {"modelName": "NVIDIA H100 80GB HBM3"}

# Each profile's series for a container: the signal, its further labels, its level, and whether it varies.
SERIES = {
    "cadvisor": [
        *((signal, {}, 0.5, True) for signal in _CPU),
        *((signal, {}, GIB, True) for signal in ("memory_rss_bytes", "memory_used_bytes")),
        ("memory_oom_count_per_second", {}, 0, False),
    ],
    "kube-state": [
        *(
            (f"resource_{side}", {"resource": name}, size, False)
            for side in ("limit", "request")
            for name, size in (("cpu", 2), ("memory", 4 * GIB))
        ),
        *(
            ("pod_phase", {"phase": phase}, phase == "Running", False)
            for phase in ("Failed", "Pending", "Running", "Succeeded", "Unknown")
        ),
        ("pod_owner_info", {"owner_kind": "StatefulSet"}, 1, False),
        *((signal, {}, 1, False) for signal in ("container_info", "pod_info")),
        ("container_restart_count_per_second", {}, 0, False),
    ],
    "dcgm": [
        *((f"gpu_memory_{part}_bytes", _GPU, 20 * GIB, True) for part in ("free", "used")),
        *((f"gpu_{part}_ratio", _GPU, 0.1, True) for part in ("busy", "dram_active", "engine_active", "sm_active")),
    ],
}


def text_columns(profile: str, count: int) -> dict[str, pa.Array]:
    rows = []
    for signal, more, _, _ in sorted(SERIES[profile], key=lambda one: one[0]):
        for index in range(count):
            entity = {
                "node": f"node-{index // 20}",
                "namespace": f"team-{index % 50}",
                "pod": f"service-{index}-0",
                "container": "main",
            }
            labels = compact_json(entity | more | ({"owner_name": f"service-{index}"} if "owner_kind" in more else {}))
            gpu = {"gpu_uuid": f"GPU-{index}" if profile == "dcgm" else None}
            rows.append(entity | gpu | {"signal": signal, "kind": "gauge", "labels": labels})
    names = [column.name for column in USAGE.columns if column.type == pa.string()]
    each = np.repeat(np.arange(len(rows)), SLOTS)
    return {
        name: pa.array([row.get(name) for row in rows], pa.string()).dictionary_encode().take(each) for name in names
    }


def write_lake(
    folder: Path,
    end: int,
    containers: int = CONTAINERS,
    with_gpus: int = WITH_GPUS,
    hours: int = HOURS,
    profiles: Iterable[str] = SERIES,
) -> int:
    chance, total = np.random.default_rng(1), 0
    open_store(str(folder)).prepare()
    for profile in profiles:
        series = SERIES[profile]
        count = with_gpus if profile == "dcgm" else containers
        texts, ordered = text_columns(profile, count), sorted(series, key=lambda one: one[0])
        level, varies = (np.repeat([float(one[index]) for one in ordered], count * SLOTS) for index in (2, 3))
        for start in range(end - hours * HOUR, end, HOUR):
            noise = varies * chance.random(len(level), np.float32)
            write_hour(folder, profile, start, texts, level, noise)
            total += len(level)
    return total


def write_hour(
    folder: Path, profile: str, start: int, texts: dict[str, pa.Array], level: np.ndarray, noise: np.ndarray
) -> None:
    figures = {
        "min_value": level,
        "mean_value": level * (1 + 0.1 * noise),
        "max_value": level * (1 + 0.3 * noise),
    }
    ts = pa.array(np.tile(start + np.arange(SLOTS) * USAGE_INTERVAL, len(level) // SLOTS), TIME)
    usage = pa.table(texts | figures | {"ts": ts, "seconds": np.full(len(level), 300.0)})
    unit = Harvest(cluster="synthetic", profile=profile, start=start, profile_digest="", margin=0).unit
    paths = {table: folder / key_of(table, unit) for table in (USAGE, HARVESTS)}
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    write_table(paths[USAGE], USAGE.checked(usage.select(USAGE.schema.names)), {})
    stored = StoredObject(paths[USAGE].stat().st_size, file_sha256(paths[USAGE]), len(level))
    commit = HarvestRow(
        slot_start=start,
        slot_end=start + HOUR,
        status="ok",
        row_count=len(level),
        flagged=0,
        profile_digest="",
        queries=[],
        objects={key_of(USAGE, unit): stored},
    )
    write_table(paths[HARVESTS], HARVESTS.from_records([commit]), {})


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch, "lake")  # A folder that is named is kept.
        if not folder.exists():
            print(f"Wrote {write_lake(folder, now() // HOUR * HOUR):,} rows of usage.")
        began = time.monotonic()
        command = [sys.executable, "-m", "gpulake", "recommend", "--land", "--lake", folder]
        _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.monotonic() - began
        advised = Lake(folder).sql("SELECT count(*) FROM latest_recommendations WHERE status = 'ok' AND term = '15d'")
        assert (status, advised[0][0].as_py()) == (0, 2 * CONTAINERS + WITH_GPUS)
    print(f"On {machine()}, the first night's advice took {seconds:.0f} s.")
    sys.exit(not verdict("GB at the peak", used.ru_maxrss * 1024 / 1e9, at_most=2))


if __name__ == "__main__":
    main()
