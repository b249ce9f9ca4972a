"""NVIDIA's names: of NVML as a source, of dcgm-exporter's labels, and of GPUs in Kubernetes.

Its metrics are in `catalogue/`, and what to ask Prometheus in `profiles/`.
"""

import re

NVML = "nvml"
"""The source of a run's own readings of its GPUs."""
NVML_ENERGY, NVML_POWER = "nvml_energy_millijoules", "nvml_power_milliwatts"
NVML_ENERGY_SPACING = 10_000
"""Milliseconds between readings of the counter. It is also read just before and just after the command."""
NVML_WHOLE_PCIE_RATE = "nvml_pcie_rx_mebibytes_per_second"
"""From GPM, whose rates cover all of the time. Other cards give a rate for 20 ms now and then."""

# The bits of the clock-event mask that slow a GPU. The others say that it is idle, or that someone set its clocks.
POWER_CAP_BIT, SLOWDOWN_BIT, HEAT_BITS, POWER_BRAKE_BIT = 0x4, 0x8, 0x60, 0x80

XID_LABEL = "xid"

POD_LABELS_SETTING = "DCGM_EXPORTER_KUBERNETES=true"
JOB_LABEL = "hpc_job"
JOB_LABELS_SETTING = "DCGM_HPC_JOB_MAPPING_DIR"
ACTIVITY_FIELDS = "DCGM_FI_PROF_SM_ACTIVE or GR_ENGINE_ACTIVE"
REPLICA_LABEL = "vgpu"
"""dcgm-exporter's, on a time-sliced GPU."""

DOMAIN = "nvidia.com/"
GPU = f"{DOMAIN}gpu"
SHARED = ".shared"
"""Ends the name of a resource that counts replicas of a time-sliced GPU or slice, not devices."""
PRODUCT_LABEL, STRATEGY_LABEL = f"{DOMAIN}gpu.product", f"{DOMAIN}mig.strategy"
NODE_LABELS = (STRATEGY_LABEL, PRODUCT_LABEL, f"{DOMAIN}gpu.count", f"{DOMAIN}gpu.replicas")
"""From GPU feature discovery."""
STATE_METRICS_DOMAIN = "nvidia_com_"
WHOLE_GPU_RESOURCES = (f"{STATE_METRICS_DOMAIN}gpu", f"{STATE_METRICS_DOMAIN}gpu_shared")
"""As kube-state-metrics spells them."""
DEVICE_RESOURCES = r"nvidia[._]com[/_](gpu([._]shared)?|mig[-_].*)"
CLAIM_LABEL = "dra_claim_name"
"""dcgm-exporter's, on a GPU that a pod holds through a DRA claim."""


def gpu_resource(name: str) -> str | None:
    """`gpu` or `mig-1g.10gb`, from Kubernetes's spelling or kube-state-metrics's. Either may end in `.shared`."""
    if match := re.fullmatch(r"nvidia[._]com[/_]mig[-_]((?:\d+c[._])?\d+g[._]\d+gb.*)", name):
        return slice_resource(match[1])
    if match := re.fullmatch(r"nvidia[._]com[/_]gpu([._]shared)?", name):
        return f"gpu{SHARED}" if match[1] else "gpu"
    return None


def slice_resource(profile: str) -> str:
    """The device plug-in writes the profile `1g.10gb+me` as `mig-1g.10gb.me`."""
    return "mig-" + re.sub(r"[_+]", ".", profile)


def claim_request(profile: str | None) -> str:
    """What a DRA claim asks for to get a slice, or a whole GPU."""
    if profile is None:
        return "`deviceClassName: gpu.nvidia.com`"
    selector = f"device.attributes['gpu.nvidia.com'].profile == '{profile}'"
    return f"`deviceClassName: mig.nvidia.com` and the selector `{selector}`"


def product_label(model: str, profile: str | None = None) -> str:
    """The `PRODUCT_LABEL` of a node. It has a profile where slices are offered as whole GPUs, under `single`."""
    return "-".join([*model.split(), *(("MIG", profile) if profile else ())])


def as_nvml_spells(model: str) -> str:
    """Some exporters write dashes for all the spaces, and runs are compared by this name. Up to the A100, NVML's
    own names have dashes before the form factor and the size."""
    if " " in model or model[0].isdigit():
        return model
    has_own_dashes = any(part in model for part in ("-SXM", "-PCIE-", "-PG"))
    return model.replace("-", " ", 1 if has_own_dashes else -1)
