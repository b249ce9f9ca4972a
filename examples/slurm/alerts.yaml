# `make docs` writes this file.
groups:
- name: gpulake
  rules:
  - record: gpulake:gpu_power:watts
    expr: max by (UUID, modelName) ({__name__=~"DCGM_FI_DEV_(POWER_USAGE|BOARD_POWER_WATTS)",GPU_I_ID=""})
  - record: gpulake:gpu_rated_power:watts
    expr: |-
      max by (UUID) (
        0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(tesla[ -]t4)"} + 70
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(l4)"} + 72
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(a10)"} + 150
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(a30)"} + 165
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(tesla[ -]v100[ -]pcie[ -]16gb|tesla[ -]v100[ -]pcie[ -]32gb|a100[ -]pcie[ -]40gb)"} + 250
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(tesla[ -]v100[ -]sxm2[ -]16gb|tesla[ -]v100[ -]sxm2[ -]32gb|a10g|a40|l40|a100[ -]80gb[ -]pcie|a800[ -]80gb[ -]pcie)"} + 300
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(l40s|h100[ -]pcie|h800[ -]pcie)"} + 350
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(a100[ -]sxm4[ -]40gb|a100[ -]sxm4[ -]80gb|a800[ -]sxm4[ -]80gb|h100[ -]nvl)"} + 400
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(h200[ -]nvl)"} + 600
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(h100[ -]80gb[ -]hbm3|h800|h800[ -]80gb[ -]hbm3|h200)"} + 700
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(b200)"} + 1000
        or 0 * gpulake:gpu_power:watts{modelName=~"(?i)(nvidia[ -])?(gb200)"} + 1200
      ) or max by (UUID) ({__name__=~"DCGM_FI_DEV_(ENFORCED_POWER_LIMIT|BOARD_POWER_LIMIT_ENFORCED_WATTS)"}) or max by (UUID) (max_over_time(gpulake:gpu_power:watts[6h]))
  - record: gpulake:gpu_traffic:ratio
    expr: max by (UUID) (label_replace(max by (UUID) ({__name__=~"DCGM_FI_PROF_(PIPE_TENSOR_ACTIVE|TENSOR_UTIL_RATIO)"}) / 1, "counter", "0", "", "") or label_replace(max by (UUID) ({__name__=~"DCGM_FI_PROF_DRAM_(ACTIVE|UTIL_RATIO)"}) / 1, "counter", "1", "", "") or label_replace(max by (UUID) ({__name__=~"DCGM_FI_DEV_MEMORY_UTIL_RATIO"}) / 1, "counter", "2", "", "") or label_replace(max by (UUID) ({__name__=~"DCGM_FI_DEV_MEM_COPY_UTIL"}) / 100, "counter", "3", "", ""))
  - record: gpulake:gpu_spins:watts
    expr: |-
      ((avg_over_time(gpulake:gpu_power:watts[5m]) <= on (UUID) group_left 15 + 0.35 * gpulake:gpu_rated_power:watts) and (max_over_time(gpulake:gpu_power:watts[5m]) - min_over_time(gpulake:gpu_power:watts[5m]) <= 0.3 * avg_over_time(gpulake:gpu_power:watts[5m])) and on (UUID) ((DCGM_FI_DEV_GPU_UTIL / 100 or DCGM_FI_PROF_GR_ENGINE_ACTIVE or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO) >= 0.9) and on (UUID) avg_over_time(gpulake:gpu_traffic:ratio[5m]) < 0.01)
      or ((avg_over_time(gpulake:gpu_power:watts[5m]) <= on (UUID) group_left 15 + 0.25 * gpulake:gpu_rated_power:watts) and (max_over_time(gpulake:gpu_power:watts[5m]) - min_over_time(gpulake:gpu_power:watts[5m]) <= 0.12 * avg_over_time(gpulake:gpu_power:watts[5m])) and on (UUID) ((DCGM_FI_DEV_GPU_UTIL / 100 or DCGM_FI_PROF_GR_ENGINE_ACTIVE or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO) >= 0.98) unless on (UUID) gpulake:gpu_traffic:ratio)
  - alert: GpuJobStalled
    expr: count by (hpc_job, namespace, pod, exported_namespace, exported_pod) ((DCGM_FI_DEV_GPU_UTIL / 100 or DCGM_FI_PROF_GR_ENGINE_ACTIVE or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO) and on (UUID) gpulake:gpu_spins:watts)
    for: 25m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value }} of its GPUs are busy, but move no data and draw idle power.'
