# What each limit in tasks/models/health/passed_limits.sql means. A detail may name that model's columns.
limits:
  uncorrectable_ecc:
    finding: uncorrectable_ecc
    severity: critical
    detail: Uncorrectable ECC errors rose by {growth:,.0f}.
    next_step: Drain the node and reset the GPU. Distrust what its pods computed then.
  row_remap_failure:
    finding: row_remap_failure
    severity: critical
    detail: A row of its memory could not be remapped.
    next_step: Take the GPU out of service, and have it replaced.
  row_remap:
    finding: row_remap
    severity: warning
    detail: Remapped rows of memory rose by {growth:,.0f}.
    next_step: Reset the GPU when it is next free, so that the remapping takes effect.
  pcie_replays:
    finding: pcie_errors
    severity: warning
    detail: PCIe replays rose by {growth:,.0f}, at over 8 a minute.
    next_step: Reseat the GPU, and check its slot or riser.
  nvlink_replays: &nvlink
    finding: nvlink_errors
    severity: warning
    detail: NVLink replays and recoveries rose by {growth:,.0f}.
    next_step: Run `nvidia-smi nvlink -e` and `dcgmi diag -r 3` on the node.
  many_crc_errors:
    <<: *nvlink
    detail: NVLink CRC errors rose by {growth:,.0f}, at over 100 a second.
  few_crc_errors:
    finding: nvlink_errors
    severity: info
    detail: NVLink CRC errors rose by {growth:,.0f}. The link corrects so few by itself.
    next_step: Nothing, unless they grow faster.
  hot_chip: &heat
    finding: overheating
    severity: warning
    detail: It reached {peak:.0f} °C.
    next_step: Check the node's airflow, fans and inlet temperature.
  hot_memory:
    <<: *heat
    detail: Its memory reached {peak:.0f} °C.
  time_slowed_by_heat:
    <<: *heat
    finding: thermal_slowdown
    detail: Heat held its clocks down for {growth:,.0f} s.
  slowed_by_heat:
    <<: *heat
    finding: thermal_slowdown
    detail: Heat held its clocks down, for up to {minutes:,.0f} minutes.
  slowed_by_hardware:
    finding: hardware_slowdown
    severity: critical
    detail: The hardware or the power brake cut its clocks by half or more, for up to {minutes:,.0f} minutes.
    next_step: Check the node's power supplies and the GPU's power cables.

# By code, after NVIDIA's catalogue: meaning, severity and next step. `info` is an application's fault.
xids:
  13: [a kernel raised an exception, info,
    &mend "Restart the application, and check it with compute-sanitizer if this recurs. The GPU is sound."]
  31: [a kernel used an illegal address, info, *mend]
  43: [an application's fault stopped its work, info, *mend]
  45: [the driver cleaned up after an application that was stopped, info, "Nothing, unless others follow."]
  48: [a double-bit ECC error, critical, &reset "Drain the node and reset the GPU. If this recurs, run `dcgmi diag -r 3`."]
  61: [an internal microcontroller met a breakpoint, critical, *reset]
  62: [an internal microcontroller halted, critical, *reset]
  63: [a row of memory is to be remapped, warning, Reset the GPU when it is next free.]
  64: [a row of memory could not be remapped, critical, *reset]
  68: [the video decoder raised an exception, info, *mend]
  69: [a graphics command was invalid, info, *mend]
  74: [an NVLink error, critical, "Drain the node, reset the GPU, and check `nvidia-smi nvlink -e`."]
  79: [the GPU has fallen off the bus, critical, "Drain and restart the node, and check its PCIe and power."]
  92: [single-bit ECC errors are frequent, warning, Run `dcgmi diag -r 3` when the GPU is next free.]
  94: ["an ECC error, contained to one application", warning, "Restart it, and reset the GPU when it is free."]
  95: [an ECC error that was not contained, critical, *reset]
  109: [a context switch timed out, warning, *reset]
  119: [the GPU's system processor did not answer, critical, *reset]
  120: [the GPU's system processor failed, critical, *reset]
  140: [an ECC error that the driver could not recover from, critical, *reset]
  143: [the GPU failed to start, critical, *reset]
  154: [another XID calls for recovery, critical, Do what the node's kernel log says beside this XID.]
