"""The small images that the node starts with. Each has `work`, and they differ in what else they have."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

# What the sidecar may count on in a Debian or CUDA image.
GNU_TOOLS = ["sh", "tar", "gzip", "base64", "find", "ls", "head", "sleep", "cat", "mkdir"]
PAUSE = {"Entrypoint": ["sh", "-c", "trap exit TERM; while :; do sleep 99999 & wait; done"]}


def write_images(busybox, target):
    with tempfile.TemporaryDirectory() as scratch:
        bare, with_busybox, gnu = (Path(scratch, name) for name in ("bare", "busybox", "gnu"))
        (bare / "bin").mkdir(parents=True)
        subprocess.run(
            ["cc", "-O1", "-static", "-o", bare / "bin/work", Path(__file__).with_name("work.c")], check=True
        )
        _add_busybox(shutil.copytree(bare, with_busybox), busybox)
        _add_gnu_tools(shutil.copytree(bare, gnu))
        target.mkdir(exist_ok=True)
        _write_image(target, "pause", with_busybox, PAUSE)
        _write_image(target, "busybox", with_busybox, {})
        _write_image(target, "noshell", bare, {})
        _write_image(target, "gnu", gnu, {})
        _write_image(target, "nonroot", gnu, {"User": "10001"})


def _add_busybox(root, busybox):
    shutil.copy(busybox, root / "bin")
    for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


def _add_gnu_tools(root):
    for tool in map(shutil.which, GNU_TOOLS):
        shutil.copy(tool, root / "bin")
        for library in re.findall(r"/\S+", subprocess.check_output(["ldd", tool], text=True)):
            copy = root / library.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)


def _write_image(target, name, root, settings):
    """One layer, in the form that `ctr images import` takes. A tag other than `latest` is never pulled."""
    layer = subprocess.check_output(["tar", "c", "-C", root, "."])
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"]} | settings,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [f"localhost/{name}:1"], "Layers": ["layer.tar"]}]
    parts = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(target / f"{name}.tar", "w") as archive:
        for path, data in parts.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
