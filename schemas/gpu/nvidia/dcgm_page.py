"""dcgm-exporter's page, as gpulake's exporter and its demo write it."""

from gpulake.schemas.records.measurements import Device

FIELDS = {
    "DCGM_FI_DEV_GPU_UTIL": "Time during which a kernel ran, in percent.",
    "DCGM_FI_DEV_MEM_COPY_UTIL": "Time during which memory was read or written, in percent.",
    "DCGM_FI_DEV_ENC_UTIL": "Time during which the video encoder was busy, in percent.",
    "DCGM_FI_DEV_DEC_UTIL": "Time during which the video decoder was busy, in percent.",
    "DCGM_FI_DEV_FB_USED": "Memory in use, in MiB.",
    "DCGM_FI_DEV_FB_FREE": "Free memory, in MiB.",
    "DCGM_FI_DEV_FB_RESERVED": "Memory that the driver reserves, in MiB.",
    "DCGM_FI_DEV_POWER_USAGE": "The board's power, in W.",
    "DCGM_FI_DEV_ENFORCED_POWER_LIMIT": "The board's power limit, in W.",
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": "The board's energy since the driver loaded, in mJ.",
    "DCGM_FI_DEV_GPU_TEMP": "Temperature, in degrees Celsius.",
    "DCGM_FI_DEV_SM_CLOCK": "The SM clock, in MHz.",
    "DCGM_FI_DEV_MEM_CLOCK": "The memory clock, in MHz.",
    "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": "Why the clocks are lowered, as a bit mask.",
    "DCGM_FI_DEV_XID_ERRORS": "The code of the last XID error.",
    "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL": "Corrected ECC errors since the driver loaded.",
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": "Uncorrected ECC errors since the driver loaded.",
    "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": "Rows remapped after corrected errors.",
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": "Rows remapped after uncorrected errors.",
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": "The share of time in which the graphics engine was active.",
    "DCGM_FI_PROF_SM_ACTIVE": "The share of SMs that had a warp.",
    "DCGM_FI_PROF_SM_OCCUPANCY": "The share of warp slots in use.",
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": "The share of cycles in which tensor cores were active.",
    "DCGM_FI_PROF_DRAM_ACTIVE": "The share of memory bandwidth in use.",
    "DCGM_FI_PROF_PCIE_TX_BYTES": "Bytes a second sent over PCIe.",
    "DCGM_FI_PROF_PCIE_RX_BYTES": "Bytes a second received over PCIe.",
    "DCGM_FI_PROF_NVLINK_TX_BYTES": "Bytes a second sent over all NVLinks.",
    "DCGM_FI_PROF_NVLINK_RX_BYTES": "Bytes a second received over all NVLinks.",
}
"""With their help texts. The catalogue has their signals and kinds."""
LINK_FIELD = "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL"


def field_name(ending: str) -> str:
    return f"DCGM_FI_{ending}"


def device_labels(device: Device, host: str) -> dict[str, str]:
    has_index = device.gpu_index is not None
    labels = {
        "gpu": has_index and str(device.gpu_index),
        "UUID": device.gpu_uuid,
        "device": has_index and f"nvidia{device.gpu_index}",
        "modelName": device.model,
        "GPU_I_PROFILE": device.mig_profile,
        "GPU_I_ID": device.gpu_instance,
        "Hostname": host,
        "DCGM_FI_DRIVER_VERSION": device.driver,
    }
    return {name: str(text) for name, text in labels.items() if text}
