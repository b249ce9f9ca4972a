-- A row for each series and five minutes, of the cluster and the period.
-- config: view
SELECT *,
    epoch_ms(ts) AS start,
    (start // $quarter_ms + 1) * $quarter_ms AS quarter_end,
    gpu_uuid || '/' || coalesce(gpu_instance, '') AS device,
    -- Whom a GPU's exporter says that the series is of. A scheduler's file in holders/ tells who that is.
    $holder_name AS named,
    -- This costs a fraction of parsing all the labels.
    regexp_extract(labels, '"resource":"([^"]*)"', 1) AS resource
FROM usage
WHERE cluster = $cluster AND dt BETWEEN $first_day AND $last_day AND ts BETWEEN $first_time AND $last_time
