global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: gpulake
    honor_labels: true  # `pod` and `namespace` are the workload's, not the exporter's.
    static_configs:
      - targets: ["exporter:9400"]
