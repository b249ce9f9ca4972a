"""Which of the machine's GPUs are a run's own, and what its CPU is."""

import platform
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpulake.base.errors import LaunchError
from gpulake.schemas.records.measurements import Device

_VISIBLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Assignment:
    devices: Sequence[Device]
    """All of the machine's, with the run's own marked."""
    env: Mapping[str, str]
    """The variables that make CUDA use exactly those."""


def assign_gpus(devices: Sequence[Device], gpus: Sequence[str] | None, env: Mapping[str, str]) -> Assignment:
    """CUDA can number cards differently from NVML, so the command is given UUIDs where they are known."""
    if not devices:
        return Assignment([], {} if gpus is None else {_VISIBLE: ",".join(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    if gpus is not None:
        chosen = _named(gpus, devices, is_strict=True)
    elif _VISIBLE in env:
        chosen = _named(env[_VISIBLE].split(","), devices, is_strict=False)
    else:
        chosen = [device for device in devices if not _instances(device, devices)]
    marked = [replace(device, assigned=device in chosen) for device in devices]

    # An inherited list is left as it is, unless CUDA's order could make it mean other cards.
    has_mixed_models = len({device.model for device in devices}) > 1
    if gpus is not None or (_VISIBLE in env and has_mixed_models):
        return Assignment(marked, {_VISIBLE: ",".join(device.mig_uuid or device.gpu_uuid for device in chosen)})
    return Assignment(marked, {})


def _named(names: Sequence[str], devices: Sequence[Device], is_strict: bool) -> list[Device]:
    """A sliced board stands for its slices."""
    chosen: list[Device] = []
    for name in names:
        named = _find(name.strip(), devices)
        if named is None and is_strict:
            known = ", ".join(device.mig_uuid or f"{device.gpu_index} ({device.gpu_uuid})" for device in devices)
            raise LaunchError(f'This machine has no GPU "{name}". Set `gpus` to some of: {known}.')
        if named is None:
            break  # CUDA, too, ignores everything from the first name that it does not know.
        chosen += [device for device in _instances(named, devices) or [named] if device not in chosen]
    return chosen


def _instances(board: Device, devices: Sequence[Device]) -> list[Device]:
    if board.gpu_instance is not None:
        return []
    return [device for device in devices if device.gpu_uuid == board.gpu_uuid and device.gpu_instance is not None]


def _find(name: str, devices: Sequence[Device]) -> Device | None:
    """By number, by the start of a UUID, or in the older form MIG-GPU-UUID/INSTANCE/COMPUTE."""
    board, _, rest = name.removeprefix("MIG-").partition("/")
    matching = [
        device
        for device in devices
        if (device.gpu_instance is None and name == str(device.gpu_index))
        or (len(name) > 4 and (device.mig_uuid or device.gpu_uuid).startswith(name))
        or (device.gpu_uuid, device.gpu_instance) == (board, rest.partition("/")[0])
    ]
    return matching[0] if len(matching) == 1 else None


def cpu_model() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(match[1].split())
    return platform.processor() or platform.machine()
