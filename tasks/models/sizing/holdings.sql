-- A row for each container and device that it held, and for a device while it named none.
-- `first`, `last` and `peak_at` are the ends of quarters of an hour. `devices_at_once` is the most that it held.
SELECT named, namespace, pod, container, is_shared, gpu_uuid, model, device,
    any_value(node) AS node, any_value(profile) AS profile, median(usable) AS usable,
    max(peak_bytes) AS peak_bytes, arg_max(peak_at, peak_bytes) AS peak_at, min(first) AS first, max(last) AS last,
    max(max(devices_at_once)) OVER (PARTITION BY named) AS devices_at_once
FROM $daily_holdings
GROUP BY named, namespace, pod, container, is_shared, gpu_uuid, model, device
ORDER BY last, first, device
