"""When a regression began."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import Figure
from gpulake.tasks.advise.regressions.judge import Batch, Judgement, Rules
from gpulake.tasks.advise.regressions.pairings import Pairing


class Onset(NamedTuple):
    good: Sequence[RunRow]
    """The runs before it, oldest first."""
    first_bad: Sequence[RunRow]
    """The batch that followed them."""


def onset_of(pairing: Pairing, figure: Figure, judgement: Judgement, rules: Rules) -> Onset | None:
    """None for a chosen baseline, which has no history."""
    if judgement.verdict != "regression" or pairing.against:
        return None
    runs = [*pairing.earlier, *pairing.candidate]
    if judgement.change[0] is None:
        return _onset_of_loss(runs, pairing, figure, judgement)
    batches = [own for own in pairing.configuration.batches(figure, runs) if own.at >= judgement.baseline[0].at]
    place = first_bad_batch(batches, judgement, rules)
    good, bad = {name for own in batches[:place] for name in own.run_ids}, batches[place].run_ids
    return Onset([run for run in runs if run.run_id in good], [run for run in runs if run.run_id in bad])


def first_bad_batch(batches: Sequence[Batch], judgement: Judgement, rules: Rules) -> int:
    """The start of the last stretch that is, on the whole, clearly worse than the baseline. The first batch is good."""
    change, _, high = judgement.change
    assert judgement.baseline_value and change is not None and high is not None
    margin = math.log1p(high) - math.log1p(change)
    clear = min(abs(math.log1p(change)) / 2, max(margin, math.log1p(rules.least_effect)))
    ratios = np.array([np.median(batch.values) for batch in batches[1:]]) / judgement.baseline_value
    worse_by = rules.worse * np.log(np.maximum(ratios, np.finfo(float).tiny))
    # No batch weighs more than one that is plainly good or bad, so a lone outlier does not move the date.
    weights = np.clip(worse_by - clear, -clear, clear / 2)
    return len(batches) - 1 - int(np.cumsum(weights[::-1]).argmax())


def _onset_of_loss(runs: Sequence[RunRow], pairing: Pairing, figure: Figure, judgement: Judgement) -> Onset | None:
    """Of runs that fail, or of a figure that is gone or has fallen to nothing."""
    values = pairing.configuration.values.get(figure, {})

    def is_bad(run: RunRow) -> bool:
        has_lost = bool(judgement.baseline) and values.get(run.run_id, 0) <= 0
        return not run.was_stopped and (run.status != "succeeded" or has_lost)

    bad_batches = {run.batch_id for run in runs if is_bad(run)}
    good = [run for run in pairing.earlier if run.batch_id not in bad_batches and not run.was_stopped]
    if not good:
        return None
    later = [run for run in runs[runs.index(good[-1]) :] if run.batch_id in bad_batches]
    return Onset(good, [run for run in later if run.batch_id == later[0].batch_id]) if later else None
