"""Three ways to get the fleet out of Prometheus. Each runs as a process of its own, and prints its costs.

Each yields once, between its start-up and its work.
"""

import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

METRICS, URL, START, END, FOLDER = sys.argv[2].split(), sys.argv[3], *map(int, sys.argv[4:6]), Path(sys.argv[6])


def gpulake() -> Iterator[None]:
    """The whole flow: decode, validate, summarize into `usage`, and land."""
    import pyarrow as pa

    from gpulake.base.times import to_datetime
    from gpulake.flows.collect import collect
    from gpulake.flows.runtime.configuration import using
    from gpulake.schemas.config.settings import Config

    pa.array([0])  # pyarrow imports pandas on first use, where that is installed.
    profiles = {"fleet": {"queries": {metric: metric for metric in METRICS}}}
    config = Config(lake=str(FOLDER / "lake"), spool=FOLDER / "spool", prometheus={"url": URL}, profiles=profiles)
    yield
    with using(config):
        collect(to_datetime(START), to_datetime(END), ["fleet"])


def library() -> Iterator[None]:
    """prometheus-api-client with its defaults, through its data frame, a metric at a time."""
    from datetime import UTC, datetime

    import pyarrow as pa
    import pyarrow.parquet as pq
    from prometheus_api_client import MetricRangeDataFrame, PrometheusConnect

    yield
    client, (start, end) = PrometheusConnect(URL), (datetime.fromtimestamp(at / 1000, UTC) for at in (START, END))
    for metric in METRICS:
        frame = MetricRangeDataFrame(client.get_metric_range_data(metric, start_time=start, end_time=end))
        pq.write_table(pa.Table.from_pandas(frame), FOLDER / f"{metric}.parquet", compression="zstd")


def download() -> Iterator[None]:
    """The bytes alone: gpulake's requests, margins included, with its compression and concurrency."""
    from concurrent.futures import ThreadPoolExecutor

    from gpulake.schemas.config.settings import Prometheus
    from gpulake.tasks.prometheus.auth import open_session

    settings = Prometheus(url=URL)
    session, margin = open_session(settings), settings.margin // 1000

    def hour(start: int) -> None:
        for metric in METRICS:
            fields = {"query": f"{metric}[{3600 + 2 * margin}s]", "time": start / 1000 + 3600 + margin}
            with session.get(f"{URL}/api/v1/query", params=fields, stream=True) as response:
                response.raise_for_status()
                sum(map(len, response.iter_content(2 << 20)))

    yield
    with ThreadPoolExecutor(settings.concurrency) as pool:
        list(pool.map(hour, range(START, END, 3_600_000)))


if __name__ == "__main__":
    steps, began = globals()[sys.argv[1]](), time.perf_counter()
    next(steps)
    ready, cpu = time.perf_counter(), time.process_time()
    next(steps, None)
    costs = {"seconds": time.perf_counter() - ready, "cpu": time.process_time() - cpu, "start_up": ready - began}
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    print(json.dumps(costs | {"peak": peak}))
