# cAdvisor. Rows without a container are roll-ups of a pod or of the node.
- defaults: {scope: container, lowest: 0, refresh: 15s}
  metrics:
    container_cpu_usage_seconds_total: {signal: cpu_used_cores, kind: counter, per: [cpu]}
    container_cpu_cfs_throttled_seconds_total: {signal: cpu_throttled_cores, kind: counter}
    container_cpu_cfs_periods_total: {signal: cpu_period_count, kind: counter}
    container_cpu_cfs_throttled_periods_total: {signal: cpu_throttled_period_count, kind: counter}
    container_memory_working_set_bytes: {signal: memory_used_bytes}
    container_memory_rss: {signal: memory_rss_bytes}
    container_oom_events_total: {signal: memory_oom_count, kind: counter}
    container_spec_memory_limit_bytes: {signal: memory_limit_bytes, sentinels: [0]}  # 0 means no limit
- defaults: {scope: node, lowest: 0}
  metrics:
    machine_cpu_cores: {signal: node_cpu_capacity_cores}
    machine_memory_bytes: {signal: node_memory_total_bytes}

# kube-state-metrics. Where a `resource` label decides the unit, it is cores, bytes or a count.
- defaults: {scope: container, lowest: 0}
  metrics:
    kube_pod_container_resource_requests: {signal: resource_request, per: [resource]}
    kube_pod_container_resource_limits: {signal: resource_limit, per: [resource]}
    kube_pod_init_container_resource_requests: {signal: init_resource_request, per: [resource]}
    kube_pod_init_container_resource_limits: {signal: init_resource_limit, per: [resource]}
    kube_pod_container_status_restarts_total:
      {signal: container_restart_count, kind: counter, aliases: [kube_pod_init_container_status_restarts_total]}
    # A container that is never restarted, as in a Job, has only the second name.
    kube_pod_container_status_last_terminated_reason:
      signal: container_terminated_info
      kind: info
      per: [reason]
      aliases:
        - kube_pod_container_status_terminated_reason
        - kube_pod_init_container_status_last_terminated_reason
        - kube_pod_init_container_status_terminated_reason
    kube_pod_container_info: {signal: container_info, kind: info, per: [image]}
    kube_pod_init_container_info: {signal: init_container_info, kind: info, per: [image]}
    kube_pod_status_phase: {signal: pod_phase, per: [phase]}
    kube_pod_info: {signal: pod_info, kind: info, per: [node]}
    kube_pod_owner: {signal: pod_owner_info, kind: info, per: [owner_kind, owner_name]}
    kube_pod_annotations: {signal: pod_annotations_info, kind: info}
    kube_pod_labels: {signal: pod_labels_info, kind: info}
- defaults: {scope: node, lowest: 0}
  metrics:
    kube_node_status_allocatable: {signal: node_allocatable}
    kube_node_status_capacity: {signal: node_capacity}
    kube_node_spec_unschedulable: {signal: node_unschedulable}
    kube_node_spec_taint: {signal: node_taint_info, kind: info}
    kube_node_labels: {signal: node_labels_info, kind: info}
    kube_node_status_condition: {signal: node_condition}
- defaults: {scope: cluster, kind: info}
  metrics:
    kube_replicaset_owner: {signal: replicaset_owner_info}
    kube_job_owner: {signal: job_owner_info}
    kube_namespace_labels: {signal: namespace_labels_info}
