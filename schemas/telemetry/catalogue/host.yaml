# gpulake's host sampler.
- defaults: {scope: process, lowest: 0}
  metrics:
    tree_cpu_seconds: {signal: cpu_used_cores, kind: counter}
    tree_cpu_wait_seconds: {signal: cpu_waiting_cores, kind: counter}  # ready to run, with no CPU free
    tree_memory_bytes: {signal: memory_used_bytes}
    tree_memory_peak_bytes: {signal: memory_peak_bytes}  # since the sample before
    tree_disk_read_bytes: {signal: disk_read_bytes, kind: counter}
    tree_disk_written_bytes: {signal: disk_written_bytes, kind: counter}
    tree_process_count: {signal: process_count}
    tree_container_count: {signal: container_count}  # the Docker and Podman containers that it has started so far
    tree_unfollowed_count: {signal: unfollowed_count}  # those that it has asked for, and that are not measured
    tree_step_count: {signal: step_count}  # the steps that `srun` has started for it on a node so far
- defaults: {scope: node, lowest: 0}
  metrics:
    host_cpu_busy_seconds: {signal: node_cpu_used_cores, kind: counter}
    host_cpu_count: {signal: node_cpu_capacity_cores}
    host_memory_total_bytes: {signal: node_memory_total_bytes}
    host_memory_available_bytes: {signal: node_memory_available_bytes}
    host_network_received_bytes: {signal: node_network_received_bytes, kind: counter}
    host_network_sent_bytes: {signal: node_network_sent_bytes, kind: counter}
    host_disk_read_bytes: {signal: node_disk_read_bytes, kind: counter}
    host_disk_written_bytes: {signal: node_disk_written_bytes, kind: counter}
