# ROCm's device-metrics-exporter. Its example configurations put `amd_` before each name. It types all as gauges.
# A partitioned card's own figures are on partition 0. The others have 0 for those, or no series.
- prefix: amd_
  defaults: {scope: gpu, lowest: 0}
  metrics:
    gpu_gfx_activity: {signal: gpu_busy_ratio, scale: 0.01, highest: 100, whole_gpu_only: true}
    gpu_umc_activity: {signal: gpu_memory_busy_ratio, scale: 0.01, highest: 100, whole_gpu_only: true}
    gpu_power_usage:
      {signal: gpu_power_watts, highest: 5000, sentinels: [0], aliases: [gpu_package_power, gpu_average_package_power]}
    gpu_energy_consumed: {signal: gpu_energy_joules, kind: counter, scale: 1.0e-6}
    # Each compute die has a series of its own, and the highest stands for the card.
    gpu_clock{clock_type="system"}:
      signal: gpu_sm_clock_hertz
      scale: 1000000
      highest: &fastest 10000
      aliases: ['gpu_clock{clock_type="GPU_CLOCK_TYPE_SYSTEM"}']
    gpu_clock{clock_type="memory"}:
      signal: gpu_memory_clock_hertz
      scale: 1000000
      highest: *fastest
      aliases: ['gpu_clock{clock_type="GPU_CLOCK_TYPE_MEMORY"}']
    gpu_clock: {signal: gpu_other_clock_hertz, scale: 1000000, highest: *fastest, per: [clock_type, clock_index]}
    gpu_edge_temperature: {signal: gpu_temperature_celsius, highest: 150, sentinels: [0]}
    gpu_junction_temperature: {signal: gpu_hotspot_temperature_celsius, highest: 150, sentinels: [0]}
    gpu_memory_temperature: {signal: gpu_memory_temperature_celsius, highest: 150, sentinels: [0]}
    gpu_violation_ppt_residency_percentage: {signal: gpu_power_throttled_seconds_per_second, scale: 0.01, highest: 100}
    gpu_violation_socket_thermal_residency_percentage:
      signal: gpu_thermal_throttled_seconds_per_second
      scale: 0.01
      highest: 100
      aliases: [gpu_violation_hbm_thermal_residency_percentage, gpu_violation_vr_thermal_residency_percentage]
    gpu_violation_processor_hot_residency_percentage: {signal: gpu_hardware_slowdown_ratio, scale: 0.01, highest: 100}
    gpu_ecc_correct_total: {signal: gpu_ecc_corrected_count, kind: counter}
    gpu_ecc_uncorrect_total: {signal: gpu_ecc_uncorrected_count, kind: counter}
    pcie_replay_count: {signal: gpu_pcie_replay_count, kind: counter}

- prefix: amd_
  defaults: {scope: gpu_instance, lowest: 0}
  metrics:
    gpu_used_vram: {signal: gpu_memory_used_bytes, scale: 1048576, highest: &four_tebibytes 4194304}
    gpu_free_vram: {signal: gpu_memory_free_bytes, scale: 1048576, highest: *four_tebibytes}
    gpu_total_vram: {signal: gpu_memory_total_bytes, scale: 1048576, highest: *four_tebibytes}
    gpu_health: {signal: gpu_healthy, kind: state, highest: 1}
    # Only this tells of a partition's work. Its busiest die stands for it.
    gpu_gfx_busy_instantaneous{gpu_compute_partition_type="cpx"}:
      signal: gpu_engine_active_ratio
      scale: 0.01
      highest: 100
      aliases:
        - gpu_gfx_busy_instantaneous{gpu_compute_partition_type="dpx"}
        - gpu_gfx_busy_instantaneous{gpu_compute_partition_type="tpx"}
        - gpu_gfx_busy_instantaneous{gpu_compute_partition_type="qpx"}
    gpu_gfx_busy_instantaneous: {signal: gpu_die_busy_ratio, scale: 0.01, highest: 100, per: [xcc_index]}
    gpu_prof_tensor_active_percent: {signal: gpu_tensor_active_ratio, scale: 0.01, highest: 100}
    gpu_prof_occupancy_percent: {signal: gpu_sm_occupancy_ratio, scale: 0.01, highest: 100}
    # The time in which vector units work, which is not what DCGM calls SM activity.
    gpu_prof_sm_active: {signal: gpu_vector_active_ratio, scale: 0.01, highest: 100}
