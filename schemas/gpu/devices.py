"""What holds for any vendor's GPU, as each vendor's folder tells it."""

from collections.abc import Collection

from gpulake.schemas.gpu import amd, nvidia
from gpulake.schemas.gpu.nvidia import mig

DEVICE_RESOURCES = f"{nvidia.DEVICE_RESOURCES}|{amd.DEVICE_RESOURCES}"
"""A pattern for the resources that count GPUs or slices."""
WHOLE_GPU_RESOURCES = (*nvidia.WHOLE_GPU_RESOURCES, *amd.WHOLE_GPU_RESOURCES)
"""As kube-state-metrics spells them."""
device_in_labels = amd.device_of
"""For an exporter whose labels need have no UUID."""


def gpu_resource(name: str) -> str | None:
    """gpulake's name for a resource of Kubernetes that counts GPUs or slices."""
    return nvidia.gpu_resource(name) or amd.gpu_resource(name)


def kubernetes_name(resource: str) -> str:
    return resource if "/" in resource else nvidia.DOMAIN + resource


def whole_resource(model: str | None) -> str:
    return amd.GPU if amd.is_model(model) else "gpu"


def device_resource(model: str | None, profile: str | None, offered: Collection[str]) -> str:
    """By which a node that offers those resources gives a GPU, or a slice."""
    if amd.is_model(model) or any(map(amd.gpu_resource, offered)):
        return amd.device_resource(profile, offered)
    return nvidia.slice_resource(profile) if profile else "gpu"


def profile_of(resource: str) -> str | None:
    """None if it counts whole GPUs."""
    if resource.startswith("mig-"):
        return resource.removeprefix("mig-").removesuffix(nvidia.SHARED)
    return resource.removeprefix(amd.DOMAIN) if (amd.share_of_gpu(None, resource) or 1) < 1 else None


def share_of_gpu(model: str | None, profile: str) -> float:
    """Of a slice or a partition."""
    return amd.share_of_gpu(model, profile) or mig.share_of_gpu(model, profile)
