"""Each benchmark configuration as a workload: a row for each of its runs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpulake.base.times import to_datetime
from gpulake.schemas.records.recommendation import TERMS, Subject
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.advise.sizing.fleet_gpus import GPU_SIGNALS
from gpulake.tasks.advise.sizing.history import COMPUTE_COLUMNS, GPU_COLUMNS, Cache, GpuUse, Observation, Rows, Workload
from gpulake.tasks.advise.sizing.vllm import describe_cache
from gpulake.tasks.lake.query import Snapshot

Row = dict[str, Any]

_SIGNALS = ["cpu_used_cores", "cpu_throttled_cores", "memory_used_bytes", "kv_cache_config_info", *GPU_SIGNALS.values()]
_TRUSTED = (None, "few_refreshes")  # A short run is all that a benchmark has.


@dataclass
class PastRun:
    row: Row
    results: list[Row] = field(default_factory=list)
    summaries: list[Row] = field(default_factory=list)
    devices: list[Row] = field(default_factory=list)

    @property
    def resources(self) -> Row:
        return dict(json.loads(self.row["resources"] or "{}"))

    def figure(self, metric: str) -> Row:
        ours = (one for one in self.results if (one["origin"], one["metric"]) == ("telemetry", metric))
        return next((one for one in ours if one["flag"] in _TRUSTED), {})

    def peak(self, prefix: str) -> float:
        """Start-up included."""
        usual, early = (
            self.figure(f"{prefix}{name}_bytes").get("value", np.nan) for name in ("_peak", "_startup_peak")
        )
        return float(max(usual, early))  # NaN unless the first is there

    def series(self, signal: str) -> list[Row]:
        return [one for one in self.summaries if one["signal"] == signal and one["flag"] in _TRUSTED]

    def containers(self) -> set[str | None]:
        """The target's containers, or None for a process tree."""
        if self.figure("memory_peak_bytes").get("scope") != "container":
            return {None}
        return {one["container"] for one in self.series("memory_used_bytes") if one["source"] == "prometheus"} - {
            None,
            "POD",
            OUTPUT_SIDECAR,
        }


def read_configurations(snapshot: Snapshot, as_of: int) -> dict[tuple[str, str], list[PastRun]]:
    """The runs of the longest term, oldest first, by benchmark and parameters."""
    start = as_of - max(TERMS.values())
    days = f"dt BETWEEN '{to_datetime(start).date()}'::DATE - 1 AND '{to_datetime(as_of).date()}'"
    query = (
        f"SELECT *, epoch_ms(ended_at) AS ended FROM runs WHERE {days} AND ended BETWEEN $1 + 1 AND $2 ORDER BY ended"
    )
    runs = {row["run_id"]: PastRun(row) for row in snapshot.sql(query, [start, as_of]).to_pylist()}
    for table, wanted in (("results", "true"), ("summaries", f"signal IN {tuple(_SIGNALS)}"), ("devices", "assigned")):
        for row in snapshot.sql(f"SELECT * FROM {table} WHERE {days} AND {wanted}").to_pylist():
            if run := runs.get(row["run_id"]):
                getattr(run, table).append(row)
    found = defaultdict(list)
    for run in runs.values():
        found[run.row["benchmark"], run.row["params"]].append(run)
    return found


def usual_runs(runs: Sequence[PastRun]) -> list[PastRun]:
    """Those that succeeded at their ordinary size, on the hardware that the benchmark has now."""
    good = [run for run in runs if run.row["status"] == "succeeded" and run.row["purpose"] != "proof"]
    return [run for run in good if run.row["hardware"] == good[-1].row["hardware"]]


def benchmark_workloads(runs: Sequence[PastRun], as_of: int, bytes_per_token: Mapping[str, int]) -> Iterator[Workload]:
    """One for a command or a server, and one for each container of a Job or a target."""
    if not (good := usual_runs(runs)):
        return
    newest, ordinary = good[-1], [run for run in runs if run.row["purpose"] != "proof"]
    containers = sorted(newest.containers(), key=str) or [None]
    main = newest.resources.get("container") if newest.resources.get("container") in containers else containers[0]
    kills = [
        Observation(run.resources.get("limits", {}).get("memory", np.nan), run.row["ended"])
        for run in ordinary
        if "(OOMKilled)" in (run.row["reason"] or "") and run.resources
    ]
    for container in containers:
        subject = Subject(
            newest.row["cluster"], None, None, None, container, newest.row["benchmark"], newest.row["params"]
        )
        rows = Rows(COMPUTE_COLUMNS, np.array([_compute(run, container) for run in good]).T)
        workload = Workload(subject, as_of, rows, names={run.row["ended"]: run.row["run_id"] for run in ordinary})
        workload.role = "main" if container == main else "other"
        if container == main:
            workload.gpu, workload.oom_kills = _gpu(good, bytes_per_token), kills
            sized = next((run.resources for run in reversed(ordinary) if run.resources), {})
            workload.requests, workload.limits = sized.get("requests", {}), sized.get("limits", {})
        yield workload


def _compute(run: PastRun, container: str | None) -> list[float]:
    def own(signal: str) -> list[Row]:
        if container:
            return [one for one in run.series(signal) if (one["source"], one["container"]) == ("prometheus", container)]
        trees = {json.loads(one["labels"]).get("tree"): one for one in run.series(signal) if one["source"] == "host"}
        is_ours = run.figure("cpu_seconds").get("scope") == "process"
        return [one for one in [trees.get("server") or trees.get("job")] if one and is_ours]

    # The kernel's total covers a command that ended between two samples.
    seconds = [run.figure(name).get("value") or np.nan for name in ("cpu_seconds", "duration_seconds")]
    mean = np.nan if container else seconds[0] / seconds[1]
    values = {"end": run.row["ended"], "memory_max": run.peak("memory")}
    for name, signal, floor in (("cpu", "cpu_used_cores", mean), ("throttle", "cpu_throttled_cores", np.nan)):
        for column, stat in (("busiest", "p95"), ("max", "max_value"), ("mean", "mean_value")):
            values[f"{name}_{column}"] = np.fmax(_most(own(signal), stat), floor)
    if container:
        is_alone = (
            len({(one["pod"], one["container"]) for one in own("memory_used_bytes")}) == len(run.containers()) == 1
        )
        values["memory_max"] = np.fmax(_most(own("memory_used_bytes")), values["memory_max"] if is_alone else np.nan)
    values["memory_spread"] = values["memory_max"]  # A run starts from nothing.
    return [values.get(name, np.nan) for name in COMPUTE_COLUMNS]


def _gpu(runs: Sequence[PastRun], bytes_per_token: Mapping[str, int]) -> GpuUse | None:
    if not (devices := (newest := runs[-1]).devices):
        return None

    def own(run: PastRun, signal: str) -> list[Row]:
        held = {(one["gpu_uuid"], one["gpu_instance"]) for one in run.devices}
        return [
            one for one in run.series(signal) if not one["gpu_uuid"] or (one["gpu_uuid"], one["gpu_instance"]) in held
        ]

    def row(run: PastRun) -> list[float]:
        activity = (_most(own(run, GPU_SIGNALS[name])) for name in GPU_COLUMNS[2:])
        return [run.row["ended"], run.peak("gpu_memory"), *activity]

    device = devices[0]
    use = GpuUse(Rows(GPU_COLUMNS, np.array([row(run) for run in runs]).T), device["model"], device["mig_profile"])
    use.count, use.memory_bytes = len(devices), device["memory_bytes"]
    use.is_shared = any(one["shared_with"] for one in own(newest, GPU_SIGNALS["memory_max"]))
    said = [json.loads(one["labels"]) for one in newest.summaries if one["metric"].startswith("vllm:")]
    if said:
        labels = {name: value for one in said for name, value in one.items()}
        use.cache = describe_cache(labels, labels.get("model_name"), bytes_per_token)
    elif "vllm" in f"{newest.row['image']} {newest.row['benchmark']}".lower():
        use.cache = Cache()
    if use.is_shared:
        use.obstacle = "It shares a time-sliced GPU, so its own use cannot be told from the others'."
    elif use.count > 1:
        use.obstacle = f"It has {use.count} devices, and a process can use only one MIG slice. Name one in `gpus`."
    return use


def _most(rows: Sequence[Row], column: str = "max_value") -> float:
    return float(max((row[column] for row in rows if row[column] is not None), default=np.nan))
