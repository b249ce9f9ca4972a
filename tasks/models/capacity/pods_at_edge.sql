-- A row for each pod that has a phase on both sides of the edge `at`. Finished pods go on reporting their requests.
WITH on_both_sides AS (
    SELECT namespace, pod, phase, bool_or(is_in_phase AND NOT is_finished AND start >= $at) AS is_active
    FROM $pod_phases
    GROUP BY ALL
    HAVING min(start) < $at AND max(start) >= $at
)
SELECT namespace, pod, bool_or(is_active) AS is_active FROM on_both_sides GROUP BY ALL
