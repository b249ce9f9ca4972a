# The spellings of ROCm's device-metrics-exporter. `card_model` is often a part number.
gpu_index: [gpu_id]
model: [card_series, card_model]
mig_profile: [gpu_compute_partition_type]
driver: [driver_version]
exporter_names: [metrics-exporter]
exporter_containers: [metrics-exporter-container, amdgpu-metrics-exporter-container]
job: [job_id]
only_beside: [[job_id, gpu_id]]  # Any pod can have a label of that name.
