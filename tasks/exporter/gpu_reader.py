"""The exporter's child process. It prints the number of GPUs. Then, for each line of input, which lists the GPUs to
leave out, it prints a line with the others' readings. Meanwhile it polls their memory. It ends with its input."""

import json
import math
import select
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

import pynvml

from gpulake.tasks.sample.gpus import GPU_POLLS, MemoryPeaks
from gpulake.tasks.sample.nvml import (
    NoDriverError,
    NvmlDevice,
    energy,
    open_driver,
    open_gpu,
    pcie_throughput,
    read_links,
)
from gpulake.tasks.sample.reader_process import ReadingGpu
from gpulake.tasks.sample.ticker import PollPace

_REOPEN_SECONDS = 10  # MIG instances come and go.


class _Gpu:
    def __init__(self, index: int) -> None:
        self._index = index
        self._devices: dict[NvmlDevice, MemoryPeaks] = {}
        self._opened_at = -math.inf

    def poll_memory(self) -> None:
        for peaks in self._devices.values():
            peaks.poll_memory()

    def read(self) -> list[dict[str, object]]:
        """The board and then its instances, or nothing if it cannot be read."""
        with ReadingGpu(self._index), suppress(pynvml.NVMLError, UnicodeDecodeError):
            if time.monotonic() - self._opened_at >= _REOPEN_SECONDS:
                self._reopen()
            return list(self._readings())
        return []

    def _reopen(self) -> None:
        """A device that is known already is kept, with its count of XIDs, its last activity sample and its peak."""
        known = {device.identity: device for device in self._devices}
        devices = [known.get(device.identity, device) for device in open_gpu(self._index)]
        self._devices = {device: self._devices.get(device) or MemoryPeaks(device) for device in devices}
        self._opened_at = time.monotonic()

    def _readings(self) -> Iterator[dict[str, object]]:
        for device, peaks in self._devices.items():
            at, sample = time.monotonic(), device.read([energy, pcie_throughput])
            if sample.lost:
                return
            yield {
                "device": asdict(device.identity),
                "at": at,
                "values": dict(sample.readings),
                "memory_peak": peaks.take(sample)[0],
                "links": read_links(device) if device.identity.gpu_instance is None else {},
            }


class _Reader:
    def __init__(self, gpus: Sequence[_Gpu]) -> None:
        self._gpus = gpus
        self._left_out: list[int] = []
        self._pace = PollPace(GPU_POLLS)

    def serve(self) -> None:
        """A line is sent only once the one before is answered, so none waits unseen in the input's buffer."""
        while True:
            while not select.select([sys.stdin], [], [], self._pace.pause_seconds)[0]:
                self._poll_memory()
                self._pace.note_poll()
            line = sys.stdin.readline()
            if not line:
                return
            self._left_out = json.loads(line)
            print(json.dumps(list(self._read_all())), flush=True)
            self._pace.note_other_work()

    def _read_all(self) -> Iterator[list[dict[str, object]]]:
        for index, gpu in enumerate(self._gpus):
            yield [] if index in self._left_out else gpu.read()
            self._poll_memory()  # Reading them all can take longer than a peak lasts.

    def _poll_memory(self) -> None:
        for index, gpu in enumerate(self._gpus):
            if index not in self._left_out:
                gpu.poll_memory()


def main() -> None:
    try:
        gpus = [_Gpu(index) for index in range(open_driver())]
    except NoDriverError as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return
    print(json.dumps({"count": len(gpus)}), flush=True)
    _Reader(gpus).serve()
