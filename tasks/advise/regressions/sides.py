"""Which runs a name means, and whose runs make a baseline."""

from collections import Counter
from collections.abc import Callable, Sequence

from gpulake.base.errors import UsageError
from gpulake.schemas.records.checkout import Checkout
from gpulake.schemas.records.commits import RunRow
from gpulake.tasks.advise.regressions.statistics import LEAST_BATCHES

_USUAL_TRUNKS = ("main", "master")
_RECENT_BATCHES = 40
_SHORTEST_ID, _SHORTEST_COMMIT = 8, 7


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
