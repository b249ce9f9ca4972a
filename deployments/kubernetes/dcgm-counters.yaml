# For clusters that run dcgm-exporter: the fields that the `dcgm` profile reads. The default list lacks SM activity,
# throttling and ECC. With the GPU Operator, create it in the operator's namespace and set dcgmExporter.config.name.
# It replaces the default list. The names are those from before DCGM 4.6, which later versions still take.
apiVersion: v1
kind: ConfigMap
metadata: {name: gpulake-dcgm-counters}
data:
  dcgm-metrics.csv: |
    DCGM_FI_DEV_FB_USED, gauge, Memory in use (MiB).
    DCGM_FI_DEV_FB_FREE, gauge, Free memory (MiB).
    DCGM_FI_DEV_FB_RESERVED, gauge, Memory that the driver reserves (MiB).
    DCGM_FI_DEV_GPU_UTIL, gauge, Time during which a kernel ran (%).
    DCGM_FI_DEV_MEM_COPY_UTIL, gauge, Time during which memory was read or written (%).
    DCGM_FI_DEV_ENC_UTIL, gauge, Time during which the video encoder worked (%).
    DCGM_FI_DEV_DEC_UTIL, gauge, Time during which the video decoder worked (%).
    DCGM_FI_PROF_SM_ACTIVE, gauge, The share of SMs that had a warp.
    DCGM_FI_PROF_SM_OCCUPANCY, gauge, The share of warp slots in use.
    DCGM_FI_PROF_GR_ENGINE_ACTIVE, gauge, The share of time in which the graphics engine was active.
    DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, gauge, The share of cycles in which tensor cores were active.
    DCGM_FI_PROF_DRAM_ACTIVE, gauge, The share of memory bandwidth in use.
    DCGM_FI_DEV_POWER_USAGE, gauge, The board's power (W).
    DCGM_FI_DEV_ENFORCED_POWER_LIMIT, gauge, The board's power limit (W).
    DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION, counter, The board's energy since the driver loaded (mJ).
    DCGM_FI_DEV_SM_CLOCK, gauge, The SM clock (MHz).
    DCGM_FI_DEV_MEM_CLOCK, gauge, The memory clock (MHz).
    DCGM_FI_DEV_GPU_TEMP, gauge, Temperature (C).
    DCGM_FI_DEV_MEMORY_TEMP, gauge, The memory's temperature (C).
    DCGM_FI_DEV_CLOCKS_EVENT_REASONS, gauge, Why the clocks are lowered (a bit mask).
    DCGM_FI_DEV_POWER_VIOLATION, counter, Time throttled by the power limit (ns).
    DCGM_FI_DEV_THERMAL_VIOLATION, counter, Time throttled by heat (ns).
    DCGM_FI_DEV_XID_ERRORS, gauge, The code of the last XID error.
    DCGM_FI_DEV_ECC_SBE_VOL_TOTAL, counter, Corrected ECC errors.
    DCGM_FI_DEV_ECC_DBE_VOL_TOTAL, counter, Uncorrected ECC errors.
    DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS, counter, Rows remapped after corrected errors.
    DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS, counter, Rows remapped after uncorrected errors.
    DCGM_FI_DEV_ROW_REMAP_FAILURE, gauge, Whether a row could not be remapped.
    DCGM_FI_DEV_ROW_REMAP_PENDING, gauge, Whether a row waits for a reset to be remapped.
    DCGM_FI_DEV_RETIRED_SBE, counter, Pages retired after corrected errors.
    DCGM_FI_DEV_RETIRED_DBE, counter, Pages retired after uncorrected errors.
    DCGM_FI_DEV_RETIRED_PENDING, gauge, Whether a page waits for a reset to be retired.
    DCGM_EXP_XID_ERRORS_COUNT, gauge, The XID errors of the last five minutes by code.
    DCGM_FI_DEV_PCIE_REPLAY_COUNTER, counter, Packets sent again over PCIe.
    DCGM_FI_PROF_PCIE_TX_BYTES, gauge, Bytes a second sent over PCIe.
    DCGM_FI_PROF_PCIE_RX_BYTES, gauge, Bytes a second received over PCIe.
    DCGM_FI_PROF_NVLINK_TX_BYTES, gauge, Bytes a second sent over NVLink.
    DCGM_FI_PROF_NVLINK_RX_BYTES, gauge, Bytes a second received over NVLink.
    DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL, gauge, Traffic over all NVLinks.
    DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, counter, Bad checksums in NVLink's flow control.
    DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, counter, Bad checksums in NVLink's data.
    DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, counter, Packets sent again over NVLink.
    DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, counter, Times that an NVLink had to recover.
    DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT, gauge, A switch's temperature (C).
    DCGM_FI_DEV_NVSWITCH_THROUGHPUT_TX, counter, What a switch has sent.
    DCGM_FI_DEV_NVSWITCH_THROUGHPUT_RX, counter, What a switch has received.
    DCGM_FI_DEV_NVSWITCH_LINK_THROUGHPUT_TX, counter, What a switch's link has sent.
    DCGM_FI_DEV_NVSWITCH_LINK_THROUGHPUT_RX, counter, What a switch's link has received.
    DCGM_FI_DEV_NVSWITCH_LINK_STATUS, gauge, The state of a switch's link.
    DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS, gauge, The code of a switch's last fatal error.
    DCGM_FI_DEV_NVSWITCH_NON_FATAL_ERRORS, gauge, The code of a switch's last error that was not fatal.
    DCGM_FI_DRIVER_VERSION, label, The driver's version.
