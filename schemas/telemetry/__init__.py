"""Time series and what they mean: the metric catalogue, query profiles, workloads and MIG geometry."""
