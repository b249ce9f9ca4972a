"""Which of the machine's GPUs are a run's own."""

from collections.abc import Mapping, Sequence

from gpulake.schemas.records.run import Device
from gpulake.tasks.launch.local import LaunchError

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def assign_gpus(devices: Sequence[Device], gpus: Sequence[str] | None, env: Mapping[str, str]) -> dict[str, str]:
    """Mark the run's devices, and return the variables that make CUDA use exactly those.

    CUDA can number cards differently from NVML, so the command is given UUIDs where they are known.
    """
    if not devices:
        return {} if gpus is None else {_VISIBLE: ",".join(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    if gpus is None and _VISIBLE not in env:
        for device in devices:
            device.assigned = device.gpu_instance is not None or not _instances(device, devices)
        return {}
    chosen: list[Device] = []
    for name in env[_VISIBLE].split(",") if gpus is None else gpus:
        if (found := _find(name.strip(), devices)) is None and gpus is None:
            break  # CUDA, too, ignores everything from the first name that it does not know.
        if found is None:
            known = ", ".join(f"{d.gpu_index} ({d.gpu_uuid})" if not d.mig_uuid else d.mig_uuid for d in devices)
            raise LaunchError(f'This machine has no GPU "{name}". Set `gpus` to some of: {known}.')
        chosen += [device for device in _instances(found, devices) or [found] if device not in chosen]
    for device in chosen:
        device.assigned = True
    by_uuid = {_VISIBLE: ",".join(device.mig_uuid or device.gpu_uuid for device in chosen)}
    # An inherited list is left as it is, unless CUDA's order could make it mean other cards.
    return by_uuid if gpus is not None or len({device.model for device in devices}) > 1 else {}


def _instances(board: Device, devices: Sequence[Device]) -> list[Device]:
    if board.gpu_instance is not None:
        return []
    return [device for device in devices if device.gpu_uuid == board.gpu_uuid and device.gpu_instance is not None]


def _find(name: str, devices: Sequence[Device]) -> Device | None:
    """By number, by the start of a UUID, or in the older form MIG-GPU-UUID/INSTANCE/COMPUTE."""
    board, _, rest = name.removeprefix("MIG-").partition("/")
    found = [
        device
        for device in devices
        if (device.gpu_instance is None and name == str(device.gpu_index))
        or (len(name) > 4 and (device.mig_uuid or device.gpu_uuid).startswith(name))
        or (device.gpu_uuid, device.gpu_instance) == (board, rest.partition("/")[0])
    ]
    return found[0] if len(found) == 1 else None
