"""NVML behind a child process, so that a GPU which hangs or crashes its reader costs only itself."""

import json
import time
from dataclasses import dataclass

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.schemas.records.declaring import from_json
from gpulake.schemas.records.measurements import Device
from gpulake.tasks.sample.reader_process import ReaderLostError, ReaderProcess

_PATIENCE_SECONDS = 60  # Loading a driver for many idle GPUs is slow.
_REST_SECONDS = 600


@dataclass(frozen=True)
class DeviceReading:
    """Of a board or a MIG instance."""

    device: Device
    at: float
    values: dict[str, float]
    memory_peak: float | None
    """Since the reading before."""
    links: dict[str, float]
    """Kibibytes sent and received so far, by NVLink."""


class Driver:
    def __init__(self) -> None:
        self._reader: ReaderProcess | None = None
        self._resting_until: dict[int, float] = {}

    def open(self) -> ReaderProcess:
        """Raises a `GpulakeError` if there is no driver."""
        if self._reader:
            return self._reader  # If it crashed in a memory poll, reading from it says at which GPU.
        reader = self._reader = ReaderProcess("gpulake.tasks.exporter.gpu_reader")
        try:
            problem = json.loads(_answer_of(reader)).get("error")
        except ReaderLostError as loss:
            problem = f"its reader {loss}"
        if problem:
            self.close()
            raise GpulakeError(f"NVML is unavailable: {problem}. Check the driver.")
        return reader

    def read_all(self) -> list[list[DeviceReading]]:
        """By GPU, the board and then its instances; nothing for one that cannot be read."""
        while True:
            reader = self.open()
            reader.send(json.dumps([gpu for gpu, until in self._resting_until.items() if until > time.monotonic()]))
            try:
                return from_json(list[list[DeviceReading]], _answer_of(reader).encode())
            except ReaderLostError as loss:
                self.close()
                if loss.gpu is None:
                    raise GpulakeError(f"The reader of the NVIDIA driver {loss}. Check the kernel's log.") from None
                self._resting_until[loss.gpu] = time.monotonic() + _REST_SECONDS
                minutes = _REST_SECONDS // 60
                log.warning(f"GPU {loss.gpu} hung or crashed the reader, and is left out for {minutes} minutes.")

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None


def _answer_of(reader: ReaderProcess) -> str:
    line = reader.read_line(_PATIENCE_SECONDS)
    if line is None:
        raise ReaderLostError("ended", None)
    return line
