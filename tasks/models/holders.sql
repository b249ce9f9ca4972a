-- A row for each holder of GPUs, name by which an exporter calls it, and span of time in which its labels stood.
-- Each scheduler has a file in holders/ with those of these columns that it knows:
--
--   scheduler, namespace, holder, container   Who it is. A holder is a pod, or a Slurm job.
--   named, is_shared, sharers                 `usage.named`, and how many holders that stands for. Null if no GPU names it.
--   workload, workload_kind                   What its owner applies.
--   replica, job                              All that serve one model, and all that run together.
--   pod_group, may_be_shard                   As in `pod_roles`.
--   labels, since, until                      JSON. Its first span has no `since`, and its last no `until`.
FROM $kubernetes UNION ALL BY NAME FROM $slurm
