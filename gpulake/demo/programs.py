"""Fetching real servers into a folder, for the demo and the tests."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.folders import cache_folder, locked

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
    if found := shutil.which(name):
        return found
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
