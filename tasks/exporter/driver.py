"""NVML behind a child process, so that a GPU which hangs or crashes its reader costs only itself."""

import json
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.schemas.records.measurements import Device

_CHILD = [sys.executable, "-P", "-c", "from gpulake.tasks.exporter.reader import main; main()"]
_LOAD_SECONDS = 60
_HUNG_SECONDS = 5
_REST_SECONDS = 600


class SilentError(GpulakeError):
    pass


@dataclass(frozen=True)
class UnitReading:
    """Of a board or a MIG instance."""

    device: Device
    at: float
    values: dict[str, float]
    links: dict[str, float]
    """Kibibytes sent and received so far, by NVLink."""


class Driver:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._count = 0
        self._resting: dict[int, float] = {}

    def count(self) -> int:
        if not self._child or self._child.poll() is not None:  # If it died between readings, no GPU is to blame.
            self._child = subprocess.Popen(
                _CHILD, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
            )
            answer = self._answer(_LOAD_SECONDS)
            if "error" in answer:
                self.close()
                raise GpulakeError(f"NVML is unavailable: {answer['error']}. Check the driver.")
            self._count = answer["count"]
        return self._count

    def read_all(self) -> list[list[UnitReading]]:
        """By GPU, the board and then its instances; nothing for one that cannot be read."""
        while True:
            index, count = 0, self.count()
            try:
                found = []
                for index in range(count):
                    found.append([] if self._resting.get(index, 0) > time.monotonic() else self._read(index))
                return found
            except SilentError:  # What was read before it is old by now, so start again.
                self._resting[index] = time.monotonic() + _REST_SECONDS
                log.warning(
                    f"GPU {index} hung or crashed the reader, and is left out for {_REST_SECONDS // 60} minutes."
                )

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()  # It may be stuck in the driver for good, so it is not waited for.

    def _read(self, index: int) -> list[UnitReading]:
        assert self._child and self._child.stdin
        try:
            self._child.stdin.write(b"%d\n" % index)
            self._child.stdin.flush()
        except OSError:
            pass  # It has ended, which the missing answer shows.
        units = self._answer(_HUNG_SECONDS)["units"]
        return [UnitReading(Device(**one["device"]), one["at"], one["values"], one["links"]) for one in units]

    def _answer(self, seconds: float) -> dict[str, Any]:
        assert self._child and self._child.stdout
        if not select.select([self._child.stdout], [], [], seconds)[0] or not (line := self._child.stdout.readline()):
            self.close()
            raise SilentError("The NVIDIA driver hung or crashed its reader. Check the kernel's log.")
        answer: dict[str, Any] = json.loads(line)
        return answer
