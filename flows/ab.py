"""The `ab` flow: run two git revisions of a benchmark in turns, and judge them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.logging import log
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import BenchmarkName, Overrides, flow
from gpulake.flows.steps.batch import plan_batches
from gpulake.flows.steps.conclude import backlog_of, conclude
from gpulake.flows.steps.land_run import LandedRun, check_store
from gpulake.flows.steps.revisions import Revision, checked_out, read_revisions
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.verdict import Verdict
from gpulake.tasks.advise.regressions.changes import definition_changes
from gpulake.tasks.advise.regressions.turns import FIRST_LOOK, Contest, Round, judge_rounds, looks, setting_of
from gpulake.tasks.advise.why import with_causes
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.definitions import definition_of
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.launch.git import changed_files
from gpulake.tasks.launch.plan import Overriding, PlannedRun
from gpulake.tasks.launch.revisions.strays import code_among
from gpulake.tasks.report.tables import narrow_markdown
from gpulake.tasks.report.verdicts import tally, verdicts_markdown

_FAILED_ROUNDS = 2  # One failure may be chance.


@flow("ab")
def ab(
    benchmark: BenchmarkName,
    base: str,
    head: str = "HEAD",
    parameters: Overrides = {},  # noqa: B006
    tags: Mapping[str, str] = {},
    max_rounds: Annotated[int, Field(ge=FIRST_LOOK)] = 16,
) -> Outcome[Sequence[Verdict]]:
    """Run two revisions in turns until the verdict is clear. The runs land, and enter no baseline.

    Args:
        benchmark: The benchmark. Each revision runs it as its own gpulake.yaml defines it.
        base: The git revision to judge against.
        head: The revision to judge.
        parameters: Values in place of those in its `params`, `matrix` or `search`.
        tags: Stored with each run.
        max_rounds: The most runs of each configuration on each side.
    """
    config = current_config()
    _plan(config, benchmark, parameters)
    revisions = read_revisions(config, benchmark, base, head)
    _check_commits(revisions["base"], revisions["head"])
    plans, unpaired = _paired_plans(revisions, parameters)
    changed = _changed_code(revisions["base"], revisions["head"])
    redefined = _redefinitions(revisions["base"], revisions["head"])
    contest = Contest(
        base, max_rounds, config.compare, revisions["head"].config.acceptances(benchmark), unpaired, redefined
    )
    name_flow_run(f"ab {benchmark} {base} {head}")
    store = open_store(config.lake)
    check_store(store)

    defined = revisions["head"].benchmark
    is_same_command = not redefined and plans["base"] == plans["head"]
    must_read_code = changed and is_same_command and not (defined.build or defined.slurm)
    landed: list[LandedRun] = []
    rounds: list[Round] = []
    rows: Sequence[Verdict] = []
    with catching_signals() as cancelled, checked_out(revisions, changed, tags, store, cancelled) as sides:
        while not cancelled:
            made = {}
            for side in ("head", "base") if len(rounds) % 2 else ("base", "head"):  # Neither always goes first.
                log.info(f"Round {len(rounds) + 1} of at most {max_rounds}: the {side}")
                runs = sides.take_turn(side, plans[side])
                made[side] = [run.details for run in runs]
                landed += runs
            rounds.append(Round(**made))
            failure = _why_no_run(rounds, base, head)
            if must_read_code and not (failure or cancelled or sides.have_read_their_code):
                raise UsageError(
                    f"{benchmark} opened no file of either revision, so the change to {changed[0]} cannot show. "
                    "Run the project from the benchmark's `folder`, or give it a `build` that installs the revision."
                )
            has_failed = failure and len(rounds) == _FAILED_ROUNDS
            if has_failed or len(rounds) in looks(max_rounds):
                look = judge_rounds(rounds, contest)
                rows = [replace(row, needs_commit=not revisions["head"].has_own_file) for row in look.rows]
                if has_failed or look.is_settled or len(rounds) == max_rounds:
                    break

    if any(row.verdict == "regression" for row in rows) and not any(run.outage for run in landed):
        rows = with_causes(Snapshot(config), rows, [run.details.row for run in landed])
    attach_markdown(lambda: verdicts_markdown(rows, narrow_markdown), leads=True)
    set_final_message(tally(rows))
    conclude(config, [], backlog_of(landed), cancelled.by)
    failure = _why_no_run(rounds, base, head)
    return Outcome(rows, GpulakeError(failure) if failure else None)


def _plan(config: Config, name: str, parameters: Overriding) -> list[PlannedRun]:
    planned_runs, configured = plan_batches(config, [name], parameters, repeats=1)[name], config.benchmark(name)
    if configured.kubernetes:
        raise UsageError(
            f'"{name}" runs an image, and not a checkout. Run it for each image, and `compare` those runs.'
        )
    if planned_runs[0].is_search_of(configured):
        raise UsageError(
            f'"{name}" has a `search`. Choose the value to compare at: --set {next(iter(configured.search))}=N.'
        )
    return planned_runs


def _paired_plans(
    revisions: Mapping[str, Revision], parameters: Overriding
) -> tuple[dict[str, list[PlannedRun]], frozenset[str]]:
    """Each side's runs in a round, and the parameters that play no part in pairing them."""
    plans = {}
    for side, revision in revisions.items():
        own = {name: value for name, value in parameters.items() if name in revision.benchmark.parameter_names}
        plans[side] = _plan(revision.config, revision.benchmark_name, own)
    base_names, head_names = (plans[side][0].params.keys() for side in ("base", "head"))
    varying = {
        name
        for runs in plans.values()
        for run in runs
        for name in run.params
        if run.params[name] != runs[0].params[name]
    }
    unpaired = frozenset((base_names | head_names) - (base_names & head_names & varying))

    settings = {side: [setting_of(run.params, unpaired) for run in runs] for side, runs in plans.items()}
    plans["base"] = [
        run
        for run, setting in zip(plans["base"], settings["base"], strict=True)
        if setting in settings["head"] and settings["base"].count(setting) == 1
    ]
    if not plans["base"]:
        raise UsageError(f"The two revisions share no setting of {', '.join(sorted(varying))}. Choose one with --set.")
    return plans, unpaired


def _check_commits(base: Revision, head: Revision) -> None:
    """A commit against itself shows a benchmark's noise. Where there is a change to judge, it is a slip."""
    is_checked_out = head.name == "HEAD"
    uncommitted = changed_files(head.repository, "HEAD") if is_checked_out else []
    if base.commit == head.commit and (uncommitted or head.checkout.pull_request):
        step = "Commit your change first." if uncommitted else "Give the commit that the pull request is merged into."
        raise UsageError(f"{base.name} and {head.name} are the same commit, {head.commit[:10]}. {step}")
    if uncommitted:
        log.warning(f"Changes that are not committed, as in {uncommitted[0]}, are not measured.")


def _changed_code(base: Revision, head: Revision) -> list[str]:
    changed = code_among(changed_files(head.repository, base.commit, head.commit))
    return [name for name in changed if head.repository / name != head.config.origin.file]


def _redefinitions(base: Revision, head: Revision) -> list[str]:
    old, new = (definition_of(side.benchmark, known_secrets(side.config)) for side in (base, head))
    return list(definition_changes(old, new))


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
