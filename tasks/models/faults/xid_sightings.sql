-- A row for each GPU, XID and five minutes that showed it. An exporter goes on showing a GPU's last code, and its
-- count in a window, so one `is_raised` only where it begins or its count rises. One that `may_be_old` was in the
-- GPU's first sample. That is no news if `earlier_faults` has it, open or mended.
-- config: around
WITH readings AS MATERIALIZED (
    SELECT gpu_uuid, start, signal, min_value = max_value AS is_steady,
        if(signal = 'gpu_xid_window_count', max_value, 1) AS amount,
        signal IN ('gpu_xid_raised', 'gpu_xid_code_count_per_second') AND max_value > 0 AS is_event,
        unnest(if(signal = 'gpu_xid_code', [min_value, max_value], [try_cast($xid_in_labels AS DOUBLE)])) AS code
    FROM $gpu_usage
    WHERE signal IN $xid_signals AND gpu_uuid IS NOT NULL AND (max_value > 0 OR signal = 'gpu_xid_code_count_per_second')
),
steps AS (
    -- A healthy GPU may have no series for XIDs at all, so its other series tell when it reported without one.
    SELECT *, row_number() OVER (PARTITION BY gpu_uuid ORDER BY start) AS step
    FROM (
        SELECT DISTINCT gpu_uuid, start FROM $gpu_usage SEMI JOIN (FROM readings WHERE code > 0) USING (gpu_uuid)
        WHERE signal IN $xid_signals OR signal IN $signs_of_life
    )
),
shown AS (
    SELECT gpu_uuid, start, step, signal, code::INTEGER AS code,
        max(amount) AS amount, bool_or(is_event) AS is_event, bool_and(is_steady) AS is_steady
    FROM readings JOIN steps USING (gpu_uuid, start)
    WHERE code BETWEEN 1 AND 65535
    GROUP BY ALL
),
judged AS (
    -- Only a counter's rate is kept, which does not tell an old count from 0.
    SELECT *, signal = 'gpu_xid_code_count_per_second' AS is_counter,
        is_event OR coalesce(lag(step) OVER in_turn < step - 1 OR lag(amount) OVER in_turn < amount, step > 1 OR NOT is_counter)
            AS is_raised
    FROM shown
    WINDOW in_turn AS (PARTITION BY gpu_uuid, signal, code ORDER BY start)
)
SELECT gpu_uuid, code, start, bool_and(step = 1 AND is_steady AND NOT is_event) AS may_be_old,
    bool_or(is_raised) AND NOT (may_be_old AND bool_or(earlier.first IS NOT NULL)) AS is_raised
FROM judged LEFT JOIN $earlier_faults AS earlier USING (gpu_uuid, code)
WHERE judged.is_raised OR NOT is_counter
GROUP BY gpu_uuid, code, start
