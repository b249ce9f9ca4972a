"""`gpulake init`: a starter configuration."""

import json
from pathlib import Path

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.text import public_url
from gpulake.schemas.config.file import DEFAULT_FILE, config_from_flags
from gpulake.schemas.config.settings import Config
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.promql import plan_queries
from gpulake.tasks.prometheus.target import count_series

_TEMPLATE = """\
# gpulake's configuration. `gpulake doctor` checks it.
lake: {lake}  # a folder, or s3://BUCKET/PREFIX with the usual AWS variables

{prometheus}
# nightly: {{cron: "0 2 * * *", timezone: UTC}}  # when `gpulake serve` runs everything
# notify: {{webhook: "${{SLACK_WEBHOOK}}"}}

benchmarks:
  hello:
    command: [python3, -c, "sum(range({{{{ count }}}}))"]
    matrix: {{count: [10000000, 50000000]}}  # every combination runs
    repeats: 1
    timeout: 5m

  # serving:
  #   server: {{command: [vllm, serve, my-model], ready: "http://127.0.0.1:8000/health"}}
  #   command: [aiperf, profile, --model, my-model, --artifact-dir, "{{{{ output_dir }}}}"]
  #   results: {{reader: aiperf}}
  #   scrape: {{server: "http://127.0.0.1:8000/metrics"}}
  #   gpus: [0]
"""
_WITHOUT_PROMETHEUS = """\
# prometheus:
#   url: http://prometheus:9090
#   token: ${PROMETHEUS_TOKEN}
# collect:
#   profiles: [dcgm, cadvisor, kube-state, node]
"""


def write_starter(file: Path | None, lake: str | None, prometheus: str | None) -> str:
    """Returns what to tell the user."""
    file = file or DEFAULT_FILE
    if file.exists():
        raise UsageError(f"{file} exists already, and was left as it is. Name another file with --config.")
    config = config_from_flags(lake, prometheus)
    section, remark = _prometheus_section(config) if prometheus else (_WITHOUT_PROMETHEUS, "")
    try:
        file.write_text(_TEMPLATE.format(lake=json.dumps(lake or "lake"), prometheus=section), "utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Name another file with --config.") from None
    flag = "" if file == DEFAULT_FILE else f" --config {file}"
    return f"Wrote {file}.{remark} Next: `gpulake doctor{flag}`, then `gpulake run hello{flag}`."


def _prometheus_section(config: Config) -> tuple[str, str]:
    settings = config.need_prometheus()
    found, remark = [], ""
    try:
        client = Client(settings.model_copy(update={"retries": 0}))
        for name in config.all_profiles:
            if any(count_series(client, planned.request) for planned in plan_queries(config, [name], {})):
                found.append(name)
        remark = f" Profiles whose metrics exist: {', '.join(found) or 'none'}."
    except GpulakeError as error:
        remark = f" It names no profiles. {error}"
    lines = "".join(f"    - {name}  # {config.profile(name).about}\n" for name in found)
    profiles = f"  profiles:\n{lines}" if found else "  profiles: []\n"
    return f"prometheus:\n  url: {json.dumps(public_url(settings.url))}\n\ncollect:\n{profiles}", remark
