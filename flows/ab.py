"""The `ab` flow: run two git revisions of a benchmark in turns, and judge them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Annotated

from pydantic import Field

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.logging import log
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.runtime.forms import BenchmarkName, Overrides
from gpulake.flows.steps.batch import Batch, plan_batches, run_batch
from gpulake.flows.steps.conclude import backlog_of, conclude
from gpulake.flows.steps.land_run import LandedRun, check_store
from gpulake.flows.steps.revisions import revision_of
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.verdict import Verdict
from gpulake.tasks.advise.regressions.turns import FIRST_LOOK, Round, judge_rounds, looks
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.plan import FixedPlan, PlannedRun
from gpulake.tasks.report.verdicts import verdicts_markdown

_FAILED_ROUNDS = 2  # One failure may be chance.


@flow("ab")
def ab(
    benchmark: BenchmarkName,
    base: str,
    head: str = "HEAD",
    parameters: Overrides = {},  # noqa: B006
    tags: Mapping[str, str] = {},
    max_rounds: Annotated[int, Field(ge=FIRST_LOOK)] = 16,
) -> Sequence[Verdict]:
    """Run two revisions in turns until the verdict is clear. The runs land, and enter no baseline.

    Args:
        benchmark: The benchmark, as it is configured here.
        base: The git revision to judge against.
        head: The revision to judge.
        parameters: Values in place of those in its `params`, `matrix` or `search`.
        tags: Stored with each run.
        max_rounds: The most runs of each configuration on each side.
    """
    config = current_config()
    planned_runs = plan_batches(config, [benchmark], parameters, repeats=1)[benchmark]
    _check(config, benchmark, planned_runs)
    name_flow_run(f"ab {benchmark} {base} {head}")
    store = open_store(config.lake)
    check_store(store)

    landed: list[LandedRun] = []
    rounds: list[Round] = []
    rows: Sequence[Verdict] = []
    with catching_signals() as cancelled, ExitStack() as stack:
        sides = {
            side: Batch(
                stack.enter_context(revision_of(config, benchmark, name, cancelled)),
                benchmark,
                {**tags, "side": side},
                "ab",
            )
            for side, name in (("base", base), ("head", head))
        }
        while not cancelled:
            made = {}
            for side in ("head", "base") if len(rounds) % 2 else ("base", "head"):  # Neither always goes first.
                plan = FixedPlan([PlannedRun(planned.params, len(rounds)) for planned in planned_runs])
                log.info(f"Round {len(rounds) + 1} of at most {max_rounds}: the {side}")
                runs = list(run_batch(sides[side], plan, store, cancelled))
                made[side] = [run.details for run in runs]
                landed += runs
            rounds.append(Round(**made))
            has_failed = len(rounds) == _FAILED_ROUNDS and _why_no_run(rounds, base, head)
            if has_failed or len(rounds) in looks(max_rounds):
                look = judge_rounds(rounds, max_rounds, config.compare, against=base)
                rows = look.rows
                if has_failed or look.is_settled or len(rounds) == max_rounds:
                    break

    attach_markdown("verdicts", lambda: verdicts_markdown(rows))
    conclude(config, [], backlog_of(landed), cancelled.by)
    if failure := _why_no_run(rounds, base, head):
        raise GpulakeError(failure)
    return rows


def _check(config: Config, name: str, planned_runs: Sequence[PlannedRun]) -> None:
    configured = config.benchmark(name)
    if configured.kubernetes:
        raise UsageError(
            f'"{name}" runs an image, and not a checkout. Run it for each image, and `compare` those runs.'
        )
    if planned_runs[0].is_search_of(configured):
        raise UsageError(
            f'"{name}" has a `search`. Choose the value to compare at: --set {next(iter(configured.search))}=N.'
        )


def _why_no_run(rounds: Sequence[Round], base: str, head: str) -> str | None:
    """Words for a side on which nothing has succeeded."""
    sides = {
        base: [run.row for turn in rounds for run in turn.base],
        head: [run.row for turn in rounds for run in turn.head],
    }
    for name, rows in sides.items():
        if rows and not any(row.status == "succeeded" for row in rows):
            return f"No run of {name} succeeded. {rows[-1].reason} See `gpulake show {rows[-1].run_id} --log`."
    return None
