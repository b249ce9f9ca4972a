-- A row for each vLLM server and signal, with its latest labels. They name its model, and say how its cache is set.
SELECT namespace, pod, arg_max(labels, ts) AS labels
FROM $usage
WHERE signal IN ('kv_cache_config_info', 'kv_cache_used_ratio', 'output_tokens_per_second')
    AND (profile = 'vllm' OR signal = 'kv_cache_config_info')
GROUP BY namespace, pod, signal
