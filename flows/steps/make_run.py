"""One run, from its launch to the lake."""

from gpulake.base.logging import log
from gpulake.flows.launchers.base import Launcher, LaunchOrder
from gpulake.flows.steps.land_run import LandedRun, land_run
from gpulake.flows.steps.seal_run import seal
from gpulake.schemas.config.secrets import secrets_of_run
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Launch, Resources, RunRequest, ToolResults, template_values
from gpulake.tasks.engine import task, working_on
from gpulake.tasks.lake.spool import Entry, Spool
from gpulake.tasks.lake.store import Store
from gpulake.tasks.prometheus.plan import plan_queries
from gpulake.tasks.results.of_run import ResultFiles


def make_run(
    config: Config, store: Store, launcher: Launcher, request: RunRequest, size: Resources | None
) -> LandedRun:
    """It lands however its command ends. `size` is what a proof is held to."""
    benchmark = config.benchmark(request.benchmark)
    log.info(f"Running {request.title}")
    with working_on(request.title), Spool(config).new("run", request.benchmark) as entry:
        entry.reserve()
        entry.output.mkdir()
        values = template_values(request, entry.output)
        entry.remember_secrets(secrets_of_run(config, benchmark, values))
        result_files = ResultFiles(benchmark, values, entry.attachments)

        try:
            launch = launcher.launch(LaunchOrder(request, entry, values, size))
            tool_results = result_files.read_results(launch)
            run = put_together(entry, request, launch, tool_results)
        finally:
            launcher.release()

        queries = plan_queries(config, benchmark.profiles if launch.has_run else [], values)
        target = benchmark.target.filled(values) if benchmark.target else None
        sealed = seal(entry, run, config, queries, target, stop_waiting=lambda: bool(launcher.cancelled))
        launcher.after_sealing(entry)
        return land_run(store, entry, sealed, config)


@task
def put_together(entry: Entry, request: RunRequest, launch: Launch, tool_results: ToolResults) -> Run:
    """Once this is in the spool, the run needs nothing more from where it ran."""
    run = Run.of(request, launch).with_results(tool_results)
    entry.save_run(run)
    return run
