"""Builds deployments/Dockerfile with buildah.

No registry need be reachable: its base is made here, from Debian's files and conda-forge's Python 3.12.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import ROOT, library_path

BASE = "docker.io/library/python:3.12-slim"
NAME = "localhost/gpulake:1"


def build_image(tools, base_root, archive):
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        storage = ["--storage-driver=vfs", f"--root={scratch}/store", f"--runroot={scratch}/run"]
        policy = f"--signature-policy={tools}/etc/containers/policy.json"
        env = os.environ | {"TMPDIR": scratch}
        # buildah starts itself again with no environment, and must find its libraries even so.
        program = shutil.copy(tools / "usr/bin/buildah", scratch)
        patch = [tools / "usr/bin/patchelf", "--force-rpath", "--set-rpath", library_path(tools), program]
        subprocess.run(patch, check=True)

        def buildah(*words):
            command = [program, *storage, *words]
            return subprocess.check_output(command, env=env, text=True).strip()

        container = buildah("from", policy, "scratch")
        buildah("copy", policy, container, base_root, "/")
        buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        buildah("commit", policy, "--rm", container, BASE)
        recipe = ["-f", ROOT / "deployments/Dockerfile", f"--ignorefile={ROOT}/deployments/Dockerfile.dockerignore"]
        manner = ["--isolation=chroot", "--pull-never", *_this_machines_index(Path(scratch))]
        buildah("build", policy, *manner, *recipe, "-t", NAME, ROOT)
        archive.unlink(missing_ok=True)
        buildah("push", policy, NAME, f"docker-archive:{archive}:{NAME}")


def _this_machines_index(scratch):
    """So that pip in the build trusts what pip here trusts. None of it stays in the image."""
    (scratch / "pip.conf").write_text("[global]\ncert = /etc/ssl/certs/ca-certificates.crt\ntimeout = 180\n")
    return [f"--volume={scratch}/pip.conf:/etc/pip.conf:ro", "--volume=/etc/ssl/certs:/etc/ssl/certs:ro"]
