"""Makes the guest's disk: Debian, containerd, the kubelet and the test images. Nothing is installed on this machine."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from gpulake.demo.programs import find_program, programs_folder
from tests.real.node.gpulake_image import build_image
from tests.real.node.images import write_images
from tests.support.servers import conda_program, debian_folder, install_from_conda

FOLDER = programs_folder() / "node"
ROOT = FOLDER / "root"

PACKAGES = "busybox-static,kmod,iptables,iproute2,containerd,runc,containernetworking-plugins,linux-image-cloud-amd64"
# In the order in which they must be loaded.
DISK_MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci", "virtio_blk"]


def tools():
    return debian_folder("node-tools", "debootstrap", "qemu-system-x86", "iproute2", "e2fsprogs", "buildah", "patchelf")


def unpack_debian_root(root, packages):
    """By plain unpacking: no chroot, and nothing mounted."""
    env = os.environ | {"DEBOOTSTRAP_DIR": str(tools() / "usr/share/debootstrap")}
    flags = ["--foreign", "--variant=minbase", f"--include={packages}"]
    subprocess.run(
        [tools() / "usr/sbin/debootstrap", *flags, "bookworm", root], env=env, check=True, capture_output=True
    )
    downloads = root / "var/cache/apt/archives"
    for package in downloads.glob("*.deb"):
        files = subprocess.check_output(["dpkg", "--fsys-tarfile", package])
        subprocess.run(["tar", "x", "--keep-directory-symlink", "-C", root], input=files, check=True)
    shutil.rmtree(downloads)
    if (root / "proc").is_symlink():  # debootstrap links it to itself where it suspects a container.
        (root / "proc").unlink()
    (root / "proc").mkdir(exist_ok=True)
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)


def make_root():
    unpack_debian_root(ROOT, PACKAGES)
    (kernel,) = ROOT.glob("lib/modules/*")
    subprocess.run(["depmod", "-b", ROOT, kernel.name], executable=ROOT / "bin/kmod", check=True)
    for name in ("iptables", "ip6tables"):
        (ROOT / "usr/sbin" / name).symlink_to("xtables-nft-multi")
    (ROOT / "etc/machine-id").write_text(uuid.uuid4().hex)
    (ROOT / "etc/resolv.conf").write_text("")
    # The kubelet stamps logs in its node's zone, so the node is east of UTC.
    (ROOT / "etc/localtime").symlink_to("/usr/share/zoneinfo/Asia/Tokyo")
    (FOLDER / "has-root").touch()


def make_initrd():
    """It loads the disk's driver, and hands over to the disk's /init."""
    busybox = ROOT / "bin/busybox"
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("dev", "new"):
            Path(scratch, name).mkdir()
        shutil.copy(busybox, scratch)
        steps = ["mount -t devtmpfs dev /dev"]
        for module in DISK_MODULES:
            shutil.copy(next(ROOT.glob(f"lib/modules/**/{module}.ko")), scratch)
            steps.append(f"insmod /{module}.ko")
        steps.append("mount -t ext4 /dev/vda /new")
        lines = ["#!/busybox sh", *(f"/busybox {step}" for step in steps), "exec /busybox switch_root /new /init"]
        Path(scratch, "init").write_text("\n".join(lines))
        Path(scratch, "init").chmod(0o755)
        names = "\n".join(os.listdir(scratch)).encode()
        archive = subprocess.check_output([busybox, "cpio", "-o", "-H", "newc"], input=names, cwd=scratch)
    (FOLDER / "initrd").write_bytes(archive)


def make_gpulake_image():
    base = FOLDER / "base"
    if not (FOLDER / "has-base").exists():
        shutil.rmtree(base, ignore_errors=True)
        unpack_debian_root(base, "netbase")
        install_from_conda(["python=3.12", "pip"], base / "usr/local")
        (FOLDER / "has-base").touch()
    build_image(tools(), base, ROOT / "gpulake-image.tar")


def main():
    find_program("prometheus")  # The tests' namespace has no way out, so all that they need is fetched now.
    conda_program("etcd", "etcd")
    kubelet = Path(conda_program("kube-apiserver", "kubernetes-server")).with_name("kubelet")
    if not (FOLDER / "has-root").exists():
        shutil.rmtree(ROOT, ignore_errors=True)
        make_root()
    shutil.copy(kubelet, ROOT / "usr/bin")
    shutil.copytree(Path(__file__).with_name("files"), ROOT, dirs_exist_ok=True)
    write_images(ROOT / "bin/busybox", ROOT / "images")
    make_gpulake_image()
    make_initrd()
    (FOLDER / "disk.img").unlink(missing_ok=True)
    subprocess.run([tools() / "sbin/mke2fs", "-q", "-t", "ext4", "-d", ROOT, FOLDER / "disk.img", "16G"], check=True)


if __name__ == "__main__":
    main()
