# Prometheus rules for `gpulake exporter`. The 26 hours suit one run a night.
groups:
  - name: gpulake
    rules:
      - alert: GpulakeExporterAbsent
        expr: absent(gpulake_exporter_up)
        for: 15m
        annotations:
          summary: No gpulake exporter is being scraped, so none of its other alerts can fire.
      - alert: GpulakeCollectorDown
        expr: gpulake_exporter_up == 0
        for: 15m
        annotations:
          summary: "The collector {{ $labels.collector }} of {{ $labels.instance }} fails. Its log says why."
      - alert: GpulakeGpuUnreadable
        expr: gpulake_gpu_readable == 0
        for: 5m
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} does not answer. Check the kernel's log."
      - alert: GpulakeBenchmarkStale
        expr: time() - gpulake_last_success_timestamp_seconds{nightly="true"} > 26 * 3600
        for: 15m
        annotations:
          summary: "{{ $labels.benchmark }} has not succeeded for over a day. Check the nightly flow."
      - alert: GpulakeRunsFailing
        expr: gpulake_recent_runs{status=~"failed|timed_out|crashed"} > 0
        annotations:
          summary: "{{ $labels.benchmark }} has {{ $labels.status }} runs. `gpulake runs` lists them."
      - alert: GpulakeCollectBehind
        expr: gpulake_collect_behind_seconds > 26 * 3600 or gpulake_collect_missing_slots > 0
        for: 2h
        annotations:
          summary: "Hours of {{ $labels.profile }} are missing. Run `gpulake collect` before Prometheus forgets them."
      - alert: GpulakeSpoolWaiting
        expr: gpulake_spool_entries > 0
        for: 1h
        annotations:
          summary: "Data waits in the spool of {{ $labels.instance }}. Check the store, and run `gpulake flush`."
      - alert: GpulakeLimitStuck
        expr: gpulake_limit_used_percent{name=~"gpulake-.*"} >= 100
        for: 12h
        annotations:
          summary: "The concurrency limit {{ $labels.name }} has been full for 12 hours. Look for a stuck flow run."
