"""The exporter's child process. It prints the number of GPUs. Then, for each line of input, which lists the GPUs to
leave out, it prints a line with the others' readings. It ends with its input."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

import pynvml

from gpulake.tasks.sample.nvml import NoDriverError, NvmlDevice, open_driver, open_gpu, read_links
from gpulake.tasks.sample.reader_process import reading_gpu

_REOPEN_SECONDS = 10  # MIG instances come and go.


class _Gpu:
    def __init__(self, index: int) -> None:
        self._index = index
        self._devices: list[NvmlDevice] = []
        self._opened_at = -math.inf

    def read(self) -> list[dict[str, object]]:
        """The board and then its instances, or nothing if it cannot be read."""
        with reading_gpu(self._index), suppress(pynvml.NVMLError, UnicodeDecodeError):
            if time.monotonic() - self._opened_at >= _REOPEN_SECONDS:
                self._reopen()
            return list(self._readings())
        return []

    def _reopen(self) -> None:
        known = {
            device.identity: device for device in self._devices
        }  # They hold the XID count and the last activity sample.
        self._devices = [known.get(device.identity, device) for device in open_gpu(self._index)]
        self._opened_at = time.monotonic()

    def _readings(self) -> Iterator[dict[str, object]]:
        for device in self._devices:
            at, sample = time.monotonic(), device.read()
            if sample.lost:
                return
            links = read_links(device) if device.identity.gpu_instance is None else {}
            yield {"device": asdict(device.identity), "at": at, "values": dict(sample.readings), "links": links}


def main() -> None:
    try:
        gpus = [_Gpu(index) for index in range(open_driver())]
    except NoDriverError as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return
    print(json.dumps({"count": len(gpus)}), flush=True)
    for line in sys.stdin:
        skipped = json.loads(line)
        print(json.dumps([[] if index in skipped else gpu.read() for index, gpu in enumerate(gpus)]), flush=True)
