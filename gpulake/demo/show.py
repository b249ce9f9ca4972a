"""`gpulake demo`: a real workload through the real flow, beside a real Prometheus."""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import DAY, HOUR, MINUTE, Window, now, to_datetime
from gpulake.demo import fleet, remote_write
from gpulake.demo.programs import start_prometheus, start_with_node_exporter
from gpulake.flows.benchmark import benchmark
from gpulake.flows.collect import collect
from gpulake.flows.report import write_report
from gpulake.flows.runtime.start import start_flow
from gpulake.flows.steps.adviser import Adviser
from gpulake.flows.steps.fleet_days import examine_fleet, land_gpu_health, land_gpu_hours, read_gpu_hours
from gpulake.schemas.config.file import with_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.tasks.advise.waste import add_up
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.fleet import CAPACITY_COLUMNS, HEALTH_COLUMNS, waste_columns
from gpulake.tasks.report.sizing import SIZING_COLUMNS
from gpulake.tasks.report.tables import Row, tabulate
from gpulake.tasks.report.terminal.rows import print_cells, print_rows

FLEET_DAYS = 7

_QUERY = """SELECT params, metric, value, unit FROM results JOIN runs USING (run_id)
  WHERE runs.benchmark = 'demo' QUALIFY batch_id = max(batch_id) OVER () ORDER BY metric, started_at"""
_NEXT_QUERY = "SELECT source, signal, max(max_value) AS peak FROM summaries GROUP BY ALL ORDER BY ALL"


def run_demo(config: Config) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpulake-demo-")))
        try:
            config = config.model_copy(update={"prometheus": start_with_node_exporter(stack, folder)})
        except GpulakeError as error:
            log.warning(f"The demo runs with the direct samplers only, without Prometheus: {error}.")
        settings = {
            "command": [sys.executable, str(Path(__file__).with_name("workload.py")), "{{ buffer_mib }}"],
            "matrix": {"buffer_mib": [64, 256]},
            "timeout": "2m",
            "profiles": ["node"] if config.prometheus else [],
            "results": {
                "reader": "regex",
                "metrics": {"hash_speed": {"at": r"hashed (\S+)", "unit": "MiB/s", "better": "higher"}},
            },
        }
        start_flow(benchmark, with_benchmark(config, "demo", settings, anew=True), True, benchmarks=["demo"])

    print(f"Both runs are in {config.lake}, as Parquet:\n")
    print_rows(Snapshot(config).sql(_QUERY), "table")
    print(f'\nA query to try:\n\n  {_command("sql", config)} "{_NEXT_QUERY}"\n')
    _end_with_report(config)


def run_fleet_demo(config: Config) -> None:
    end = (now() - 10 * MINUTE) // HOUR * HOUR
    week = Window(end - FLEET_DAYS * DAY, end)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpulake-demo-")))
        log.info("Starting Prometheus, and loading it with a week of a synthetic cluster")
        settings = start_prometheus(stack, folder).model_copy(update={"margin": 5 * MINUTE})
        remote_write.write(settings.url, fleet.fleet_series(week))
        config = config.model_copy(update={"prometheus": settings, "cluster": fleet.CLUSTER})
        config = config.model_copy(update={"owner_labels": config.owner_labels or ["team"]})
        start_flow(collect, config, False, start=to_datetime(week.start), end=to_datetime(end), profiles=fleet.PROFILES)
    for days_ago in reversed(range(0, FLEET_DAYS, 2)):  # Each gives the capacity plots a point.
        adviser = Adviser(config, to_datetime(now() - days_ago * DAY))
        adviser.land(quietly=True)
    land_gpu_hours(config)
    land_gpu_health(config)
    print("\nAll of this is SYNTHETIC: no real cluster was measured.")
    _show_fleet(config, adviser, week)
    _end_with_report(config)


def _show_fleet(config: Config, adviser: Adviser, week: Window) -> None:
    """Each table under the command that gives it."""
    hours = [row for row in read_gpu_hours(config, week).rows if row.cluster == fleet.CLUSTER]
    target = config.advise.target_utilization
    sick = [finding for finding in examine_fleet(config, week).findings if finding.cluster == fleet.CLUSTER]
    sizes = [row for row in adviser.advice().preferred if row.cluster == fleet.CLUSTER]
    rooms = [room for room in adviser.capacity if room.cluster == fleet.CLUSTER]
    owner = config.owner_labels[0]

    def show(command: str, rows: Sequence[Row]) -> None:
        print(f"\n{command}\n")
        print_cells(rows)

    by_owner = f"{_command('waste', config)} --by {owner}    # with `owner_labels: [{owner}]` in gpulake.yaml"
    for command, by in ((_command("waste", config), "workload"), (by_owner, owner)):
        show(command, tabulate(waste_columns(by), add_up(hours, by, target)))
    show(_command("health", config), tabulate(HEALTH_COLUMNS, sick))
    show(_command("recommend", config), [row._replace(detail="") for row in tabulate(SIZING_COLUMNS, sizes)])
    show(_command("capacity", config), tabulate(CAPACITY_COLUMNS, rooms))
    print("\nTo see the reasons, the patches, the MIG layout, and the week's means and peaks:\n")
    for flags in ("", " --format patches", " --resource gpu --output-dir patches", " --format mig-parted"):
        print(f"  {_command('recommend', config)}{flags}")
    print(f"  {_command('capacity', config)} --since 7d\n")


def _end_with_report(config: Config) -> None:
    file = Path("report.html").absolute()
    write_report(config, file)
    print(f"The report is at {file.as_uri()}")


def _command(name: str, config: Config) -> str:
    program = Path(sys.executable).with_name("gpulake")
    shown = program.relative_to(Path.cwd()) if program.is_relative_to(Path.cwd()) else "gpulake"
    return f"{shown} {name}" + (
        "" if config.lake == str(Path.cwd() / "lake") else f" --lake {shlex.quote(config.lake)}"
    )
