-- A row for each pod, five minutes and phase. `share` is the part of the `seconds` that it spent in that phase.
-- config: view
SELECT namespace, pod, start, profile, labels, seconds, mean_value AS share, max_value > 0 AS is_in_phase,
    regexp_extract(labels, '"phase":"([^"]*)"', 1) AS phase,
    phase IN ('Succeeded', 'Failed') AS is_finished
FROM $usage
WHERE signal = 'pod_phase'
