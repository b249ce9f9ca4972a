"""Gathering a run's samples from every source into one sealed file in the spool."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gpulake.base.times import SECOND
from gpulake.schemas.config.benchmark import Target
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.steps import Sampled
from gpulake.schemas.telemetry.catalogue import REFRESH_METRIC, Catalogue
from gpulake.schemas.telemetry.series import Block
from gpulake.tasks.engine import task
from gpulake.tasks.lake.evidence import seal_tool_rows
from gpulake.tasks.lake.kept_files import keep_files
from gpulake.tasks.lake.redaction import redact_block, redact_run
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.prometheus.plan import PlannedQuery
from gpulake.tasks.prometheus.window import Write, query_prometheus
from gpulake.tasks.sample.replay import Replay

_NEIGHBOURS = 2


@task
def seal(
    entry: Entry,
    run: Run,
    config: Config,
    queries: Sequence[PlannedQuery] = (),
    target: Target | None = None,
    stop_waiting: Callable[[], bool] = lambda: False,
    launched_in: Entry | None = None,
) -> Run:
    """Returns the run as the file's footer has it. `launched_in` is the entry of its command, if that is another."""
    launched_in = launched_in or entry
    launched_in.free_reserve()
    secrets = launched_in.secrets(known_secrets(config))
    sampled_in = launched_in if run.has_run else entry
    seal_tool_rows(launched_in, entry, run, secrets)
    run = replace(run, notes=[*run.notes, *keep_files(entry, run.keep_output_bytes, secrets)])
    with SamplesWriter(entry.samples, run) as writer:

        def write(source: str, query: str, block: Block) -> None:
            writer.write(source, query, redact_block(block, secrets))

        run = run.with_samples(_copy_journals(sampled_in, run, write))
        if queries:
            run = run.with_queries(query_prometheus(run, config, queries, target, write, stop_waiting))
        run = redact_run(run, secrets)
        writer.seal(run)
    return run


def _copy_journals(entry: Entry, run: Run, write: Write) -> Sampled:
    replay = Replay(entry.journals)
    refreshes = {}
    for source, query, block in replay.blocks(Catalogue(run.metrics)):
        write(source, query, _own_part(block, run))
        for series, _, values in block:
            if series.metric == REFRESH_METRIC and values[0] > 0:
                refreshes[source] = round(values[0] * SECOND)
    return Sampled(sources=replay.health(run.lifetime), types=replay.types, refreshes=refreshes)


def _own_part(block: Block, run: Run) -> Block:
    """Of a command that gave several runs. What was sampled before the command shows who else used its GPUs."""
    if run.whole_launch is None or not len(block):
        return block
    before_launch = block.ts < run.launched_at
    if not run.is_first_of_launch:
        before_launch &= np.append(True, ~block.continues())  # Each series' first sample is enough.
    return block.where(before_launch | block.near(run.lifetime, _NEIGHBOURS))
