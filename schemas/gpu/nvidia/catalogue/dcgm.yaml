# dcgm-exporter. It renews its values every 30 s, however often it is scraped.
# DCGM's marks for "no reading" leak out as numbers. The 32-bit ones are fair values of a large counter.
# DCGM 4.6 renamed fields: those are the aliases. DCGM 4.7 added fields in base units: those have entries of their own.
- defaults:
    scope: gpu
    lowest: 0
    refresh: 30s
    sentinels: &blanks [2147483632, 2147483633, 2147483634, 2147483635, 4294967295,
      140737488355328, 140737488355329, 140737488355330, 140737488355331, 9223372036854775792]
  metrics:
    DCGM_FI_DEV_GPU_UTIL: {signal: gpu_busy_ratio, scale: 0.01, highest: 100, whole_gpu_only: true}
    # From 0 to 100 in DCGM 4.6, where it is another name for the field above. From 0 to 1 since DCGM 4.7.
    DCGM_FI_DEV_GPU_UTIL_RATIO: {signal: gpu_busy_ratio, may_be_percent: true, highest: 100, whole_gpu_only: true}
    # Activity on the memory bus. It says nothing about how much memory is in use.
    DCGM_FI_DEV_MEM_COPY_UTIL: {signal: gpu_memory_busy_ratio, scale: 0.01, highest: 100, whole_gpu_only: true}
    DCGM_FI_DEV_MEMORY_UTIL_RATIO: {signal: gpu_memory_busy_ratio, highest: 1, whole_gpu_only: true}
    DCGM_FI_DEV_ENC_UTIL: {signal: gpu_encoder_busy_ratio, scale: 0.01, highest: 100, whole_gpu_only: true}
    DCGM_FI_DEV_ENC_UTIL_RATIO: {signal: gpu_encoder_busy_ratio, highest: 1, whole_gpu_only: true}
    DCGM_FI_DEV_DEC_UTIL: {signal: gpu_decoder_busy_ratio, scale: 0.01, highest: 100, whole_gpu_only: true}
    DCGM_FI_DEV_DEC_UTIL_RATIO: {signal: gpu_decoder_busy_ratio, highest: 1, whole_gpu_only: true}
    DCGM_FI_DEV_POWER_USAGE: {signal: gpu_power_watts, highest: 5000, aliases: [DCGM_FI_DEV_BOARD_POWER_WATTS]}
    DCGM_FI_DEV_ENFORCED_POWER_LIMIT:
      {signal: gpu_power_limit_watts, highest: 5000, aliases: [DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS]}
    DCGM_FI_DEV_GPU_TEMP: {signal: gpu_temperature_celsius, highest: 150, aliases: [DCGM_FI_DEV_GPU_TEMP_CELSIUS]}
    # A card without the sensor reports 0.
    DCGM_FI_DEV_MEMORY_TEMP:
      signal: gpu_memory_temperature_celsius
      highest: 150
      sentinels: [0, 2147483632, 2147483633, 2147483634, 2147483635, 9223372036854775792]
      aliases: [DCGM_FI_DEV_MEMORY_TEMP_CELSIUS]
    DCGM_FI_DEV_SM_CLOCK: {signal: gpu_sm_clock_hertz, scale: 1000000, highest: 100000}
    DCGM_FI_DEV_SM_CLOCK_HERTZ: {signal: gpu_sm_clock_hertz, highest: 1.0e+11}
    DCGM_FI_DEV_MEM_CLOCK: {signal: gpu_memory_clock_hertz, scale: 1000000, highest: 100000}
    DCGM_FI_DEV_MEMORY_CLOCK_HERTZ: {signal: gpu_memory_clock_hertz, highest: 1.0e+11}
    DCGM_FI_DEV_CLOCKS_EVENT_REASONS:
      {signal: gpu_throttle_reasons, kind: state, aliases: [DCGM_FI_DEV_CLOCK_THROTTLE_REASONS]}
    DCGM_FI_DEV_XID_ERRORS: {signal: gpu_xid_code, kind: state, aliases: [DCGM_FI_DEV_XID_ERROR]}
    DCGM_FI_DEV_ROW_REMAP_FAILURE: {signal: gpu_remap_failed, kind: state, aliases: [DCGM_FI_DEV_ROW_REMAP_FAILED]}
    DCGM_EXP_XID_ERRORS_COUNT: {signal: gpu_xid_window_count, kind: state, per: [xid]}  # in the last five minutes
    DCGM_EXP_XID_ERRORS_TOTAL: {signal: gpu_xid_code_count, kind: counter, per: [xid]}
    DCGM_FI_DEV_ROW_REMAP_PENDING: {signal: gpu_remap_pending, kind: state}
    DCGM_FI_DEV_RETIRED_PENDING: {signal: gpu_retirement_pending, kind: state, aliases: [DCGM_FI_DEV_PAGE_RETIRED_PENDING]}
    DCGM_FI_DEV_RETIRED_SBE:
      {signal: gpu_retired_corrected_count, kind: counter, aliases: [DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL]}
    DCGM_FI_DEV_RETIRED_DBE:
      {signal: gpu_retired_uncorrected_count, kind: counter, aliases: [DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL]}
    DCGM_FI_DEV_VGPU_LICENSE_STATUS: {signal: gpu_vgpu_licensed, kind: state}
    DCGM_FI_DEV_PCIE_REPLAY_COUNTER:
      {signal: gpu_pcie_replay_count, kind: counter, aliases: [DCGM_FI_DEV_PCIE_REPLAY_TOTAL]}
    DCGM_FI_DEV_ECC_SBE_VOL_TOTAL: {signal: gpu_ecc_corrected_count, kind: counter}
    DCGM_FI_DEV_ECC_DBE_VOL_TOTAL: {signal: gpu_ecc_uncorrected_count, kind: counter}
    DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS:
      {signal: gpu_remapped_corrected_count, kind: counter, aliases: [DCGM_FI_DEV_ROW_REMAP_CORRECTABLE_TOTAL]}
    DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS:
      {signal: gpu_remapped_uncorrected_count, kind: counter, aliases: [DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL]}

- defaults:
    scope: gpu
    lowest: 0
    refresh: 30s
    sentinels: &wide_blanks [140737488355328, 140737488355329, 140737488355330, 140737488355331, 9223372036854775792]
  metrics:
    DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION: {signal: gpu_energy_joules, kind: counter, scale: 0.001}
    DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL: {signal: gpu_energy_joules, kind: counter}
    # Nanoseconds, though older HELP lines say microseconds.
    DCGM_FI_DEV_POWER_VIOLATION: {signal: gpu_power_throttled_seconds, kind: counter, scale: 1.0e-9}
    DCGM_FI_DEV_THERMAL_VIOLATION: {signal: gpu_thermal_throttled_seconds, kind: counter, scale: 1.0e-9}
    DCGM_FI_DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL: {signal: gpu_power_throttled_seconds, kind: counter}
    DCGM_FI_DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL: {signal: gpu_thermal_throttled_seconds, kind: counter}
    # These are rates, though often typed as counters.
    DCGM_FI_PROF_PCIE_TX_BYTES: {signal: gpu_pcie_tx_bytes_per_second}
    DCGM_FI_PROF_PCIE_RX_BYTES: {signal: gpu_pcie_rx_bytes_per_second}
    DCGM_FI_PROF_NVLINK_TX_BYTES: {signal: gpu_nvlink_tx_bytes_per_second}
    DCGM_FI_PROF_NVLINK_RX_BYTES: {signal: gpu_nvlink_rx_bytes_per_second}
    # DCGM states no exact unit for the older field, so the two are different signals.
    DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL:
      {signal: gpu_nvlink_bandwidth, per: [nvlink], aliases: [DCGM_FI_DEV_NVLINK_THROUGHPUT_TOTAL]}
    DCGM_FI_DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND: {signal: gpu_nvlink_bytes_per_second, per: [nvlink]}

- defaults: {scope: gpu, kind: counter, per: [nvlink], lowest: 0, refresh: 30s, sentinels: *blanks}
  metrics:
    DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL:
      {signal: gpu_nvlink_flit_error_count, aliases: [DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL]}
    DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL:
      {signal: gpu_nvlink_data_error_count, aliases: [DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL]}
    DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL:
      {signal: gpu_nvlink_replay_count, aliases: [DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL]}
    DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL:
      {signal: gpu_nvlink_recovery_count, aliases: [DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL]}

- defaults: {scope: gpu_instance, lowest: 0, refresh: 30s, sentinels: *blanks}
  metrics:
    DCGM_FI_DEV_FB_USED: {signal: gpu_memory_used_bytes, scale: 1048576, highest: 4194304}
    DCGM_FI_DEV_FB_FREE: {signal: gpu_memory_free_bytes, scale: 1048576, highest: 4194304}
    DCGM_FI_DEV_FB_RESERVED: {signal: gpu_memory_reserved_bytes, scale: 1048576, highest: 4194304}
    DCGM_FI_DEV_FB_USED_BYTES: {signal: gpu_memory_used_bytes, highest: &four_tebibytes 4398046511104}
    DCGM_FI_DEV_FB_FREE_BYTES: {signal: gpu_memory_free_bytes, highest: *four_tebibytes}
    DCGM_FI_DEV_FB_RESERVED_BYTES: {signal: gpu_memory_reserved_bytes, highest: *four_tebibytes}
    # On A100 slices these can pass 1. That is kept, since dropping it would make a busy slice look idle.
    DCGM_FI_PROF_GR_ENGINE_ACTIVE:
      {signal: gpu_engine_active_ratio, highest: 8, aliases: [DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO]}
    DCGM_FI_PROF_SM_ACTIVE: {signal: gpu_sm_active_ratio, highest: 8, aliases: [DCGM_FI_PROF_SM_UTIL_RATIO]}
    DCGM_FI_PROF_SM_OCCUPANCY: {signal: gpu_sm_occupancy_ratio, highest: 8, aliases: [DCGM_FI_PROF_SM_OCCUPANCY_RATIO]}
    DCGM_FI_PROF_PIPE_TENSOR_ACTIVE:
      {signal: gpu_tensor_active_ratio, highest: 8, aliases: [DCGM_FI_PROF_TENSOR_UTIL_RATIO]}
    DCGM_FI_PROF_DRAM_ACTIVE: {signal: gpu_dram_active_ratio, highest: 8, aliases: [DCGM_FI_PROF_DRAM_UTIL_RATIO]}

# NVSwitches and their links belong to a node, not to a GPU. Their throughput counters have no stated unit.
- defaults: {scope: node, lowest: 0, refresh: 30s, sentinels: *wide_blanks}
  metrics:
    DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT:
      {signal: nvswitch_temperature_celsius, highest: 150, sentinels: *blanks, aliases: [DCGM_FI_DEV_NVSWITCH_TEMP_CELSIUS]}
    DCGM_FI_DEV_NVSWITCH_THROUGHPUT_TX: {signal: nvswitch_tx_throughput, kind: counter}
    DCGM_FI_DEV_NVSWITCH_THROUGHPUT_RX: {signal: nvswitch_rx_throughput, kind: counter}
    DCGM_FI_DEV_NVSWITCH_LINK_THROUGHPUT_TX: {signal: nvswitch_link_tx_throughput, kind: counter}
    DCGM_FI_DEV_NVSWITCH_LINK_THROUGHPUT_RX: {signal: nvswitch_link_rx_throughput, kind: counter}
    DCGM_FI_DEV_NVSWITCH_LINK_STATUS: {signal: nvswitch_link_status, kind: state, lowest: -1, sentinels: *blanks}
    DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS:
      {signal: nvswitch_fatal_code, kind: state, sentinels: *blanks, aliases: [DCGM_FI_DEV_SXID_FATAL_ERROR]}
    DCGM_FI_DEV_NVSWITCH_NON_FATAL_ERRORS:
      {signal: nvswitch_non_fatal_code, kind: state, sentinels: *blanks, aliases: [DCGM_FI_DEV_SXID_NON_FATAL_ERROR]}

# gpulake makes these for `usage`, from the last XID and from the clock events.
- defaults: {scope: gpu, kind: state}
  metrics:
    gpulake_xid_raised: {signal: gpu_xid_raised, per: [xid]}
    gpulake_hardware_slowdown: {signal: gpu_hardware_slowdown_ratio}
