"""A synthetic history of runs, landed without running anything."""

import uuid
from collections import Counter

import numpy as np

from gpulake.base.times import DAY, HOUR, Window, now
from gpulake.flows.steps.land_run import land
from gpulake.schemas.config.file import load_config
from gpulake.schemas.records.measurements import Device, Health, Result
from gpulake.schemas.records.run import Run, run_id
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.spool import Spool
from gpulake.tasks.lake.store import open_store
from tests.support.series import T0, block

SECONDS = np.arange(-2, 123)


def land_run(days_ago, figures, benchmark="serving", driver="570.1", series=(), store=None, attachments=(), **facts):
    """`figures` are the tool's, by metric. Those ending in `_seconds` are better lower. `series` is as for `block`."""
    config, at = load_config(), now() - HOUR - round(days_ago * DAY)
    results = [
        Result(metric=name, value=value, unit="seconds", better="lower")
        if name.endswith("_seconds")
        else Result(metric=name, value=value, unit="tokens_per_second", better="higher")
        for name, value in figures.items()
    ]
    device = Device(gpu_uuid="GPU-synthetic", model="Synthetic GPU", driver=driver, gpu_index=0, assigned=True)
    usual = {"batch_id": f"night-{round(days_ago)}", "cluster": "synthetic", "status": "succeeded", "devices": [device]}
    usual |= {"started_at": at, "ended_at": at + 120_000, "results": results, "interval": 1000, "subject": "server"}
    counts = Counter((source, labels.get("tree", "q")) for source, _, labels, seconds, _ in series for _ in seconds)
    usual["sources"] = [
        Health(source=key[0], query=key[1], status="ok", row_count=count) for key, count in counts.items()
    ]
    run = Run(run_id=run_id(at, uuid.uuid4().hex[:8]), benchmark=benchmark, **usual | facts)
    with Spool(config).new("run", benchmark) as entry:
        for name, data in dict(attachments).items():
            (entry.attachments / name).write_bytes(data)
        with SamplesWriter(entry.samples, run) as writer:
            for source, metric, labels, seconds, values in series:
                query = labels.get("tree", "q")
                writer.write(source, query, block((metric, labels, seconds + (at - T0) / 1000, values)))
            writer.seal(run)
        land(store or open_store(config.lake), entry, run)
    return run


def clock(megahertz):
    return [("nvml", "nvml_sm_clock_megahertz", {"gpu_uuid": "GPU-synthetic"}, SECONDS, megahertz)]


def noisy(level, count, seed=0, noise=0.01):
    return level * (1 + np.random.default_rng(seed).normal(0, noise, count))


def serving_telemetry(megahertz):
    """With a warm-up, a spike of memory, and a gap in the server's page."""
    wave, gpu, tree = np.sin(SECONDS / 5), {"gpu_uuid": "GPU-synthetic"}, {"tree": "server"}
    received = (SECONDS < 60) | (SECONDS > 75)
    return [
        *clock(np.where(SECONDS > 40, megahertz, 1980)),
        ("nvml", "nvml_gpu_utilization_percent", gpu, SECONDS, np.clip(SECONDS * 6, 0, 90) + 5 + 4 * wave),
        ("nvml", "nvml_memory_used_bytes", gpu, SECONDS, np.where(SECONDS == 8, 70e9, 60e9)),
        ("nvml", "nvml_power_milliwatts", gpu, SECONDS, 1000 * (np.clip(SECONDS * 30, 90, 500) + 30 * wave)),
        ("host", "tree_cpu_seconds", tree, SECONDS, (2 + wave / 2).cumsum()),
        ("host", "tree_memory_bytes", tree, SECONDS, 4e9 + SECONDS * 1e7),
        ("server", "vllm:generation_tokens_total", {}, SECONDS[received], (900 + 100 * wave).cumsum()[received]),
        ("server", "vllm:num_requests_running", {}, SECONDS[received], np.rint(28 + 4 * wave)[received]),
        ("server", "vllm:num_requests_waiting", {}, SECONDS[received], np.rint(2 - 2 * wave)[received]),
    ]


def land_a_month_of_sweeps():
    """The last three nights are 12% slower at the highest concurrency, since a commit and with lower clocks."""
    for concurrency, speed in ((1, 110), (8, 720), (32, 1900)):
        for days_ago, value in zip(range(24, -1, -1), noisy(speed, 25, speed), strict=True):
            is_late = days_ago < 3
            value *= 0.88 if is_late and concurrency == 32 else 1
            at = now() - HOUR - days_ago * DAY
            land_run(
                days_ago,
                {"output_tokens_per_second": value, "request_latency_seconds": 128 * concurrency / value},
                series=serving_telemetry(1650 if is_late else 1980),
                params={"concurrency": concurrency},
                git_commit="b7e41c09" * 5 if is_late else "3fa9d2e1" * 5 if days_ago < 14 else "90c5aa17" * 5,
                measured=Window(at + 20_000, at + 118_000),
                window_from="tool",
            )
