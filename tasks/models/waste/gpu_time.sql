-- `reported_time` with the gaps and the claims, both of which are unmeasured. It adds up to the fleet.
-- Claims are met from their node's gaps and then, if they are firm, from its GPUs that name no holder.
WITH spare AS (
    SELECT node, start, sum(gap) AS gap, sum(nameless) AS nameless, sum(busy) AS nameless_busy
    FROM (
        SELECT node, start, held AS gap, 0 AS nameless, 0 AS busy FROM $gaps
        UNION ALL SELECT node, start, 0, held, busy FROM $reported_time WHERE holder IS NULL
    )
    GROUP BY ALL
),
settled AS MATERIALIZED (
    SELECT spare.node AS settled_node, spare.start AS settled_start, gap, nameless, nameless_busy,
        sum(held) AS claimed,
        least(claimed, gap) AS from_gaps,
        least(greatest(coalesce(sum(held) FILTER (is_firm), 0) - gap, 0), nameless) AS from_nameless
    FROM spare JOIN $claims AS claims ON claims.node IS NOT DISTINCT FROM spare.node AND claims.start = spare.start
    WHERE gap > 0 OR is_firm
    GROUP BY spare.node, spare.start, gap, nameless, nameless_busy
),
reported AS (
    -- A GPU that names no holder and is busy is the likeliest to be a claimant's.
    SELECT own.*, if(from_nameless > 0, 1 - from_nameless / nameless, 1) AS left_over,
        if(from_nameless > 0 AND busy > 0, greatest(1 - from_nameless / nameless_busy, 0), 1) AS busy_left_over
    FROM $reported_time AS own
    LEFT JOIN settled ON settled_node IS NOT DISTINCT FROM node AND settled_start = start AND holder IS NULL
),
every_row AS (
    SELECT * EXCLUDE (left_over, busy_left_over) REPLACE (
        held * left_over AS held, measured * left_over AS measured,
        least(busy * busy_left_over, measured * left_over) AS busy
    )
    FROM reported
    UNION ALL BY NAME
    SELECT own.* REPLACE (held * coalesce(1 - from_gaps / gap, 1) AS held), 0 AS measured, 0 AS busy
    FROM $gaps AS own LEFT JOIN settled ON settled_node IS NOT DISTINCT FROM node AND settled_start = start
    UNION ALL BY NAME
    SELECT own.* EXCLUDE (is_firm) REPLACE (held * (from_gaps + from_nameless) / claimed AS held), 0 AS measured, 0 AS busy
    FROM $claims AS own JOIN settled ON settled_node IS NOT DISTINCT FROM node AND settled_start = start
    WHERE gap > 0 OR is_firm
)
FROM every_row WHERE held > 0.001
