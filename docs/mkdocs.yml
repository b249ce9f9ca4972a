site_name: gpulake
use_directory_urls: false
strict: true
theme: {name: readthedocs, highlightjs: false, titles_only: true}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: |
  /examples/
  /docs/index.md
nav:
  - README.md
  - Start: [docs/start/engineer.md, docs/start/kubernetes.md, docs/start/slurm.md, docs/start/analyst.md]
  - Guides: [docs/guides/pull-request.md, docs/guides/serving.md, docs/guides/waste.md, docs/guides/slurm.md]
  - Benchmarks: [docs/runs.md, docs/results.md, docs/sweeps.md, docs/pull-requests.md, docs/why.md, docs/kubernetes.md, docs/slurm.md]
  - Fleets: [docs/collect.md, docs/fleet.md, docs/health.md, docs/training.md, docs/advice.md, docs/gpu-sizing.md, docs/savings.md, docs/capacity.md]
  - Operating: [docs/report.md, docs/operating.md, docs/exporter.md, docs/s3.md, docs/upkeep.md]
  - Reference: [docs/commands.md, docs/configuration.md, docs/tables.md, docs/queries.md, docs/catalogue.md, docs/python.md, CHANGELOG.md]
  - Method: [docs/figures.md, docs/verdicts.md, docs/performance.md, docs/limits.md]
  - The code: [docs/architecture.md, docs/contributing.md]
