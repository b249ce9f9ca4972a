about: CPU, throttling, memory and OOM kills of containers, from the kubelet
narrow: pod
queries:
  container_cpu:
    # Rows without a container are roll-ups, and POD is the pause container.
    expr: 'container_cpu_usage_seconds_total{container!="", container!="POD"}'
    why: gives a workload's CPU use
  container_throttling:
    expr: '{__name__=~"container_cpu_cfs_(throttled_seconds|throttled_periods|periods)_total", container!="", container!="POD"}'
    optional: true
    why: shows CPU that a container wanted and its limit denied
  container_memory:
    expr: '{__name__=~"container_memory_(working_set_bytes|rss)", container!="", container!="POD"}'
    why: gives a workload's memory use
  container_oom:
    expr: 'container_oom_events_total{container!="", container!="POD"}'
    optional: true
    why: shows memory that a container wanted and did not get
