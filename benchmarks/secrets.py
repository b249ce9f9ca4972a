"""What looking for secrets costs in a synthetic `output_dir` of 64 MiB, against packing it."""

import gzip
import io
import json
import random
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.report import machine, verdict
from gpulake.base.secrets.files import FileCleaner
from gpulake.base.secrets.redaction import Secrets

MIB = 1 << 20
RANDOM = random.Random(0)
SECRETS = [RANDOM.randbytes(length).hex() for length in (4, 6, 8, 10, 16, 16, 18, 20, 20, 40, 60, 200)]


def requests_log(size: int) -> bytes:
    lines = (
        json.dumps({"url": f"http://server/v1/{index}", "time_to_first_token": RANDOM.random(), "output_tokens": 128})
        for index in range(12_000)
    )
    return ("\n".join(lines).encode() * (size // MIB + 1))[:size]


def zipped(data: bytes) -> bytes:
    """As `torch.save` writes, without compression."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data", data)
    return buffer.getvalue()


OUTPUTS: dict[str, Callable[[], list[bytes]]] = {
    "text": lambda: [requests_log(64 * MIB)],
    "text in 1,024 files": lambda: [requests_log(MIB // 16)] * 1024,
    "weights": lambda: [zipped(RANDOM.randbytes(64 * MIB))],
    "text, weights and a gzipped trace of 32 MiB": lambda: [
        requests_log(30 * MIB),
        RANDOM.randbytes(30 * MIB),
        gzip.compress(requests_log(32 * MIB), 1),
    ],
}


def look(contents: list[bytes]) -> tuple[float, float, set[str | None]]:
    """The seconds to search the files, the seconds to pack them as a run does, and why any stay out."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(index)) for index in range(len(contents))]
        for file, data in zip(files, contents, strict=True):
            file.write_bytes(data)
        began = time.perf_counter()
        cleaner = FileCleaner(Secrets(SECRETS), Path(folder, "scratch"))
        objections = set(map(cleaner.clean, files))
        searched = time.perf_counter()
        with tarfile.open(Path(folder, "packed"), "w:gz", compresslevel=3) as archive:
            for file in files:
                archive.add(file)
        return searched - began, time.perf_counter() - searched, objections


def main() -> None:
    print(f"{machine()}; {len(SECRETS)} secrets of 8 to 400 characters")
    look([requests_log(MIB)])  # A run has loaded NumPy and Arrow by then.
    met = []
    for name, make in OUTPUTS.items():
        searching, packing, objections = look(make())
        met.append(verdict(f"s for {name}, {searching / packing:.2f} times its packing", searching, at_most=1))
        met.append(objections == {None})
    searching, _, objections = look([gzip.compress(bytes(64 * MIB)) * 160])
    met.append(verdict("s to refuse a gzip file that unpacks to 10 GiB", searching, at_most=2))
    sys.exit(not (all(met) and objections == {"too_large"}))


if __name__ == "__main__":
    main()
