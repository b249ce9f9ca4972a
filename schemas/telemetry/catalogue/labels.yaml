# The label spellings that say whose series it is. The first one present wins, and a GPU vendor's come first.
node: [exported_node, node, kubernetes_node, nodename]
hostname: [hostname]  # may be the exporter's pod, or localhost
gpu_uuid: [uuid, gpu_uuid]
gpu_instance: [gpu_instance]
gpu_index: [gpu]
model: [model_name, name]
job: [jobid]  # Slurm's. It is empty, or 0, while a GPU has none.

# Namespace, pod and container. Prometheus adds `exported_` where its own labels clash with an exporter's.
workload:
  - [exported_namespace, exported_pod, exported_container]
  - [namespace, exported_pod, exported_container]
  - [pod_namespace, pod_name, container_name]
  - [namespace, pod, container]

# These metrics, and any about a GPU, describe someone other than the pod that exposes them.
reported_on_behalf: [kube_]
# These name no node, and are scraped from their own.
named_by_address: []
exporter_names: [kube-state-metrics, gpulake-exporter]
exporter_containers: [exporter, kube-state-metrics]
