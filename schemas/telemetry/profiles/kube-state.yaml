about: Requests, limits, owners and allocatable resources, from kube-state-metrics
narrow: pod
queries:
  pod_resources:
    expr: '{__name__=~"kube_pod_(init_)?container_resource_(requests|limits)"}'
    optional: true
    why: gives what workloads request now
  pod_placement:
    expr: '{__name__=~"kube_pod_(info|(init_)?container_info)"}'
    why: places pods on nodes, so that a target narrows the node profile
  pod_phase:
    expr: kube_pod_status_phase
    optional: true
    why: tells running pods from finished ones, which still report requests
  pod_restarts:
    expr: '{__name__=~"kube_pod_(init_)?container_status_(restarts_total|(last_)?terminated_reason)"}'
    optional: true
    why: shows OOM kills
  owners:
    expr: '{__name__=~"kube_(pod|replicaset|job)_owner"}'
    optional: true
    why: groups pods into workloads; without it, their names must do
  owner_labels:
    expr: '{__name__=~"kube_(pod|namespace)_labels"}'
    optional: true
    why: supplies owner_labels, once kube-state-metrics has them in --metric-labels-allowlist
  gpu_fractions:
    expr: kube_pod_annotations{annotation_gpu_fraction!=""}
    optional: true
    why: gives the fractions of GPUs that KAI's pods hold, once they are in --metric-annotations-allowlist
  gpu_memory_fractions:
    expr: kube_pod_annotations{annotation_gpu_memory!="",annotation_gpu_fraction=""}
    optional: true
    why: does the same for KAI's pods that ask for an amount of memory
  node_resources:
    expr: '{__name__=~"kube_node_(status_allocatable|spec_unschedulable|spec_taint|labels)"}'
    optional: true
    why: gives the room on each node, and how it offers its GPUs
  node_readiness:
    expr: kube_node_status_condition{condition="Ready",status="true"}
    optional: true
    why: keeps a node that is down from counting as room
