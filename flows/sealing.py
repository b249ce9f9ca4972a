"""Gathering a run's samples from every source into one sealed file in the spool."""

from collections.abc import Callable, Sequence

from gpulake.schemas.benchmark import Target
from gpulake.schemas.catalogue import Catalogue
from gpulake.schemas.config import Config
from gpulake.schemas.run import Run
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.prometheus.plan import Planned
from gpulake.tasks.prometheus.window import query_prometheus
from gpulake.tasks.sample.replay import Replay

RECORD = "run.json"
SAMPLERS_FOLDER = "samplers"


def seal_run(
    entry: Entry,
    run: Run,
    config: Config,
    queries: Sequence[Planned] = (),
    target: Target | None = None,
    stop_waiting: Callable[[], bool] = lambda: False,
) -> None:
    replay = Replay(entry.folder / SAMPLERS_FOLDER)
    run.types |= replay.types
    with SamplesWriter(entry.samples, run) as writer:
        for source, query, block in replay.blocks(Catalogue(run.metrics)):
            writer.write(source, query, block)
        run.sources = replay.health(run.lifetime) + run.sources
        if queries:
            query_prometheus(run, config, queries, target, writer.write, stop_waiting)
        writer.seal(run)


def recover_run(entry: Entry, config: Config) -> bool:
    """Seal what a gpulake that was killed left behind. False if it had not begun a run."""
    if not (entry.folder / RECORD).exists():
        return False
    run = Run.model_validate_json((entry.folder / RECORD).read_bytes())
    if run.ended_at is None:
        run.fail("gpulake was killed during the run. Its last sample stands for its end.", "crashed")
        run.ended_at = max(Replay(entry.folder / SAMPLERS_FOLDER).last_ts, run.started_at)
    seal_run(entry, run, config)
    return True
