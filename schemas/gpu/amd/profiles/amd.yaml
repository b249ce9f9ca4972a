about: AMD's GPUs and partitions, with the pods and Slurm jobs that use them, from ROCm's device-metrics-exporter
narrow: pod
queries:
  amd_memory:
    expr: '{__name__=~"(amd_)?gpu_(used|free|total)_vram"}'
    why: gives GPU memory peaks, and says who holds each GPU
  amd_busy:
    expr: '{__name__=~"(amd_)?gpu_(gfx|umc)_activity"}'
    why: shows how long whole GPUs and their memory are busy
  amd_partitions_busy:
    expr: '{__name__=~"(amd_)?gpu_gfx_busy_instantaneous",gpu_compute_partition_type=~"[dtqc]px"}'
    optional: true
    why: is the only sign of work on a partition
  amd_profiling:
    expr: '{__name__=~"(amd_)?gpu_prof_(tensor_active|occupancy)_percent"}'
    optional: true
    why: gives the share of peak FLOPS, and needs ProfilerMetrics in the exporter's configuration
  amd_power:
    expr: '{__name__=~"(amd_)?gpu_(power_usage|(average_)?package_power|energy_consumed)",gpu_id!=""}'
    optional: true
    why: gives power and energy, and tells a stalled job from one at work
  amd_clocks:
    expr: '{__name__=~"(amd_)?gpu_clock",clock_type=~"system|memory|GPU_CLOCK_TYPE_(SYSTEM|MEMORY)"}'
    optional: true
    why: explains slowdowns that the code did not cause
  amd_heat:
    expr: '{__name__=~"(amd_)?gpu_((edge|junction|memory)_temperature|violation_(ppt|processor_hot|(socket|hbm|vr)_thermal)_residency_percentage)",gpu_id!=""}'
    optional: true
    why: shows temperatures and throttling
  amd_errors:
    expr: '{__name__=~"(amd_)?(gpu_health|gpu_ecc_(un)?correct_total|pcie_replay_count)",gpu_id!=""}'
    optional: true
    why: shows unhealthy GPUs, and errors of memory and PCIe
