"""Real servers for the demo and the tests: fetched into a folder, and run on loopback."""

import fcntl
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import requests

from gpulake.schemas.errors import GpulakeError
from gpulake.tasks.launch.local import ProcessTree

_DEBIAN_PACKAGES = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-node-exporter": "prometheus-node-exporter",
    "victoria-metrics": "victoria-metrics",
}
_START_SECONDS = 180


class MissingProgramError(GpulakeError):
    pass


def programs_folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("GPULAKE_PROGRAMS") or Path(cache, "gpulake/programs")).absolute()


def find_program(name: str) -> str:
    """The one on PATH, or else Debian's or Ubuntu's build, unpacked without installing it or needing root."""
    if found := shutil.which(name):
        return found
    folder = programs_folder()
    program = folder / "debian/usr/bin" / name
    with fetching(folder):
        if not program.exists():
            _unpack_debian(_DEBIAN_PACKAGES[name], folder)
    return str(program)


@contextmanager
def fetching(folder: Path) -> Iterator[None]:
    """One process at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(command: Sequence[str], ready: str, folder: Path, env: Mapping[str, str] | None = None) -> Iterator[None]:
    """Run a server until the block ends, or this process does."""
    log = folder / f"{Path(command[0]).name}.log"
    with closing(ProcessTree()) as tree, requests.Session() as session:
        session.trust_env = False
        deadline = tree.start(command, os.environ | dict(env or {}), folder, log) + _START_SECONDS
        while True:
            with suppress(requests.RequestException):
                if session.get(ready, timeout=5).status_code < 500:
                    break
            if tree.wait(0.1) or time.monotonic() > deadline:
                raise GpulakeError(f"{command[0]} did not start: {log.read_text(errors='replace')[-500:]}")
        yield


def _unpack_debian(package: str, folder: Path) -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise MissingProgramError(f"{package} is not on PATH, and there is no apt-get to fetch it with")
    lists, downloads = folder / "apt/lists", folder / "apt/downloads"
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={folder / 'apt'}"]
    try:
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        downloads.mkdir(exist_ok=True)
        if (
            not any(lists.glob("*Packages*"))
            or subprocess.run([*apt, "download", package], cwd=downloads, capture_output=True).returncode
        ):
            subprocess.run([*apt, "update"], capture_output=True, timeout=300)  # One bad source need not matter.
            subprocess.run(
                [*apt, "download", package],
                cwd=downloads,
                capture_output=True,
                text=True,
                timeout=600,
                check=True,
            )
        for archive in downloads.glob(f"{package}_*.deb"):
            subprocess.run(["dpkg", "-x", archive, folder / "debian"], capture_output=True, text=True, check=True)
            archive.unlink()
    except subprocess.SubprocessError as error:
        said = (getattr(error, "stderr", None) or str(error)).strip().splitlines()[-1]
        raise MissingProgramError(f"{package} is not on PATH, and apt-get could not fetch it ({said})") from None
