about: CPU, memory, network, disk and filesystems of whole machines, from the node exporter
narrow: node
queries:
  node_cpu:
    expr: node_cpu_seconds_total
    why: shows whether the machine's CPUs held the workload back
  node_memory:
    expr: '{__name__=~"node_memory_(MemTotal|MemAvailable|Cached|SwapTotal|SwapFree)_bytes"}'
    why: shows how near the machine came to running out of memory
  node_network:
    # Loopback and virtual devices repeat the traffic of the real ones.
    expr: '{__name__=~"node_network_(receive|transmit)_bytes_total", device!~"lo|(veth|docker|br-|cni|cali|flannel|cilium|lxc|virbr|tunl|vxlan|kube-|ifb|dummy).*"}'
    optional: true
    why: shows network traffic
  node_disk:
    expr: '{__name__=~"node_disk_(read_bytes|written_bytes|io_time_seconds)_total"}'
    optional: true
    why: shows disk traffic
  node_filesystem:
    expr: '{__name__=~"node_filesystem_(size|avail)_bytes", fstype!~"tmpfs|overlay|squashfs|ramfs|nsfs"}'
    optional: true
    why: shows disks filling up
