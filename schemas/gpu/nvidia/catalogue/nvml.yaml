# gpulake's NVML sampler. Values are stored in the driver's units, which the names give.
- defaults: {scope: gpu_instance, lowest: 0}
  metrics:
    nvml_memory_used_bytes: {signal: gpu_memory_used_bytes}
    nvml_memory_peak_bytes: {signal: gpu_memory_peak_bytes}  # of the memory in use, since the sample before
    nvml_memory_free_bytes: {signal: gpu_memory_free_bytes}
    nvml_memory_reserved_bytes: {signal: gpu_memory_reserved_bytes}
    # Old drivers cannot tell the memory that they reserve from the memory in use.
    nvml_memory_used_and_reserved_bytes: {signal: gpu_memory_used_and_reserved_bytes}
    nvml_graphics_active_percent: {signal: gpu_engine_active_ratio, scale: 0.01, highest: 100}
    nvml_sm_active_percent: {signal: gpu_sm_active_ratio, scale: 0.01, highest: 100}
    nvml_sm_occupancy_percent: {signal: gpu_sm_occupancy_ratio, scale: 0.01, highest: 100}
    nvml_tensor_active_percent: {signal: gpu_tensor_active_ratio, scale: 0.01, highest: 100}
    nvml_dram_active_percent: {signal: gpu_dram_active_ratio, scale: 0.01, highest: 100}
    nvml_process_count: {signal: gpu_process_count}
    nvml_process_memory_bytes: {signal: gpu_process_memory_bytes, scope: process}
    nvml_process_memory_peak_bytes: {signal: gpu_process_memory_peak_bytes, scope: process}  # since the sample before
    nvml_process_busy_percent: {signal: gpu_process_busy_ratio, scope: process, scale: 0.01, highest: 100}
    # gpulake's exporter. It is the highest of the last minute, so that a scrape finds it.
    gpulake_gpu_memory_peak_bytes: {signal: gpu_memory_recent_peak_bytes}
- defaults: {scope: gpu, lowest: 0}
  metrics:
    nvml_gpu_utilization_percent: {signal: gpu_busy_ratio, scale: 0.01, highest: 100}
    nvml_memory_utilization_percent: {signal: gpu_memory_busy_ratio, scale: 0.01, highest: 100}
    nvml_encoder_utilization_percent: {signal: gpu_encoder_busy_ratio, scale: 0.01, highest: 100}
    nvml_decoder_utilization_percent: {signal: gpu_decoder_busy_ratio, scale: 0.01, highest: 100}
    nvml_power_milliwatts: {signal: gpu_power_watts, scale: 0.001, highest: 5000000, refresh: 100ms}
    nvml_power_instant_milliwatts: {signal: gpu_power_instant_watts, scale: 0.001, highest: 5000000}
    nvml_power_limit_milliwatts: {signal: gpu_power_limit_watts, scale: 0.001, highest: 5000000}
    nvml_energy_millijoules: {signal: gpu_energy_joules, kind: counter, scale: 0.001, refresh: 100ms}
    nvml_sm_clock_megahertz: {signal: gpu_sm_clock_hertz, scale: 1000000, highest: 100000}
    nvml_memory_clock_megahertz: {signal: gpu_memory_clock_hertz, scale: 1000000, highest: 100000}
    nvml_temperature_celsius: {signal: gpu_temperature_celsius, highest: 150}
    nvml_clock_event_reasons: {signal: gpu_throttle_reasons, kind: state}
    # The sums of GPM's rates. In older runs they are the driver's 32-bit counters.
    nvml_pcie_tx_bytes: {signal: gpu_pcie_tx_bytes, kind: counter, wraps: true}
    nvml_pcie_rx_bytes: {signal: gpu_pcie_rx_bytes, kind: counter, wraps: true}
    nvml_pcie_tx_mebibytes_per_second: {signal: gpu_pcie_tx_bytes_per_second, scale: 1048576}
    nvml_pcie_rx_mebibytes_per_second: {signal: gpu_pcie_rx_bytes_per_second, scale: 1048576}
    nvml_pcie_tx_kilobytes_per_second: {signal: gpu_pcie_tx_bytes_per_second, scale: 1024}
    nvml_pcie_rx_kilobytes_per_second: {signal: gpu_pcie_rx_bytes_per_second, scale: 1024}
    nvml_nvlink_tx_kibibytes: {signal: gpu_nvlink_tx_bytes, kind: counter, scale: 1024}
    nvml_nvlink_rx_kibibytes: {signal: gpu_nvlink_rx_bytes, kind: counter, scale: 1024}
    nvml_ecc_corrected_errors: {signal: gpu_ecc_corrected_count, kind: counter}
    nvml_ecc_uncorrected_errors: {signal: gpu_ecc_uncorrected_count, kind: counter}
    nvml_remapped_rows_corrected: {signal: gpu_remapped_corrected_count, kind: counter}
    nvml_remapped_rows_uncorrected: {signal: gpu_remapped_uncorrected_count, kind: counter}
    nvml_xid_errors: {signal: gpu_xid_count, kind: counter}
    nvml_xid_last_code: {signal: gpu_xid_code, kind: state}
