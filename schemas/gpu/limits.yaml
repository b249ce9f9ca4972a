# The limits that hold for any vendor's GPU. limits.py says what the fields mean.
failed_health_check:
  finding: failed_health_check
  severity: critical
  signals: [gpu_healthy]
  is_passed_at_zero: true
  is_state: true
  detail: Its exporter marked it as unhealthy.
  next_step: Drain the node, read its kernel log, and reset the GPU.
uncorrectable_ecc:
  finding: uncorrectable_ecc
  severity: critical
  signals: [gpu_ecc_uncorrected_count_per_second]
  detail: Uncorrectable ECC errors rose by {growth:,.0f}.
  next_step: Drain the node and reset the GPU. Distrust what its pods computed then.
pcie_replays:  # The limit of DCGM's own health watch.
  finding: pcie_errors
  severity: warning
  signals: [gpu_pcie_replay_count_per_second]
  peak_from: 0.134
  growth_over: 8
  detail: PCIe replays rose by {growth:,.0f}, at over 8 a minute.
  next_step: Reseat the GPU, and check its slot or riser.
hot_chip: &heat
  finding: overheating
  severity: warning
  signals: [gpu_temperature_celsius]
  peak_from: 88
  detail: It reached {peak:.0f} °C.
  next_step: Check the node's airflow, fans and inlet temperature.
hot_spot:
  <<: *heat
  signals: [gpu_hotspot_temperature_celsius]
  peak_from: 100
  detail: Its hottest spot reached {peak:.0f} °C.
hot_memory:
  <<: *heat
  signals: [gpu_memory_temperature_celsius]
  peak_from: 95
  detail: Its memory reached {peak:.0f} °C.
time_slowed_by_heat:
  <<: *heat
  finding: thermal_slowdown
  signals: [gpu_thermal_throttled_seconds_per_second]
  peak_from: 0
  growth_over: 1
  detail: Heat held its clocks down for {growth:,.0f} s.
slowed_by_heat:
  <<: *heat
  finding: thermal_slowdown
  signals: [heat_bits]
  peak_from: 0
  detail: Heat held its clocks down, for up to {minutes:,.0f} minutes.
power_brake: &slowdown
  finding: hardware_slowdown
  severity: critical
  signals: [power_brake_bit]
  detail: The power brake cut its clocks by half or more, for up to {minutes:,.0f} minutes.
  next_step: Check the node's power supplies and the GPU's power cables.
slowed_by_hardware:  # A moment of it is an ordinary change of clock.
  <<: *slowdown
  signals: [gpu_hardware_slowdown_ratio]
  growth_over: 120
  detail: The hardware cut its clocks by half or more, for {growth:,.0f} s.
