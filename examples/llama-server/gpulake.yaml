benchmarks:
  smollm2:
    params: {port: 18100}
    matrix: {concurrency: [1, 2]}
    timeout: 15m
    server:
      command: [llama-server, -m, model.gguf, --host, 127.0.0.1, --port, "{{ port }}", --metrics, --offline,
        --threads, 1, --parallel, 2, --ctx-size, 2048]
      ready: "http://127.0.0.1:{{ port }}/health"
    scrape:
      server: "http://127.0.0.1:{{ port }}/metrics"
    command: [aiperf, profile, --model, smollm2, --tokenizer, HuggingFaceTB/SmolLM2-135M-Instruct,
      --url, "http://127.0.0.1:{{ port }}", --endpoint-type, chat, --streaming, --use-legacy-max-tokens,
      --isl, 32, --osl, 48, --extra-inputs, "ignore_eos:true", --random-seed, 1,
      --concurrency, "{{ concurrency }}", --warmup-request-count, 2, --request-count, 12,
      --workers-max, 1, --record-processors, 1, --ui, none, --no-gpu-telemetry, --no-server-metrics,
      --artifact-dir, "{{ output_dir }}"]
    results: {reader: aiperf}
    require: [results, server]
