-- `usage`, for a query that reads only signals of GPUs. It opens no other profile's files, which are most of a lake.
-- config: view
FROM $usage WHERE profile IN (FROM $gpu_profiles)
