"""The exporter's child process. For each GPU number on its input it prints a line of JSON; it ends with its input."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import pynvml

from gpulake.tasks.sample.nvml import NoDriverError, Unit, open_driver, open_gpu, read_links

_REOPEN_SECONDS = 10  # MIG instances come and go.


def main() -> None:
    try:
        print(json.dumps({"count": open_driver()}), flush=True)
    except NoDriverError as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return
    gpus: dict[int, tuple[float, list[Unit]]] = {}
    for index in map(int, sys.stdin):
        found = []
        with suppress(pynvml.NVMLError, UnicodeDecodeError):
            opened, units = gpus.get(index, (-_REOPEN_SECONDS, []))
            if time.monotonic() - opened >= _REOPEN_SECONDS:
                known = {unit.identity: unit for unit in units}  # They hold the XID count and the last activity sample.
                gpus[index] = time.monotonic(), [known.get(unit.identity, unit) for unit in open_gpu(index)]
            found = list(_read(gpus[index][1]))
        print(json.dumps({"units": found}), flush=True)


def _read(units: list[Unit]) -> Iterator[dict[str, Any]]:
    for unit in units:
        at, sample = time.monotonic(), unit.read()
        if sample.lost:
            return
        links = read_links(unit) if unit.identity.gpu_instance is None else {}
        yield {"device": asdict(unit.identity), "at": at, "values": dict(sample.readings), "links": links}
