about: Whole GPUs and the Slurm jobs that use them, from the GPU exporter of Princeton's jobstats
narrow: none
queries:
  # A slice's series do not say which card it is of, or what part. It would count as a GPU.
  jobstats_use:
    expr: '{__name__=~"nvidia_gpu_(duty_cycle|graphics_util_percent|memory_(used|total)_bytes)",uuid!~"MIG-.*"}'
    why: shows how long GPUs are busy, and their memory
  jobstats_board:
    expr: '{__name__=~"nvidia_gpu_(power_usage_milliwatts|temperature_celsius)",uuid!~"MIG-.*"}'
    optional: true
    why: tells a stalled job from one at work
  jobstats_jobs:
    expr: 'nvidia_gpu_jobId{uuid!~"MIG-.*"}'
    optional: true
    why: says which job has each GPU, where the other series have no jobid label
