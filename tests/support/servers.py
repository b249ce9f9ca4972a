"""Real servers on loopback, and the stand-in GPU driver, for tests and benchmarks."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

from gpulake.demo.programs import MissingProgramError, fetching, find_program, programs_folder, unpack_debian
from gpulake.tasks.engine.api import QUIET_PREFECT
from gpulake.tasks.launch.server import free_port, serving

ROOT = Path(__file__).parents[2]
os.environ.setdefault("GPULAKE_PROGRAMS", str(ROOT / ".programs"))

S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "gpulake-tests",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def conda_program(name, package):
    """The one on PATH, or else conda-forge's build."""
    if found := shutil.which(name):
        return found
    program = programs_folder() / name / "bin" / name
    with fetching(programs_folder() / "conda"):  # A lock of its own, so that tests of other programs go on.
        try:
            if not program.exists():
                install_from_conda([package], program.parents[1])
        except Exception as error:
            raise MissingProgramError(f"{name} is not on PATH, and conda-forge did not supply it ({error})") from None
    return str(program)


def install_from_conda(packages, prefix):
    import rattler

    async def install():
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, target_prefix=prefix, show_progress=False)

    asyncio.run(install())


def debian_folder(name, *packages):
    """A folder with these packages unpacked in it, and the libraries that they need."""
    folder = programs_folder() / name
    with fetching(programs_folder()):
        if not (folder / "whole").exists():
            unpack_debian(packages, folder, with_needs=True)
            (folder / "whole").touch()
    return folder


def library_path(folder):
    """LD_LIBRARY_PATH for the programs of a `debian_folder`."""
    return os.pathsep.join(map(str, [*folder.glob("lib/*-linux-gnu"), *folder.glob("usr/lib/*-linux-gnu")]))


def build_standin_driver(folder):
    """The folder to put on LD_LIBRARY_PATH."""
    try:
        header = next(path.locate() for path in files("nvidia-nvml-dev") if path.name == "nvml.h")
    except PackageNotFoundError:
        raise MissingProgramError("the stand-in driver needs nvml.h from the package nvidia-nvml-dev") from None
    if not (compiler := shutil.which("cc") or shutil.which("gcc")):
        raise MissingProgramError("the stand-in driver needs a C compiler")
    name, source = "libnvidia-ml.so.1", Path(__file__).with_name("standin_nvml.c")
    flags = ["-shared", "-fPIC", "-O1", f"-Wl,-soname,{name}", f"-I{header.parent}"]
    subprocess.run([compiler, *flags, "-o", folder / name, source], check=True)
    return folder


@contextmanager
def prometheus(folder, *flags, config="{}", prefix=""):
    folder.mkdir(exist_ok=True)
    (folder / "prometheus.yml").write_text(config)
    address = f"127.0.0.1:{free_port()}"
    command = [
        find_program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=10y",
        "--web.enable-remote-write-receiver",
        f"--web.listen-address={address}",
        *([f"--web.route-prefix={prefix}"] if prefix else []),
        *flags,
    ]
    with serving(command, f"http://{address}{prefix}/-/ready", folder):
        yield f"http://{address}{prefix}"


@contextmanager
def victoria_metrics(folder, *flags):
    address = f"127.0.0.1:{free_port()}"
    command = [find_program("victoria-metrics"), f"-httpListenAddr={address}", "-storageDataPath=vm", *flags]
    with serving([*command, "-retentionPeriod=10y"], f"http://{address}/health", folder):
        yield f"http://{address}"


@contextmanager
def node_exporter(folder):
    address = f"127.0.0.1:{free_port()}"
    collectors = [f"--collector.{name}" for name in ("disable-defaults", "cpu", "meminfo", "netdev", "diskstats")]
    command = [find_program("prometheus-node-exporter"), f"--web.listen-address={address}", *collectors]
    with serving(command, f"http://{address}/", folder):
        yield address


@contextmanager
def minio(folder):
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "MINIO_ROOT_USER": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "HOME": str(folder),
    }
    command = [conda_program("minio", "minio-server"), "server", "data", "--address", address, "--quiet"]
    with serving(command, f"http://{address}/minio/health/cluster", folder, environment):
        yield f"http://{address}"


@contextmanager
def prefect(folder):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "prefect",
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-ui",
    ]
    url = f"http://127.0.0.1:{port}/api"
    with serving(command, f"{url}/health", folder, QUIET_PREFECT | {"PREFECT_HOME": str(folder)}):
        yield url
