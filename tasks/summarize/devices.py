"""A run's own GPUs: those that its processes used, or that a target's series describe."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gpulake.schemas.gpu.nvidia import NVML, as_nvml_spells
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import first_label
from gpulake.tasks.summarize.gpu_memory import is_neighbour
from gpulake.tasks.summarize.readings import Reading

_MEMORY_PARTS = ("gpu_memory_used_bytes", "gpu_memory_free_bytes", "gpu_memory_reserved_bytes")


def is_targets(reading: Reading, run: Run) -> bool:
    """Whether a series from Prometheus or a scrape is known to describe the system under test."""
    if reading.source in (NVML, "host"):
        return False
    if reading.source == "prometheus":
        return reading.query in run.narrowed
    return run.selection is None or run.selection.matches(reading.series)


def find_devices(run: Run, readings: Sequence[Reading]) -> Sequence[Device]:
    """With a target, this machine's GPUs are the load generator's, and are left out unless they are also the
    target's or are named in `gpus`."""
    if run.devices and run.subject != "target":
        return _those_it_used(run, readings)
    local = {(device.gpu_uuid, device.gpu_instance): device for device in run.devices}
    by_device: dict[tuple[str, str | None], list[Reading]] = defaultdict(list)
    for reading in readings:
        entity = reading.series.entity
        is_named = reading.source != NVML and entity.gpu_uuid in (run.gpus or ())
        # A pod that had the GPU only before or after the run is in the margin, and does not make it the run's.
        if entity.gpu_uuid and (is_named or is_targets(reading, run)) and _touches(reading, run):
            by_device[entity.gpu_uuid, entity.gpu_instance].append(reading)
    devices = {key: local.get(key) or _describe(*key, same) for key, same in by_device.items()}
    sliced = {uuid for uuid, instance in devices if instance is not None}
    for (uuid, instance), device in devices.items():
        is_wanted = run.gpus is None or bool({uuid, str(device.gpu_index)} & set(run.gpus))
        is_sliced_board = instance is None and uuid in sliced
        devices[uuid, instance] = replace(device, assigned=is_wanted and not is_sliced_board)
    named = {key: device for key, device in local.items() if device.assigned and run.gpus is not None}
    return sorted((devices | named).values(), key=lambda device: (device.gpu_uuid, device.gpu_instance or ""))


def _those_it_used(run: Run, readings: Sequence[Reading]) -> Sequence[Device]:
    """Where NVML lists its processes. GPUs that Slurm or `gpus` gave it are its own even when idle, unless it ran on
    others instead, as a container can."""
    used = {
        (reading.series.entity.gpu_uuid, reading.series.entity.gpu_instance)
        for reading in readings
        if reading.source == NVML and len(reading.ts) and _is_own_process(reading, run)
    }
    used -= {(device.gpu_uuid, None) for device in run.devices if device.gpu_instance is not None}
    given = {(device.gpu_uuid, device.gpu_instance) for device in run.devices if device.assigned}
    if not used or run.slurm or (run.gpus is not None and used & given):
        return run.devices
    return [replace(device, assigned=(device.gpu_uuid, device.gpu_instance) in used) for device in run.devices]


def _is_own_process(reading: Reading, run: Run) -> bool:
    owner = reading.series.label_map().get("owner")
    return owner in ("job", "server") or (owner == "unknown" and not is_neighbour(reading, run))


def _touches(reading: Reading, run: Run) -> bool:
    ts = reading.ts
    return not len(ts) or (ts[0] < run.lifetime.end and ts[-1] >= run.lifetime.start)


def _describe(uuid: str, instance: str | None, readings: list[Reading]) -> Device:
    labels = {name: value for reading in readings for name, value in reading.series.label_map().items()}
    index, model = first_label(labels, LABELS.gpu_index), first_label(labels, LABELS.model)
    parts = {
        reading.metric.signal: reading.values[0]
        for reading in readings
        if reading.metric.signal in _MEMORY_PARTS and len(reading.ts)
    }
    return Device(
        gpu_uuid=uuid,
        gpu_instance=instance,
        model=as_nvml_spells(model) if model else None,
        mig_profile=first_label(labels, LABELS.mig_profile) if instance else None,
        memory_bytes=round(sum(parts.values())) if parts.keys() >= set(_MEMORY_PARTS[:2]) else None,
        driver=first_label(labels, LABELS.driver),
        gpu_index=int(index) if index and index.isdecimal() else None,
    )
