-- `gpu_requests`, with the node's GPU model. `gpus_an_offer` is under 1 where the node offers slices or replicas by
-- the name of GPUs.
WITH listed AS (SELECT node, any_value(model) AS model, count(*) AS gpus FROM $boards GROUP BY ALL),
offers AS (SELECT node, max(offered) AS offered FROM $node_time WHERE offered > 0 GROUP BY ALL)
SELECT namespace, pod, node, resource, amount, model, least(gpus / offered, 1) AS gpus_an_offer
FROM $gpu_requests LEFT JOIN listed USING (node) LEFT JOIN offers USING (node)
