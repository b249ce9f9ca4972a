"""How HAMi, Volcano and KAI let a pod ask for a fraction of a GPU, as kube-state-metrics spells it."""

from collections.abc import Mapping
from typing import NamedTuple

from gpulake.base.text import MIB

ANNOTATIONS = ("annotation_gpu_fraction", "annotation_gpu_memory", "annotation_gpu_fraction_num_devices")
"""KAI's pods request no GPU. A reservation pod holds each one for them."""
RESERVATION_NAMESPACES = ("kai-resource-reservation", "runai-reservation")
MPS_LABEL = '"label_nvidia_com_gpu_sharing_strategy":"mps"'
"""As it stands in a node's labels."""

_COUNTS = ("nvidia_com_gpu", "volcano_sh_vgpu_number", "annotation_gpu_fraction_num_devices")
_SHARES = {
    "nvidia_com_gpucores": 0.01,
    "nvidia_com_gpumem_percentage": 0.01,
    "volcano_sh_vgpu_cores": 0.01,
    "annotation_gpu_fraction": 1,
}
MEBIBYTES = ("nvidia_com_gpumem", "volcano_sh_vgpu_memory", "annotation_gpu_memory")
RESOURCES = (*_COUNTS[1:], *_SHARES, *MEBIBYTES)


class Fraction(NamedTuple):
    devices: float
    part: float
    """Of each."""


def fraction_in(amounts: Mapping[str, float], memory_bytes: float | None) -> Fraction | None:
    """What a container keeps from others, by compute or by memory. None if it states no fraction that can be told."""
    parts = [amounts.get(name, 0) * scale for name, scale in _SHARES.items()]
    parts += [amounts.get(name, 0) * MIB / memory_bytes for name in MEBIBYTES if memory_bytes]
    devices = max(amounts.get(name, 0) for name in _COUNTS) or 1
    return Fraction(devices, min(max(parts), 1)) if max(parts) > 0 else None
