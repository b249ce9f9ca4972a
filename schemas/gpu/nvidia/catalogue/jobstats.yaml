# The GPU exporter of Princeton's jobstats.
- defaults: {scope: gpu, lowest: 0}
  metrics:
    nvidia_gpu_duty_cycle: {signal: gpu_busy_ratio, scale: 0.01, highest: 100}
    nvidia_gpu_power_usage_milliwatts: {signal: gpu_power_watts, scale: 0.001, highest: 5000000}
    nvidia_gpu_temperature_celsius: {signal: gpu_temperature_celsius, highest: 150}
    nvidia_gpu_jobId: {signal: gpu_job_id, kind: state}  # 0 while it has no job
- defaults: {scope: gpu_instance, lowest: 0}
  metrics:
    nvidia_gpu_memory_used_bytes: {signal: gpu_memory_used_bytes}
    nvidia_gpu_memory_total_bytes: {signal: gpu_memory_total_bytes}
    # From 0 to 1, despite its name.
    nvidia_gpu_graphics_util_percent: {signal: gpu_engine_active_ratio, may_be_percent: true, highest: 100}
