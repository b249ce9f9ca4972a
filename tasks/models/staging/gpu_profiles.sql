-- A row for each profile that has a signal of GPUs.
-- config: around
SELECT DISTINCT profile FROM $usage WHERE starts_with(signal, 'gpu_')
