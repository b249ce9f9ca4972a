# Prometheus's node exporter. Its figures are the whole node's, even when it runs as a sidecar.
- defaults: {scope: node, lowest: 0}
  metrics:
    node_cpu_seconds_total: {signal: node_cpu_mode_cores, kind: counter}  # a CPU and mode, idle included
    node_load1: {signal: node_load_count}
    node_uname_info: {signal: node_uname_info, kind: info}
    node_memory_MemTotal_bytes: {signal: node_memory_total_bytes}
    node_memory_MemAvailable_bytes: {signal: node_memory_available_bytes}
    node_memory_Cached_bytes: {signal: node_memory_cached_bytes}
    node_memory_SwapTotal_bytes: {signal: node_swap_total_bytes}
    node_memory_SwapFree_bytes: {signal: node_swap_free_bytes}
    node_network_receive_bytes_total: {signal: node_network_received_bytes, kind: counter}
    node_network_transmit_bytes_total: {signal: node_network_sent_bytes, kind: counter}
    node_disk_read_bytes_total: {signal: node_disk_read_bytes, kind: counter}
    node_disk_written_bytes_total: {signal: node_disk_written_bytes, kind: counter}
    node_disk_io_time_seconds_total: {signal: node_disk_busy_seconds, kind: counter}
    node_filesystem_size_bytes: {signal: node_filesystem_size_bytes}
    node_filesystem_avail_bytes: {signal: node_filesystem_available_bytes}
