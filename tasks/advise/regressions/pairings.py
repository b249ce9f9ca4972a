"""For each configuration, the runs to judge and the runs to judge them against."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpulake.base.errors import UsageError, suggest
from gpulake.base.times import DAY
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.run import stored_params
from gpulake.schemas.records.steps import Checkout
from gpulake.schemas.records.verdict import Figure
from gpulake.schemas.templates import text_of
from gpulake.tasks.advise.regressions.configurations import Configuration, in_order
from gpulake.tasks.advise.regressions.statistics import LEAST_BATCHES

_STILL_RUN = 7 * DAY  # A configuration that is this far behind its benchmark's latest run has been dropped.

_USUAL_TRUNKS = ("main", "master")
_RECENT_BATCHES = 40
_SHORTEST_ID, _SHORTEST_COMMIT = 8, 7


@dataclass(frozen=True)
class Comparison:
    """Which runs to judge, and against which."""

    as_of: int
    benchmarks: Sequence[str] = ()
    last: int | None = None
    baseline: str | None = None
    candidate: str | None = None
    since: int = 0
    """Configurations that have not run since then are left out."""
    across: str | None = None
    """A parameter whose values in the latest batch are judged against its first."""
    revisions: Mapping[str, str] = field(default_factory=dict)
    """The commit that git gives for a side's name."""
    checkout: Checkout = field(default_factory=Checkout)
    """Whose runs are judged where no candidate is named."""
    checkouts: Mapping[str, Checkout] = field(default_factory=dict)
    """In its place, those of configured benchmarks' folders."""
    commits_with: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For the commit of an entry of `compare.accept`, those that git knows to contain it."""

    def checkout_of(self, benchmark: str) -> Checkout:
        return self.checkouts.get(benchmark, self.checkout)

    def of_checkout(self, benchmark: str, runs: Sequence[RunRow]) -> list[RunRow]:
        """Those under a former name are history alone."""
        return runs_of_checkout([run for run in runs if run.benchmark == benchmark], self.checkout_of(benchmark))

    def named(self, runs: Sequence[RunRow], name: str) -> list[RunRow]:
        pull_request = self.checkout.pull_request if name == self.candidate else None
        return runs_named(runs, name, self.revisions.get(name), pull_request)


@dataclass(frozen=True)
class Pairing:
    configuration: Configuration
    candidate: Sequence[RunRow]
    reference: Configuration
    """The baseline's. It is another only where settings are judged against each other."""
    earlier: Sequence[RunRow]
    """The chosen baseline's runs, or else the history. Those that failed are among them."""
    usual: Sequence[RunRow]
    """The reference's runs on the baseline's branch, which show its noise."""
    branch: str | None
    against: str | None
    """The name of a chosen baseline."""
    is_gate: bool = False
    """Whether the candidate is a change that asks to be let in."""
    has_escaped: bool = False
    """Whether the benchmark has a baseline, and none of the candidate's parameters and hardware match it."""

    @property
    def figures(self) -> list[Figure]:
        return [figure for figure in self.configuration.values if self.configuration.batches(figure, self.candidate)]


def regular_runs(history: Sequence[Configuration]) -> list[RunRow]:
    return sorted((run for configuration in history for run in configuration.regular), key=in_order)


def pair(history: Sequence[Configuration], asked: Comparison, configured_branch: str | None) -> list[Pairing]:
    """Of one benchmark."""
    every_run = regular_runs(history)
    if not every_run:
        return []
    benchmark = history[0].benchmark
    chosen = asked.named(every_run, asked.candidate) if asked.candidate else asked.of_checkout(benchmark, every_run)
    if not chosen:
        return []
    branch = baseline_branch(every_run, chosen[-1], configured_branch)
    on_trunk = _ids(on_branch(every_run, branch))
    if asked.across:
        latest = chosen if asked.candidate else [run for run in chosen if run.batch_id == chosen[-1].batch_id]
        return list(_across(history, asked, latest, on_trunk, branch))

    baseline = _ids(asked.named(every_run, asked.baseline)) if asked.baseline else set()
    not_before = max(chosen[-1].started_at - _STILL_RUN, asked.since)
    is_change = chosen[-1].pull_request or (asked.checkout_of(benchmark).commit and chosen[-1].run_id not in on_trunk)
    is_one_run = asked.candidate and asked.candidate in chosen[-1].run_id  # Somebody is looking into it.
    is_gate = bool(asked.baseline or (is_change and not is_one_run))
    chosen_ids, pairings = _ids(chosen), []
    for configuration in history:
        runs = configuration.regular
        candidate = _among(runs, chosen_ids)
        candidate = candidate if asked.candidate else _latest(candidate, asked.last, not_before)
        if not candidate:
            continue
        own_batches = {run.batch_id for run in candidate}
        usual = [run for run in _among(runs, on_trunk) if run.batch_id not in own_batches]
        if asked.baseline:
            earlier = _among(runs, baseline - _ids(candidate))
        else:
            earlier = [run for run in usual if run.started_at < candidate[0].started_at]
        pairings.append(
            Pairing(configuration, candidate, configuration, earlier, usual, branch, asked.baseline, is_gate)
        )

    has_baseline = bool(baseline) or len({run.batch_id for run in _among(every_run, on_trunk)}) >= LEAST_BATCHES
    has_escaped = has_baseline and not any(succeeded(pairing.earlier) for pairing in pairings)
    return [replace(pairing, has_escaped=has_escaped) for pairing in pairings]


def succeeded(runs: Sequence[RunRow]) -> list[RunRow]:
    return [run for run in runs if run.status == "succeeded"]


def _latest(runs: Sequence[RunRow], count: int | None, not_before: int) -> list[RunRow]:
    """Earlier runs never stand in for a latest batch that failed. Failures among the last runs are judged with them."""
    if not runs or runs[-1].started_at < not_before:
        return []
    batch = [run for run in runs if run.batch_id == runs[-1].batch_id]
    if not count or not succeeded(batch):
        return batch
    alike = [run for run in runs if run.git_branch in (runs[-1].git_branch, None)]
    return alike[alike.index(succeeded(alike)[-count:][0]) :]


def _across(
    history: Sequence[Configuration], asked: Comparison, batch: Sequence[RunRow], on_trunk: set[str], branch: str | None
) -> Iterator[Pairing]:
    """Hardware may differ, since a parameter can choose it."""
    assert asked.across
    swept = [(own, configuration) for configuration in history if (own := _among(configuration.regular, _ids(batch)))]
    by_others = defaultdict(list)
    for runs, configuration in sorted(swept, key=lambda point: point[0][0].started_at):
        others = dict(runs[0].parameters)
        if others.pop(asked.across, None) is not None:
            by_others[stored_params(others)].append((runs, configuration))
    if asked.benchmarks and not any(len(settings) > 1 for settings in by_others.values()):
        names = {name for runs, _ in swept for name in runs[0].parameters} - {asked.across}
        problem = f'The latest batch of {history[0].benchmark} has no two values of "{asked.across}".'
        raise UsageError(f"{problem} {suggest(asked.across, names) if names else 'Sweep it in a `matrix`.'}")
    for (first_runs, first), *rest in by_others.values():
        against = f"{asked.across}={text_of(asked.across, first_runs[0].parameters)}"
        usual = _among(first.regular, on_trunk)
        for runs, configuration in rest:
            yield Pairing(configuration, runs, first, first_runs, usual, branch, against)


def _ids(runs: Iterable[RunRow]) -> set[str]:
    return {run.run_id for run in runs}


def _among(runs: Iterable[RunRow], ids: set[str]) -> list[RunRow]:
    return [run for run in runs if run.run_id in ids]


def runs_of_checkout(runs: Sequence[RunRow], checkout: Checkout) -> list[RunRow]:
    """Runs that know no commit, such as imported ones, go by their pull request."""
    alike = [run for run in runs if run.pull_request == checkout.pull_request]
    if checkout.commit is None:
        return alike
    if at_commit := [run for run in runs if run.git_commit == checkout.commit]:
        return at_commit
    return [run for run in alike if run.git_commit is None] if alike and alike[-1].git_commit is None else []


def runs_named(runs: Sequence[RunRow], name: str, revision: str | None, pull_request: str | None) -> list[RunRow]:
    """Among one benchmark's runs, oldest first. `revision` is the commit that git gives for the name, if any.

    A name that several share means the runs of that pull request, or else those of none.
    """

    def those(matches: Callable[[RunRow], bool]) -> list[RunRow]:
        matching = [run for run in runs if matches(run)]
        for preferred in (pull_request, None):
            if own := [run for run in matching if run.pull_request == preferred]:
                return own
        return [run for run in matching if run.git_branch != name or name not in _USUAL_TRUNKS]

    if by_id := those(lambda run: name in (run.batch_id, run.run_id)):
        return by_id
    if labelled := those(lambda run: _has_label(run, name)):  # It moves on as its branch does.
        return [run for run in labelled if run.git_commit == labelled[-1].git_commit]
    commit = revision or (name.lower() if len(name) >= _SHORTEST_COMMIT else None)
    if commit and (by_commit := those(lambda run: (run.git_commit or "").startswith(commit))):
        return by_commit
    by_part = those(lambda run: len(name) >= _SHORTEST_ID and _has_id_like(run, name))
    if len(by_part) > 1:
        raise UsageError(f'{len(by_part)} runs of {runs[0].benchmark} have "{name}" in their id. Give more of it.')
    return by_part


def baseline_branch(runs: Sequence[RunRow], candidate: RunRow, configured: str | None) -> str | None:
    """None stands for the runs that name no branch."""
    if configured or (candidate.git_branch in _USUAL_TRUNKS and not candidate.pull_request):
        return configured or candidate.git_branch
    runs = [run for run in runs if not run.pull_request]
    for name in _USUAL_TRUNKS:
        is_known = any(run.git_branch == name for run in runs)
        if is_known and len({run.batch_id for run in on_branch(runs, name)}) >= LEAST_BATCHES:
            return name
    by_batch = {run.batch_id: run.git_branch for run in runs}
    batches = Counter(list(by_batch.values())[-_RECENT_BATCHES:])
    return max(batches, key=batches.__getitem__, default=None)


def on_branch(runs: Sequence[RunRow], branch: str | None) -> list[RunRow]:
    """Runs that name no branch count until the branch's own first, so that a history from before it goes on."""
    runs = [run for run in runs if not run.pull_request]
    first = next((run.started_at for run in runs if run.git_branch == branch), None)
    return [
        run
        for run in runs
        if run.git_branch == branch or (run.git_branch is None and (first is None or run.started_at < first))
    ]


def _has_label(run: RunRow, name: str) -> bool:
    labels = {**run.tags, "branch": run.git_branch} if run.git_branch else run.tags
    return any(name in (value, f"{key}={value}") for key, value in labels.items())


def _has_id_like(run: RunRow, name: str) -> bool:
    return run.run_id.startswith(name) or run.run_id.endswith(name) or run.run_id.partition("-")[2].startswith(name)
