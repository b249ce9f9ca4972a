"""Gathering a run's samples from every source into one sealed file in the spool."""

from collections.abc import Callable, Sequence

from gpulake.base.errors import GpulakeError
from gpulake.base.secrets import redact_text
from gpulake.base.times import SECOND
from gpulake.schemas.config.benchmark import Benchmark, Target
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import REFRESH_METRIC, Catalogue
from gpulake.schemas.templates import Parameters
from gpulake.tasks.lake.redact import known_secrets
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.launch.kubernetes.cluster import Cluster
from gpulake.tasks.prometheus.plan import Planned
from gpulake.tasks.prometheus.window import query_prometheus
from gpulake.tasks.results.of_run import ResultFiles
from gpulake.tasks.sample.replay import Replay

RECORD = "run.json"
SAMPLERS_FOLDER = "samplers"
OUTPUT_FOLDER = "output"


def run_values(run: Run, entry: Entry) -> Parameters:
    """What its templates may use."""
    own = {"output_dir": str(entry.folder / OUTPUT_FOLDER), "run_id": run.run_id}
    return {**run.params, **own, "repeat_index": run.repeat_index}


def seal_run(
    entry: Entry,
    run: Run,
    config: Config,
    queries: Sequence[Planned] = (),
    target: Target | None = None,
    stop_waiting: Callable[[], bool] = lambda: False,
) -> None:
    entry.free_reserve()
    replay = Replay(entry.folder / SAMPLERS_FOLDER)
    run.types |= replay.types
    with SamplesWriter(entry.samples, run) as writer:
        for source, query, block in replay.blocks(Catalogue(run.metrics)):
            writer.write(source, query, block)
            for series, _, values in block:
                if series.metric == REFRESH_METRIC and values[0] > 0:
                    run.refreshes[source] = round(values[0] * SECOND)
        run.sources = replay.health(run.lifetime) + run.sources
        if queries:
            query_prometheus(run, config, queries, target, writer.write, stop_waiting)
        _hide_secrets(run, known_secrets(config))
        writer.seal(run)


def recover_run(entry: Entry, config: Config) -> bool:
    """Seal what a gpulake that was killed left behind. False if it had not begun a run."""
    if not (run := saved_run(entry)):
        return False
    if run.ended_at is None:
        run.fail("gpulake was killed during the run. Its last sample stands for its end.", "crashed")
        run.ended_at = max(Replay(entry.folder / SAMPLERS_FOLDER).last_ts, run.started_at)
    elif run.lifetime.seconds and not run.has_read_results:
        benchmark = config.benchmarks.get(run.benchmark) or Benchmark(command=["unknown"])
        ResultFiles(benchmark, run_values(run, entry), entry.attachments, is_late=True).read_results(run)
    seal_run(entry, run, config)
    return True


def saved_run(entry: Entry) -> Run | None:
    record = entry.folder / RECORD
    return Run.model_validate_json(record.read_bytes()) if record.exists() else None


def living_job(entry: Entry) -> str | None:
    """Words for an unfinished run whose Job may yet give the true outcome, and so must not land as crashed."""
    if not (run := saved_run(entry)) or not run.job or run.ended_at is not None:
        return None
    waits = f"Run {run.run_id} waits in the spool for its Job, {run.job.namespace}/{run.job.name}."
    try:
        cluster = Cluster(run.job.context, run.job.namespace)
        exists = cluster.find(cluster.jobs(run.job.name))
    except GpulakeError as error:
        return f"{waits} {error}"
    return f"{waits} `gpulake run {run.benchmark}` reattaches to it." if exists else None


def _hide_secrets(run: Run, secrets: Sequence[str]) -> None:
    """A server's or a container's own words can repeat one."""
    run.reason = run.reason and redact_text(run.reason, secrets)
    run.notes = [redact_text(note, secrets) for note in run.notes]
    for health in run.sources:
        health.detail = health.detail and redact_text(health.detail, secrets)
    for result in run.results:
        result.case_name = redact_text(result.case_name, secrets)
        result.raw_value = result.raw_value and redact_text(result.raw_value, secrets)
