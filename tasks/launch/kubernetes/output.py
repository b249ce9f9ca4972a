"""Unpacking the `output_dir` that the sidecar printed."""

import base64
import io
import shutil
import tarfile
import zlib
from pathlib import Path

MOST_BYTES = 6 << 20  # The kubelet serves only the newest 10 MiB of a log, and base64 adds a third.
_MOST_UNPACKED = 1 << 30


def unpack_output(printed: bytes, folder: Path) -> list[str]:
    """Returns notes on what did not come home. Only plain files are taken, and only into `folder`."""
    head, _, rest = printed.partition(b"gpulake: begin\n")
    encoded, is_whole, _ = rest.partition(b"gpulake: end")
    if not is_whole:
        return ["The sidecar did not deliver output_dir. Give the pod a longer terminationGracePeriodSeconds."]
    try:
        packed = zlib.decompressobj(wbits=31).decompress(base64.b64decode(encoded), _MOST_UNPACKED)
        with tarfile.open(fileobj=io.BytesIO(packed or bytes(tarfile.RECORDSIZE)), mode="r:") as archive:
            for member in archive:
                target = (folder / member.name).resolve()
                data = archive.extractfile(member) if member.isfile() else None
                if data and target.is_relative_to(folder.resolve()):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(data, file)
    except (ValueError, zlib.error, tarfile.TarError) as error:
        return [f"The sidecar's copy of output_dir is damaged ({error}). Its image needs sh, tar, gzip and base64."]
    lines = head.decode(errors="replace").splitlines()
    left = [line.removeprefix("gpulake: left out ./") for line in lines if line.startswith("gpulake: left out")]
    if not left:
        return []
    return [f"output_dir packs to over {MOST_BYTES >> 20} MiB, so these stayed behind: {', '.join(left)}."]
