"""The `compare` flow: verdicts, confirmed by reruns before anyone is told."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from gpulake.base.errors import CancelledError, GpulakeError, RegressionError, UsageError, is_from_form, option
from gpulake.base.logging import log
from gpulake.base.times import from_datetime, now
from gpulake.flows.benchmark import benchmark
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.runtime.pools import Dispatcher, runs_elsewhere
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Time
from gpulake.schemas.records.run import stored_params
from gpulake.schemas.records.steps import Checkout
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.tables import VERDICTS
from gpulake.schemas.templates import Parameters
from gpulake.tasks.advise.regressions.pairings import Comparison
from gpulake.tasks.advise.regressions.verdicts import judge_benchmarks
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.advice import AdviceStamp, land_advice
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.launch.git import checkout_of, commits_with, git_commit, pull_request
from gpulake.tasks.notify import alert
from gpulake.tasks.report.tables import narrow_markdown
from gpulake.tasks.report.verdicts import describe_regressions, tally, verdicts_markdown


@flow("compare")
def compare(
    benchmarks: Sequence[str] = (),
    last: Annotated[int, Field(ge=1)] | None = None,
    since: Time | None = None,
    baseline: str | None = None,
    candidate: str | None = None,
    confirm: bool = True,
) -> Outcome[Sequence[Verdict]]:
    """Judge each configuration against its history, rerun the suspected ones, and land the verdicts.

    Args:
        benchmarks: The benchmarks to judge. By default, all in the lake.
        last: Judge this many of the latest runs together, in place of the latest batch.
        since: Judge the configurations that have run since then, whatever is checked out.
        baseline: A run, commit, branch or tag to judge against, in place of the history.
        candidate: One to judge, in place of the latest batch.
        confirm: Whether to rerun. Nothing is rerun where a baseline or a candidate is named.
    """
    config = current_config()
    name_flow_run(f"compare {', '.join(benchmarks) or 'all benchmarks'}")
    asked = Comparison(now(), benchmarks, last, baseline, candidate, since=from_datetime(since) if since else 0)
    judge = confirmed_verdicts if confirm and not (baseline or candidate) else verdicts
    rows = judge(config, asked, land=True).rows
    attach_markdown(lambda: verdicts_markdown(rows, narrow_markdown), leads=True)
    set_final_message(tally(rows))
    regressions = describe_regressions(rows)
    for regression in regressions:
        alert("gpulake.regression", f"gpulake.benchmark.{regression.benchmark}", regression.text)
    return Outcome(rows, RegressionError("\n".join(own.text for own in regressions)) if regressions else None)


class Judged(NamedTuple):
    rows: Sequence[Verdict]
    stamp: AdviceStamp


def verdicts(config: Config, asked: Comparison, land: bool) -> Judged:
    if asked.last and asked.candidate:
        raise UsageError(f"{option('last')} and {option('candidate')} both choose what to judge. Keep one.")
    if asked.baseline and asked.baseline == asked.candidate:
        raise UsageError(f"{option('baseline')} and {option('candidate')} are the same. Name two different ones.")
    snapshot, secrets = Snapshot(config), known_secrets(config)
    baseline, candidate = (name and secrets.redact_name(name) for name in (asked.baseline, asked.candidate))
    asked = replace(asked, baseline=baseline, candidate=candidate)
    asked = _with_git(config, asked)
    stamp = AdviceStamp.of(asked.as_of, asdict(asked) | config.compare.model_dump(mode="json"))
    rows = judge_benchmarks(snapshot, config, asked)
    if land:
        land_advice(snapshot.store, VERDICTS, rows, stamp)
    return Judged(rows, stamp)


def _with_git(config: Config, asked: Comparison) -> Comparison:
    """What git says, in a benchmark's folder or else here. A night's runs and a form's are of no one checkout."""
    folders = {name: own.folder for name, own in config.benchmarks.items() if name in (asked.benchmarks or [name])}
    places = list(dict.fromkeys([*folders.values(), Path.cwd()]))
    revisions = {
        name: commit
        for name in filter(None, (asked.baseline, asked.candidate))
        for place in reversed(places)
        if (commit := git_commit(place, name))
    }
    accepted = {entry.commit for entries in config.compare.accept.values() for entry in entries if entry.commit}
    later = {commit: [own for place in places for own in commits_with(place, commit)] for commit in accepted}
    asked = replace(asked, revisions=revisions, commits_with=later)
    if asked.since or is_from_form():
        return replace(asked, checkout=Checkout(pull_request=pull_request()))
    checkouts = {place: checkout_of(place) for place in places}
    by_name = {name: checkouts[folder] for name, folder in folders.items()}
    return replace(asked, checkout=checkouts[Path.cwd()], checkouts=by_name)


def confirmed_verdicts(config: Config, asked: Comparison, land: bool) -> Judged:
    rows = verdicts(config, asked, land=False).rows
    suspects = [row for row in rows if row.verdict == "regression" and row.change_ratio and not row.confirmation]
    reruns = {}
    for suspect in suspects if config.compare.reruns else ():
        parameters = _parameters_to_rerun(config, suspect)
        if parameters is not None:
            reruns[suspect.benchmark, stored_params(parameters)] = parameters
    for (name, _), parameters in sorted(reruns.items()):
        _rerun(config, name, parameters)
    return verdicts(config, replace(asked, as_of=now()), land)


def _parameters_to_rerun(config: Config, suspect: Verdict) -> Parameters | None:
    """None unless it is configured, and still has the same parameters. A point of a tool's own sweep has further ones,
    and the whole sweep is run again."""
    configured = config.benchmarks.get(suspect.benchmark)
    if configured is None:
        return None
    names = {*configured.params, *configured.matrix}
    is_point = names < suspect.parameters.keys() and _came_of_a_tools_sweep(config, suspect)
    if is_point or names == suspect.parameters.keys():
        return {name: suspect.parameters[name] for name in names}
    return None


def _came_of_a_tools_sweep(config: Config, suspect: Verdict) -> bool:
    query = "SELECT run_id FROM runs WHERE benchmark = $1 AND params = $2 AND launch_id IS NOT NULL"
    return bool(Snapshot(config).sql(query, [suspect.benchmark, suspect.params]))


def _rerun(config: Config, name: str, parameters: Parameters) -> None:
    """If that fails, the regression stands unconfirmed."""
    log.info(f"{name} looks worse than its history. Running it again to be sure")
    try:
        if not runs_elsewhere(config, name):
            benchmark([name], parameters, repeats=config.compare.reruns, purpose="confirmation").checked()
            return
        with Dispatcher(config) as pools:
            pools.start(name, parameters=parameters, repeats=config.compare.reruns, purpose="confirmation")
            for _, failure in pools.failures():
                raise failure
    except CancelledError:
        raise
    except GpulakeError as error:
        log.warning(f"The confirming runs of {name} did not all succeed. {error}")
