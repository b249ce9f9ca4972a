# The configuration for compose.yaml.
lake: s3://telemetry/gpulake
prometheus:
  url: http://prometheus:9090
collect:
  profiles: [dcgm]
benchmarks:
  hello:
    command: [python3, -c, "sum(range({{ count }}))"]
    matrix: {count: [10000000, 50000000]}
    timeout: 5m
