"""`gpulake demo`: a real workload through the real flow, beside a real Prometheus."""

import shlex
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC
from pathlib import Path

from gpulake.base.errors import GpulakeError
from gpulake.base.logging import log
from gpulake.base.times import DAY, HOUR, MINUTE, Window, now, to_datetime
from gpulake.demo import fleet, remote_write, slurm, training
from gpulake.demo.programs import start_prometheus, start_with_node_exporter
from gpulake.demo.remote_write import PastSeries
from gpulake.flows.benchmark import benchmark
from gpulake.flows.collect import collect
from gpulake.flows.report import write_report
from gpulake.flows.runtime.start import start_flow
from gpulake.flows.steps.adviser import Adviser
from gpulake.flows.steps.checkups import examine_week, land_gpu_health
from gpulake.flows.steps.fleet_days import land_gpu_hours, read_gpu_hours
from gpulake.flows.steps.savings import land_savings
from gpulake.flows.steps.slurm_jobs import store_jobs
from gpulake.schemas.config.file import with_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.tasks.advise.statement import draw_up
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.fleet import CAPACITY_COLUMNS, HEALTH_COLUMNS, waste_columns
from gpulake.tasks.report.sizing import SIZING_COLUMNS
from gpulake.tasks.report.tables import Row, tabulate
from gpulake.tasks.report.terminal.rows import print_cells, print_rows
from gpulake.tasks.results.sacct import read_listing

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
    day = Window(end - slurm.LENGTH, end)
    config = config.model_copy(update={"owner_labels": config.owner_labels or ["team"]})
    log.info("Starting Prometheus, and loading it with a week of a synthetic Kubernetes cluster")
    _collect_cluster(config, fleet.CLUSTER, fleet.fleet_series(week), week, fleet.PROFILES)
    log.info("The same for a day of a synthetic Slurm cluster")
    _collect_cluster(config, slurm.CLUSTER, slurm.slurm_series(day), day, ["dcgm"])
    jobs = read_listing(training.listing(slurm.jobs_of(day), end), "the demo's listing", UTC)
    store_jobs(config.model_copy(update={"cluster": slurm.CLUSTER}), jobs)
    for days_ago in reversed(range(0, FLEET_DAYS, 3)):  # Each gives the capacity plots a point.
        adviser = Adviser(config, to_datetime(now() - days_ago * DAY))
        adviser.land(quietly=True)
    land_savings(config, now())
    land_gpu_hours(config)
    land_gpu_health(config)
    print("\nAll of this is SYNTHETIC: no real cluster was measured.")
    _show_fleet(config, adviser, week)
    _end_with_report(config)


def _collect_cluster(
    config: Config, cluster: str, series: Iterable[PastSeries], window: Window, profiles: Sequence[str]
) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpulake-demo-")))
        settings = start_prometheus(stack, folder).model_copy(update={"margin": 5 * MINUTE})
        remote_write.write(settings.url, series)
        config = config.model_copy(update={"prometheus": settings, "cluster": cluster})
        start_flow(
            collect, config, False, start=to_datetime(window.start), end=to_datetime(window.end), profiles=profiles
        )


def _show_fleet(config: Config, adviser: Adviser, week: Window) -> None:
    """Each table under the command that gives it."""
    hours, clusters = read_gpu_hours(config, week), (fleet.CLUSTER, slurm.CLUSTER)
    sick = [finding for finding in examine_week(config, week, keeps=True).findings if finding.cluster in clusters]
    sizes = [row for row in adviser.advice().preferred if row.cluster in clusters]
    rooms = [room for room in adviser.capacity if room.cluster in clusters]
    owner = config.owner_labels[0]

    def show(command: str, rows: Sequence[Row]) -> None:
        print(f"\n{command}\n")
        print_cells(rows)

    for cluster, by, flags in (
        (fleet.CLUSTER, "workload", ""),
        (fleet.CLUSTER, owner, f" --by {owner}    # with `owner_labels: [{owner}]` in gpulake.yaml"),
        (slurm.CLUSTER, "account", " --by account"),
        (slurm.CLUSTER, "job", " --by job"),
    ):
        sums = [row for row in draw_up(hours, None, [by], config).rows if row.cluster == cluster]
        show(
            _command("waste", config) + flags,
            tabulate(waste_columns([by], sums), sums),
        )
    show(_command("health", config), tabulate(HEALTH_COLUMNS, sick))
    show(_command("recommend", config), [row._replace(detail="") for row in tabulate(SIZING_COLUMNS, sizes)])
    show(_command("capacity", config), tabulate(CAPACITY_COLUMNS, rooms))
    print("\nTo see a hung job, the reasons, the patches, the MIG layout, the savings, and the week's peaks:\n")
    print(f"  {_command('job', config)} 1001")
    for flags in ("", " --format patches", " --resource gpu --output-dir patches", " --format mig-parted"):
        print(f"  {_command('recommend', config)}{flags}")
    print(f"  {_command('savings', config)}")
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
