"""`gpulake demo`: a real workload through the real flow, beside a real Prometheus."""

import shlex
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from gpulake.demo.programs import find_program
from gpulake.flows.benchmark import benchmark
from gpulake.flows.start import start_flow
from gpulake.schemas.config import Config, Prometheus
from gpulake.schemas.config_file import with_benchmark
from gpulake.schemas.errors import GpulakeError
from gpulake.tasks.engine import log
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.service import free_port, serving
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.report.rows import print_rows

_QUERY = """SELECT params, metric, value, unit FROM results JOIN runs USING (run_id)
  WHERE runs.benchmark = 'demo' QUALIFY batch_id = max(batch_id) OVER () ORDER BY metric, started_at"""
_NEXT_QUERY = "SELECT source, signal, max(max_value) AS peak FROM summaries GROUP BY ALL ORDER BY ALL"


def run_demo(config: Config) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpulake-demo-")))
        try:
            config = config.model_copy(update={"prometheus": _start_prometheus(stack, folder)})
        except GpulakeError as error:
            log.warning(f"The demo runs with the direct samplers only, without Prometheus: {error}.")
        settings = {
            "command": [sys.executable, str(Path(__file__).with_name("workload.py")), "{{ buffer_mib }}"],
            "matrix": {"buffer_mib": [64, 256]},
            "timeout": "2m",
            "profiles": ["node"] if config.prometheus else [],
            "results": {
                "reader": "regex",
                "metrics": {"hash_speed": {"at": r"hashed (\S+)", "unit": "MiB/s", "better": "higher"}},
            },
        }
        start_flow(benchmark, with_benchmark(config, "demo", settings, anew=True), True, benchmarks=["demo"])

    print(f"Both runs are in {config.lake}, as Parquet:\n")
    print_rows(Snapshot(config).sql(_QUERY), "table")
    program = Path(sys.executable).with_name("gpulake")
    shown = program.relative_to(Path.cwd()) if program.is_relative_to(Path.cwd()) else "gpulake"
    flag = "" if config.lake == str(Path.cwd() / "lake") else f" --lake {shlex.quote(config.lake)}"
    print(f'\nA query to try:\n\n  {shown} sql{flag} "{_NEXT_QUERY}"\n')


def _start_prometheus(stack: ExitStack, folder: Path) -> Prometheus:
    log.info("Fetching and starting Prometheus and the node exporter")
    prometheus, exporter = find_program("prometheus"), find_program("prometheus-node-exporter")
    address = f"127.0.0.1:{free_port()}"
    collectors = [
        f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo", "netdev", "diskstats", "filesystem")
    ]
    stack.enter_context(
        serving([exporter, f"--web.listen-address={address}", *collectors], f"http://{address}/", folder)
    )
    (folder / "prometheus.yml").write_text(
        f"scrape_configs: [{{job_name: node, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}]\n"
    )
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    stack.enter_context(serving([prometheus, *flags], f"http://{address}/-/ready", folder))
    settings = Prometheus(url=f"http://{address}")
    _await_first_scrape(Client(settings))
    return settings


def _await_first_scrape(client: Client) -> None:
    """Prometheus takes about five seconds to discover even a fixed target."""
    deadline = time.monotonic() + 60
    while not client.instant("up == 1"):
        if time.monotonic() > deadline:
            raise GpulakeError("it did not scrape the node exporter within a minute")
        time.sleep(0.2)
