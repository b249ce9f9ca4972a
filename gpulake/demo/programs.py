"""Fetching real servers into a folder, and starting the demo's on loopback."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.folders import cache_folder, locked
from gpulake.base.logging import log
from gpulake.schemas.config.settings import Prometheus
from gpulake.tasks.launch.server import free_port, serving
from gpulake.tasks.prometheus.client import Client

_DEBIAN_PACKAGES = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-node-exporter": "prometheus-node-exporter",
    "victoria-metrics": "victoria-metrics",
}


class MissingProgramError(GpulakeError):
    pass


def programs_folder() -> Path:
    return Path(os.environ.get("GPULAKE_PROGRAMS") or cache_folder() / "programs").absolute()


def find_program(name: str) -> str:
    """The one on PATH, or else Debian's or Ubuntu's build, unpacked without installing it or needing root."""
    if on_path := shutil.which(name):
        return on_path
    folder = programs_folder()
    program = folder / "debian/usr/bin" / name
    with fetching(folder):
        if not program.exists():
            unpack_debian([_DEBIAN_PACKAGES[name]], folder / "debian")
    return str(program)


@contextmanager
def fetching(folder: Path) -> Iterator[None]:
    """One process at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, wait=True):
        yield


def unpack_debian(packages: Sequence[str], target: Path, with_needs: bool = False) -> None:
    """Unpack packages under `target`. `with_needs` adds those that they need and this machine lacks."""
    names = ", ".join(packages)
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise MissingProgramError(f"{names} is not on PATH, and there is no apt-get to fetch it with")
    cache = programs_folder() / "apt"
    lists, downloads = cache / "lists", cache / "archives"
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={cache}"]
    download = [*apt, "download", *packages]
    if with_needs:
        only_download = ["-o", "Debug::NoLocking=1", "--download-only", "--reinstall", "--no-install-recommends"]
        download = [*apt, *only_download, "install", *packages]
    try:
        for folder in (lists / "partial", downloads / "partial", target):
            folder.mkdir(parents=True, exist_ok=True)
        has_lists = any(lists.glob("*Packages*"))
        if not has_lists or subprocess.run(download, cwd=downloads, capture_output=True).returncode:
            subprocess.run([*apt, "update"], capture_output=True, timeout=300)  # One bad source need not matter.
            subprocess.run(download, cwd=downloads, capture_output=True, text=True, timeout=600, check=True)
        for archive in downloads.glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, target], capture_output=True, text=True, check=True)
            archive.unlink()
    except subprocess.SubprocessError as error:
        said = (getattr(error, "stderr", None) or str(error)).strip().splitlines()[-1]
        raise MissingProgramError(f"{names} is not on PATH, and apt-get could not fetch it ({said})") from None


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
