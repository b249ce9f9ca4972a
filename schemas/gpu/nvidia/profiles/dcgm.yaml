about: GPUs, MIG instances, NVLink and NVSwitch, with the pods that use them, from dcgm-exporter
narrow: pod
queries:
  gpu_memory:
    expr: '{__name__=~"DCGM_FI_DEV_FB_(USED|FREE|RESERVED)(_BYTES)?"}'
    why: gives GPU memory peaks, without which no MIG slice can be sized
  gpu_memory_peaks:
    expr: gpulake_gpu_memory_peak_bytes
    optional: true
    why: gives the peaks between scrapes, which only `gpulake exporter` offers
  gpu_busy:
    expr: '{__name__=~"DCGM_FI_DEV_((GPU|ENC|DEC)_UTIL(_RATIO)?|MEM_COPY_UTIL|MEMORY_UTIL_RATIO)"}'
    optional: true
    why: shows how long whole GPUs and their video engines are busy; MIG slices have only gpu_activity
  gpu_sm_active:
    expr: '{__name__=~"DCGM_FI_PROF_SM_(ACTIVE|UTIL_RATIO|OCCUPANCY(_RATIO)?)"}'
    optional: true
    why: shows how much of a GPU is at work, and is off in dcgm-exporter's default counters file
  gpu_activity:
    expr: '{__name__=~"DCGM_FI_PROF_((GR_ENGINE|DRAM)_(ACTIVE|UTIL_RATIO)|PIPE_TENSOR_ACTIVE|TENSOR_UTIL_RATIO)"}'
    optional: true
    why: shows engine, tensor and memory activity, and is the only sign of work on a MIG slice
  gpu_power:
    expr: '{__name__=~"DCGM_FI_DEV_(POWER_USAGE|BOARD_POWER_WATTS|ENFORCED_POWER_LIMIT|BOARD_POWER_LIMIT_ENFORCED_WATTS)"}'
    why: gives mean power, and energy where there is no counter
  gpu_energy:
    expr: '{__name__=~"DCGM_FI_DEV_(TOTAL_ENERGY_CONSUMPTION|GPU_ENERGY_JOULES_TOTAL)"}'
    optional: true
    why: gives energy exactly, rather than from sampled power
  gpu_clocks:
    expr: '{__name__=~"DCGM_FI_DEV_((SM|MEM)_CLOCK|(SM|MEMORY)_CLOCK_HERTZ)"}'
    optional: true
    why: explains slowdowns that the code did not cause
  gpu_temperature:
    expr: '{__name__=~"DCGM_FI_DEV_(GPU|MEMORY)_TEMP(_CELSIUS)?"}'
    optional: true
    why: explains thermal throttling
  gpu_throttling:
    expr: '{__name__=~"DCGM_FI_DEV_(CLOCKS_EVENT_REASONS|CLOCK_THROTTLE_REASONS|(POWER|THERMAL)_VIOLATION|GPU_(POWER|THERMAL)_THROTTLE_SECONDS_TOTAL)"}'
    optional: true
    why: lets a run's summary call out throttling, and is off in the default counters file
  gpu_errors:
    expr: '{__name__=~"DCGM_EXP_XID_ERRORS_(COUNT|TOTAL)|DCGM_FI_DEV_(XID_ERRORS?|ECC_[SD]BE_VOL_TOTAL|(UN)?CORRECTABLE_REMAPPED_ROWS|ROW_REMAP_(FAILURE|FAILED|PENDING|(UN)?CORRECTABLE_TOTAL)|(PAGE_)?RETIRED_([SD]BE(_TOTAL)?|PENDING)|PCIE_REPLAY_(COUNTER|TOTAL))"}'
    optional: true
    why: shows XIDs, and errors of memory and PCIe
  gpu_links:
    expr: '{__name__=~"DCGM_FI_(PROF_(PCIE|NVLINK)_[TR]X_BYTES|DEV_NVLINK_.+)"}'
    optional: true
    why: shows PCIe and NVLink traffic and errors
  nvswitch:
    expr: '{__name__=~"DCGM_FI_DEV_(NVSWITCH|SXID)_.+"}'
    optional: true
    why: shows the switches of an HGX or DGX node and their links
