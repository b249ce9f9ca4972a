-- A row for each container that a GPU names, and name that stands for it, alone or among `sharers`.
WITH sharers AS (
    SELECT named, shared_with IS NOT NULL AS is_shared,
        if(is_shared, from_json(shared_with, '["VARCHAR"]'), [named]) AS paths
    FROM (SELECT DISTINCT named, shared_with FROM $gpu_series WHERE named IS NOT NULL)
)
SELECT named, is_shared, sharers,
    nullif(split_part(path, '/', 1), '') AS namespace, split_part(path, '/', 2) AS pod,
    split_part(path, '/', 3) AS container
FROM (SELECT named, is_shared, len(paths) AS sharers, unnest(paths) AS path FROM sharers)
WHERE NOT starts_with(path, $job_prefix)
