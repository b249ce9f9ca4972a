about: GPUs, MIG instances, NVLink and NVSwitch, with the pods that use them, from dcgm-exporter
narrow: pod
queries:
  gpu_memory:
    expr: '{__name__=~"DCGM_FI_DEV_FB_(USED|FREE|RESERVED)"}'
    why: gives GPU memory peaks, without which no MIG slice can be sized
  gpu_busy:
    expr: '{__name__=~"DCGM_FI_DEV_(GPU_UTIL|GPU_UTIL_RATIO|MEM_COPY_UTIL)"}'
    optional: true
    why: shows how long whole GPUs are busy; MIG slices have only gpu_activity
  gpu_sm_active:
    expr: '{__name__=~"DCGM_FI_PROF_SM_(ACTIVE|UTIL_RATIO|OCCUPANCY)"}'
    optional: true
    why: shows how much of a GPU is at work, and is off in dcgm-exporter's default counters file
  gpu_activity:
    expr: '{__name__=~"DCGM_FI_PROF_((GR_ENGINE|DRAM)_(ACTIVE|UTIL_RATIO)|PIPE_TENSOR_ACTIVE|TENSOR_UTIL_RATIO)"}'
    optional: true
    why: shows engine, tensor and memory activity, and is the only sign of work on a MIG slice
  gpu_power:
    expr: '{__name__=~"DCGM_FI_DEV_(POWER_USAGE|BOARD_POWER_WATTS|ENFORCED_POWER_LIMIT)"}'
    why: gives mean power, and energy where there is no counter
  gpu_energy:
    expr: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
    optional: true
    why: gives energy exactly, rather than from sampled power
  gpu_clocks:
    expr: '{__name__=~"DCGM_FI_DEV_(SM|MEM)_CLOCK"}'
    optional: true
    why: explains slowdowns that the code did not cause
  gpu_temperature:
    expr: '{__name__=~"DCGM_FI_DEV_(GPU_TEMP|GPU_TEMP_CELSIUS|MEMORY_TEMP)"}'
    optional: true
    why: explains thermal throttling
  gpu_throttling:
    expr: '{__name__=~"DCGM_FI_DEV_(CLOCKS_EVENT_REASONS|CLOCK_THROTTLE_REASONS|(POWER|THERMAL)_VIOLATION)"}'
    optional: true
    why: lets a run's summary call out throttling, and is off in the default counters file
  gpu_errors:
    expr: '{__name__=~"DCGM_FI_DEV_(XID_ERRORS?|ECC_[SD]BE_VOL_TOTAL|(UN)?CORRECTABLE_REMAPPED_ROWS|ROW_REMAP_FAILURE|PCIE_REPLAY_COUNTER)"}'
    optional: true
    why: lets a run's summary call out XID and ECC errors
  gpu_links:
    expr: '{__name__=~"DCGM_FI_(PROF_(PCIE|NVLINK)_[TR]X_BYTES|DEV_NVLINK_.+)"}'
    optional: true
    why: shows PCIe and NVLink traffic and errors
  nvswitch:
    expr: '{__name__=~"DCGM_FI_DEV_NVSWITCH_.+"}'
    optional: true
    why: shows the switches of an HGX or DGX node and their links
