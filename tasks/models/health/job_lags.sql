-- A row for each GPU and five minutes in which it was behind its job's other GPUs, and how long those waited.
-- A job's GPUs move in step, so the slowest sets the pace. It is behind by its clock, or by being the only one that
-- never waits. Further rows have only a GPU, and the `compared_starts` at which it had peers.
-- config: pieces
WITH readings AS (
    SELECT gpu_uuid, start,
        avg(mean_value) FILTER (signal = 'gpu_sm_clock_hertz') AS hertz,
        avg(mean_value) FILTER (signal = 'gpu_power_watts') AS watts,
        avg(mean_value) FILTER (signal = 'gpu_power_limit_watts') AS limit_watts,
        avg(mean_value) FILTER (signal = 'gpu_temperature_celsius') AS celsius,
        bit_or(min_value::BIGINT | max_value::BIGINT) FILTER (signal = 'gpu_throttle_reasons') AS bits
    FROM $gpu_usage
    WHERE signal IN (
        'gpu_sm_clock_hertz', 'gpu_power_watts', 'gpu_power_limit_watts', 'gpu_temperature_celsius', 'gpu_throttle_reasons'
    )
    GROUP BY ALL
),
members AS MATERIALIZED (
    -- A GPU with next to nothing to do lowers its clock by itself, and waits for nobody.
    SELECT gpu_uuid, start, model, namespace, job, coalesce(job, replica) AS team, busy AS load, seconds,
        hertz, watts, limit_watts, celsius, bits, rated_watts
    FROM $allocations LEFT JOIN readings USING (gpu_uuid, start) JOIN $rated_boards USING (gpu_uuid)
    WHERE holder IS NOT NULL AND gpu_instance IS NULL AND NOT is_shared AND busy >= 0.1
        AND measured_seconds > $interval_seconds / 2
),
teams AS (
    -- The upper quartile, since half of a job's nodes can be slow.
    SELECT namespace, team, model, start, count(*) AS gpus, quantile_disc(hertz, 0.76) AS peers_hertz,
        median(load) AS peers_load, quantile_disc(load, 0.6) - quantile_disc(load, 0.1) AS load_spread,
        max(limit_watts) AS peers_limit_watts, max(watts) AS peers_watts, count(*) FILTER (load >= 0.95) AS never_wait
    FROM members
    GROUP BY ALL
    HAVING gpus >= 2
),
compared AS MATERIALIZED (
    -- One that draws all of its rated power has harder work than its peers, and nothing wrong with its clock.
    SELECT own.*, teams.* EXCLUDE (namespace, team, model, start),
        coalesce(hertz < 0.85 * peers_hertz AND load >= greatest(peers_load - 0.15, 0.3), false)
            AND coalesce(watts < 0.9 * rated_watts, true) AS is_slow,
        job IS NOT NULL AND load >= 0.95 AND peers_load <= 0.75 AND load_spread <= 0.15
            AND gpus >= 3 AND never_wait <= greatest(gpus / 4, 1) AS is_waited_for,
        is_slow OR is_waited_for AS is_behind,
        if(is_waited_for, 1 - peers_load / load, 1 - hertz / peers_hertz) AS lag
    FROM members AS own
    JOIN teams ON teams.team = own.team AND teams.start = own.start
        AND teams.namespace IS NOT DISTINCT FROM own.namespace AND teams.model IS NOT DISTINCT FROM own.model
),
behind AS (
    -- Several stragglers share the waiting that they cause, so that it is safe to sum.
    SELECT *, (gpus - count(*) OVER at_once) * max(lag) OVER at_once / count(*) OVER at_once * seconds AS waiting_seconds,
        CASE
            WHEN NOT is_slow THEN 'load'
            WHEN limit_watts < 0.9 * peers_limit_watts THEN 'power_limit'
            WHEN bits & $heat_bits > 0 OR celsius >= 83 THEN 'heat'
            WHEN bits & ($slowdown_bit | $power_brake_bit) > 0 THEN 'hardware'
            WHEN bits & $power_cap_bit > 0 THEN 'power_cap'
            ELSE 'clock'
        END AS cause
    FROM compared
    WHERE is_behind
    WINDOW at_once AS (PARTITION BY namespace, team, model, start)
)
FROM behind
UNION ALL BY NAME
SELECT gpu_uuid, list(start) AS compared_starts FROM compared GROUP BY gpu_uuid
