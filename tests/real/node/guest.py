"""A real node: the kubelet, containerd and runc in an emulated machine, beside a native control plane."""

import base64
import os
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import requests

from gpulake.tasks.launch.local import ProcessTree
from tests.real.node.build import FOLDER, ROOT, tools
from tests.support.kubernetes import control_plane
from tests.support.servers import library_path
from tests.support.user import until

HOST, GUEST, POD_NETWORK = "10.99.0.1", "10.99.0.2", "10.99.1.0/24"
CONTROLLERS = ["root-ca-cert-publisher", "deployment", "replicaset", "daemonset"]


def in_guest(command, seconds=120):
    """What a shell command prints there."""
    with socket.create_connection((GUEST, 23), seconds) as link:
        link.sendall(f"{{ {command}\n}} 2>&1 < /dev/null; exit\n".encode())
        return link.makefile().read()


@contextmanager
def real_node(folder):
    """Yields the control plane. The guest's disk is left as it was."""
    _make_network()
    with closing(ProcessTree()) as guest:
        env = {"LD_LIBRARY_PATH": library_path(tools()), "QEMU_MODULE_DIR": str(next(tools().glob("usr/lib/*/qemu")))}
        guest.start(_qemu(), env | {"TMPDIR": str(folder)}, folder, folder / "qemu.log")
        with control_plane(folder, HOST, CONTROLLERS) as plane:
            until(_has_shell, pause=1)
            kubeconfig = base64.b64encode(plane.admin_config.read_bytes()).decode()
            in_guest(f"date -s @{time.time()}; echo {kubeconfig} | base64 -d > /tmp/k; mv /tmp/k /etc/kubeconfig")
            until(lambda: _is_ready(plane), seconds=400, pause=1)
            yield plane


def _make_network():
    assert socket.if_nameindex()[0][1] == "lo" and "default" not in _ip("route") and "inet" not in _ip("addr"), (
        "This is not an empty network namespace. Run `make real-node`."
    )
    _ip("link set lo up")
    _ip("tuntap add tap0 mode tap")
    _ip(f"addr add {HOST}/24 dev tap0")
    _ip("link set tap0 up")
    _ip(f"route add {POD_NETWORK} via {GUEST}")


def _ip(words):
    env = os.environ | {"LD_LIBRARY_PATH": library_path(tools())}
    return subprocess.check_output([tools() / "bin/ip", *words.split()], env=env, text=True)


def _qemu():
    options = [
        f"-L {tools()}/usr/share/qemu -L {tools()}/usr/share/seabios",
        "-accel tcg,thread=multi -cpu max -smp 2 -m 6G",
        "-nodefaults -display none -serial file:console.log -no-reboot",
        f"-kernel {next(ROOT.glob('boot/vmlinuz-*'))} -initrd {FOLDER}/initrd",
        f"-drive file={FOLDER}/disk.img,if=virtio,format=raw,snapshot=on",
        "-netdev tap,id=n,ifname=tap0,script=no,downscript=no -device virtio-net-pci,netdev=n,romfile=",
    ]
    kernel_options = "console=ttyS0 quiet mitigations=off tsc=reliable panic=-1"
    return [f"{tools()}/usr/bin/qemu-system-x86_64", *" ".join(options).split(), "-append", kernel_options]


def _has_shell():
    with suppress(OSError):
        return in_guest("echo up", seconds=5)


def _is_ready(plane):
    with suppress(requests.HTTPError):
        conditions = plane("GET", "/api/v1/nodes/node-1")["status"]["conditions"]
        return any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)
