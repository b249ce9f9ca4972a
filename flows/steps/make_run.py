"""One command, from its launch to the lake."""

from collections.abc import Sequence

from gpulake.base.secrets.redaction import Secrets
from gpulake.flows.launchers.base import Launcher, LaunchOrder
from gpulake.flows.steps.land_run import Asking, LandedRun, land_run, seal
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Launch, RunRequest, ToolResults, template_values
from gpulake.tasks.engine import task, working_on
from gpulake.tasks.lake.definitions import DEFINITION, definition_of, definition_text
from gpulake.tasks.lake.evidence import save_tool_rows
from gpulake.tasks.lake.spool import Entry, Spool
from gpulake.tasks.lake.store import Store
from gpulake.tasks.launch.plan import PlannedRun
from gpulake.tasks.prometheus.promql import plan_queries
from gpulake.tasks.results.of_run import ResultFiles
from gpulake.tasks.results.several_runs import runs_of


def make_run(
    config: Config, store: Store, launcher: Launcher, request: RunRequest, planned: PlannedRun, secrets: Secrets
) -> list[LandedRun]:
    """It lands however its command ends: as one run, or as one for each point of a tool's own sweep."""
    benchmark = config.benchmark(request.benchmark)
    with working_on(request.title), Spool(config).new("run", request.benchmark) as entry:
        _prepare(entry, benchmark, secrets)
        values = {**template_values(request, entry.output), **planned.params}  # The request's have no secrets.
        first, *further = _launch_and_read(launcher, LaunchOrder(request, entry, values, planned.size), secrets)

        queries = plan_queries(config, benchmark.profiles, values)
        asking = Asking(queries, benchmark.target and benchmark.target.filled(values), launcher.cancelled)
        others = [_land_further(config, store, run, asking, launched_in=entry) for run in further]
        sealed = seal(entry, first, config, asking if first.has_run or first.launch_id else None)
        launcher.after_sealing(entry)
        return [land_run(store, entry, sealed, config), *others]


def _prepare(entry: Entry, benchmark: Benchmark, secrets: Secrets) -> None:
    entry.reserve()
    entry.output.mkdir()
    entry.remember_secrets(secrets)
    (entry.attachments / DEFINITION).write_text(definition_text(definition_of(benchmark, secrets)), "utf-8")


def _launch_and_read(launcher: Launcher, order: LaunchOrder, secrets: Secrets) -> list[Run]:
    result_files = ResultFiles(launcher.benchmark, order.values, order.entry, secrets)
    if lasting_folder := launcher.lasting_folder(order.request):
        result_files.remember_in(lasting_folder)
    try:
        launch = launcher.launch(order)
        return put_together(order.entry, order.request, launch, result_files.read_results(launch))
    finally:
        launcher.release()


def _land_further(config: Config, store: Store, run: Run, asking: Asking, launched_in: Entry) -> LandedRun:
    """A later point of a tool's own sweep."""
    with working_on(run.title), Spool(config).new("run", run.benchmark) as entry:
        sealed = seal(entry, run, config, asking if run.has_run else None, launched_in)
        return land_run(store, entry, sealed, config)


@task
def put_together(entry: Entry, request: RunRequest, launch: Launch, tool_results: Sequence[ToolResults]) -> list[Run]:
    """Once these are in the spool, they need nothing more from where the command ran."""
    return save_runs(entry, Run.of(request, launch), tool_results)


def save_runs(entry: Entry, launched: Run, tool_results: Sequence[ToolResults]) -> list[Run]:
    runs = []
    for run, tool_rows in runs_of(launched, tool_results):
        save_tool_rows(entry, run, tool_rows)
        runs.append(run)
    entry.save_runs(runs)
    return runs
