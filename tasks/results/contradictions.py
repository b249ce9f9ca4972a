"""A load generator's figures, checked against each other. A new release can mean something else by an old word."""

import math
from collections.abc import Iterator, Sequence

from gpulake.schemas.records.measurements import Result

_TOLERANCE = 0.15
"""Tools take their rates over slightly different windows."""


def contradictions(results: Sequence[Result]) -> Iterator[str]:
    told = {own.metric: own.value for own in results if own.value and not own.case_name and own.stat == "value"}
    amounts = {
        "requests_per_second": told.get("completed_requests"),
        "input_tokens_per_second": told.get("input_tokens"),
        "output_tokens_per_second": told.get("output_tokens"),
        "total_tokens_per_second": told.get("input_tokens", math.nan) + told.get("output_tokens", 0),
    }
    seconds = {rate: amount / told[rate] for rate, amount in amounts.items() if amount and amount > 0 and rate in told}
    if seconds and not math.isclose(min(seconds.values()), max(seconds.values()), rel_tol=_TOLERANCE):
        shortest, longest = min(seconds, key=seconds.__getitem__), max(seconds, key=seconds.__getitem__)
        yield (
            f"The tool's figures disagree: by its totals, {shortest} is over {seconds[shortest]:.3g} s, and {longest} "
            f"over {seconds[longest]:.3g} s. Check what this release of it means by them."
        )
