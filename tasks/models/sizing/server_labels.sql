-- A row for each vLLM server and signal, with its latest labels. They name its model, and say how its cache is set.
WITH readings AS (
    -- With an OR, DuckDB would skip no file.
    FROM $usage WHERE profile = 'vllm' AND signal IN ('kv_cache_used_ratio', 'output_tokens_per_second')
    UNION ALL
    FROM $usage WHERE signal = 'kv_cache_config_info'
)
SELECT namespace, pod, arg_max(labels, ts) AS labels FROM readings GROUP BY namespace, pod, signal
