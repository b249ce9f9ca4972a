"""The demo's Prometheus, on loopback."""

import time
from contextlib import ExitStack
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.demo.programs import find_program
from gpulake.schemas.config.settings import Prometheus
from gpulake.tasks.launch.service import free_port, serving
from gpulake.tasks.prometheus.client import Client


def start_prometheus(stack: ExitStack, folder: Path, settings: str = "{}") -> Prometheus:
    (folder / "prometheus.yml").write_text(settings)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.enable-remote-write-receiver"]
    command = [find_program("prometheus"), *flags, f"--web.listen-address={address}"]
    stack.enter_context(serving(command, f"http://{address}/-/ready", folder))
    return Prometheus(url=f"http://{address}")


def start_with_node_exporter(stack: ExitStack, folder: Path) -> Prometheus:
    log.info("Fetching and starting Prometheus and the node exporter")
    address = f"127.0.0.1:{free_port()}"
    collectors = [
        f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo", "netdev", "diskstats", "filesystem")
    ]
    command = [find_program("prometheus-node-exporter"), f"--web.listen-address={address}", *collectors]
    stack.enter_context(serving(command, f"http://{address}/", folder))
    job = f"{{job_name: node, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}"
    settings = start_prometheus(stack, folder, f"scrape_configs: [{job}]")
    _await_first_scrape(Client(settings))
    return settings


def _await_first_scrape(client: Client) -> None:
    """Prometheus takes about five seconds to discover even a fixed target."""
    deadline = time.monotonic() + 60
    while not client.instant("up == 1"):
        if time.monotonic() > deadline:
            raise GpulakeError("it did not scrape the node exporter within a minute")
        time.sleep(0.2)
