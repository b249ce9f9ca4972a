"""Real Docker and Podman, each with storage of its own, no network, and one image made of BusyBox."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from gpulake.tasks.launch.local import ProcessTree
from tests.support.servers import debian_folder, library_path
from tests.support.user import until

IMAGE = "localhost/busybox"


@dataclass
class Engine:
    name: str
    env: dict
    options: list
    """What `run` needs here."""

    def __call__(self, *words, **options):
        return subprocess.run([self.name, *words], env=os.environ | self.env, capture_output=True, text=True, **options)

    def run(self, script, *options):
        return [self.name, "run", "--rm", *self.options, *options, IMAGE, "sh", "-c", script]

    def running(self):
        return self("ps", "--quiet", check=True).stdout.split()


@contextmanager
def engine(name):
    """Skips where containers cannot run: without root, or in a container that has no right to make cgroups."""
    if os.geteuid():
        pytest.skip("containers need root here")
    programs = debian_folder("containers", "podman", "docker.io", "runc", "busybox-static")
    with tempfile.TemporaryDirectory(prefix="engine-", ignore_cleanup_errors=True) as scratch, ExitStack() as stack:
        folder, cgroup = Path(scratch), f"gpulake-test-{uuid.uuid4().hex[:8]}"
        stack.callback(_remove_cgroups, cgroup)
        path = os.pathsep.join([f"{programs}/usr/bin", f"{programs}/usr/sbin", os.environ["PATH"]])
        env = {"PATH": path, "LD_LIBRARY_PATH": library_path(programs)}
        env |= _podman(folder, programs, env) if name == "podman" else _docker(folder, env, stack)
        # A relative parent keeps the containers within this process's own cgroup, and its limits.
        made = Engine(name, env, ["--network=none", "--pull=never", f"--cgroup-parent={cgroup}"])
        _import_image(made, folder, programs)
        trial = made(*made.run("true")[1:])
        if trial.returncode:
            pytest.skip(f"{name} cannot run a container here: {trial.stderr.strip()}")
        yield made


def _podman(folder, programs, env):
    own = {"CONTAINERS_CONF": f"{folder}/containers.conf", "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf"}
    (folder / "containers.conf").write_text(f"""
        [containers]
        default_ulimits = []
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        runtime = "runc"
        conmon_path = ["{programs}/usr/bin/conmon"]
        conmon_env_vars = {json.dumps([f"{name}={value}" for name, value in (env | own).items()])}
        tmp_dir = "{folder}/tmp"
        [engine.runtimes]
        runc = ["{programs}/usr/sbin/runc"]
        [network]
        network_backend = "cni"
        network_config_dir = "{folder}/networks"
    """)
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\nrunroot = "{folder}/run"\ngraphroot = "{folder}/root"'
    )
    return own


def _docker(folder, env, stack):
    host = f"unix://{folder}/docker.sock"
    settings = {
        "data-root": f"{folder}/root",
        "exec-root": f"{folder}/run",
        "pidfile": f"{folder}/pid",
        "hosts": [host],
    }
    settings |= {"deprecated-key-path": f"{folder}/key", "storage-driver": "vfs", "bridge": "none", "group": "root"}
    settings |= {"iptables": False, "ip-forward": False, "exec-opts": ["native.cgroupdriver=cgroupfs"]}
    (folder / "daemon.json").write_text(json.dumps(settings))
    daemon = stack.enter_context(closing(ProcessTree()))
    command = ["unshare", "--net", "--mount", "dockerd", f"--config-file={folder}/daemon.json"]
    daemon.start(command, os.environ | env, folder, folder / "log")
    own = {"DOCKER_HOST": host, "DOCKER_CONFIG": f"{folder}/client"}
    until(lambda: daemon.wait(0.2) or not Engine("docker", env | own, [])("version").returncode)
    if daemon.wait(0):
        pytest.skip(f"dockerd cannot run here: {(folder / 'log').read_text()[-300:]}")
    return own


def _import_image(made, folder, programs):
    (folder / "image/bin").mkdir(parents=True)
    shutil.copy(next(programs.glob("**/bin/busybox")), folder / "image/bin")
    for tool in ("sh", "true", "sleep", "timeout", "dd", "touch"):
        (folder / "image/bin" / tool).symlink_to("busybox")
    (folder / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    policy = [f"--signature-policy={folder}/policy.json"] if made.name == "podman" else []
    made("import", *policy, shutil.make_archive(folder / "image", "tar", folder / "image"), IMAGE)


def _remove_cgroups(name):
    for parent in list(Path("/sys/fs/cgroup").rglob(name)):
        for folder, _, _ in os.walk(parent, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
