"""What a reader gives back, and the pieces that it makes that from."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from gpulake.base.times import Window
from gpulake.schemas.fields import canonical, typed
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.templates import Parameters
from gpulake.schemas.units import to_base, usual_direction
from gpulake.tasks.results.document import Document


@dataclass(frozen=True)
class Parsed:
    """One run of a tool: a record of its file, or a point of its sweep."""

    results: Sequence[Result]
    window: Window | None = None
    """The measured phase, where the tool gives one."""
    at: int | None = None
    """Or else, when it ran."""
    params: Parameters = field(default_factory=dict)
    warmed_up: bool = False
    notes: Sequence[str] = ()
    failure: str | None = None
    """Why the tool itself disowns it."""
    shortfall: str | None = None
    """What is missing from it."""
    unread: Sequence[str] = ()
    """The tool's names for the figures that its reader does not know."""
    tool_rows: Sequence[object] = ()
    """Records of any of `TOOL_TABLES`."""
    source: str | None = None
    """The text that tells it from the file's other runs, whatever is added to the file later."""
    source_end: int | None = None
    """Where that ends in a file of JSON records."""


@dataclass(frozen=True)
class Reader:
    read: Callable[[Document], list[Parsed]]
    detect: Callable[[Document], bool] = lambda _: False
    files_are_cases: bool = False
    """Whether a folder's files make one run. Otherwise each has runs of its own."""
    is_appended_to: bool = False
    """Whether one file can hold the runs of many nights."""
    select: Callable[[Sequence[Document]], Sequence[Document]] = list
    """Leaves out those of a folder's files that repeat the others."""


def result(metric: str, value: Any, unit: str | None, stat: str = "value", case: str = "") -> Result:
    """A figure in its base unit. Time is better lower and a rate higher; a spread is neither."""
    base, scale = to_base(unit)
    better = "lower" if metric == "error_ratio" else usual_direction(base)
    blank = Result(
        case_name=case, metric=metric, stat=stat, value=None, unit=base, better=None if stat == "stddev" else better
    )
    if value is None:
        return replace(blank, flag="missing")
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            return replace(blank, value=float(value) * scale).validated()
    return replace(blank, flag="not_a_number", raw_value=str(value))


def statistics(
    metric: str, values: Mapping[str, Any], names: Mapping[str, str], unit: str, case: str = ""
) -> Iterator[Result]:
    """`names` maps the tool's word for each statistic to ours. Those that it leaves out are skipped."""
    return (result(metric, values[key], unit, stat, case) for key, stat in names.items() if values.get(key) is not None)


def own_figures(values: Mapping[str, Any], case: str) -> Iterator[Result]:
    """Those that the user added, under their own names. Nothing tells their unit, or which way is better."""
    return (result(name, values[name], None, case=case) for name in numbers_in(values))


def numbers_in(values: Mapping[str, Any], but: Collection[str] = ()) -> list[str]:
    """The keys that have one."""
    return [key for key, value in values.items() if type(value) in (int, float) and key not in but]


def error_ratio(failed: float, total: float, case: str = "") -> Result:
    """A case that made no attempt at all has failed."""
    return result("error_ratio", failed / total if total else 1, "ratio", case=case)


def without_unseen_latencies(results: Iterable[Result]) -> list[Result]:
    """Load generators write 0 as the time to a token that never came. Only a spread, or a gap between two chunks, can
    really be 0, and only where something was timed."""
    results = list(results)
    timed = {figure.metric for figure in results if figure.value}
    checked = []
    for figure in results:
        may_be_zero = figure.metric in timed and (
            figure.stat == "stddev" or figure.metric == "inter_token_latency_seconds"
        )
        if figure.unit == "seconds" and figure.value == 0 and not may_be_zero:
            figure = replace(figure, value=None, flag="missing", raw_value="0")
        checked.append(figure)
    return checked


def settings(**given: Any) -> Parameters:
    """As parameters. One that is not set, or that sets no limit, is left out."""
    params = {}
    for name, written in given.items():
        value = _as_number(written)
        is_unset = value in (None, "", "None", "not set", math.inf) or value != value
        if isinstance(value, str | int | float) and not is_unset:
            params[name] = canonical(value)
    return params


def varying(runs: Sequence[Parsed]) -> set[str]:
    """The parameters that tell them apart."""
    names = {name for run in runs for name in run.params}
    return {name for name in names if len({run.params.get(name) for run in runs}) > 1}


def _as_number(written: Any) -> Any:
    if written in ("inf", "Infinity"):
        return math.inf
    return typed(written)


def number(text: str | float | None) -> float | None:
    """For a setting that a tool prints with trailing zeros. None if it is no number."""
    with suppress(TypeError, ValueError):
        return None if text is None else float(text)
    return None


def distinct(names: Sequence[str]) -> list[str]:
    """Repeated case names get `#2`, `#3` and so on."""
    seen: Counter[str] = Counter()
    rows = []
    for name in names:
        seen[name] += 1
        rows.append(name if seen[name] == 1 else f"{name} #{seen[name]}".strip())
    return rows


def follow(value: Any, *keys: str | int) -> Any:
    """None where the path leads nowhere. Settings move about between a tool's versions."""
    with suppress(LookupError, TypeError):
        for key in keys:
            value = value[key]
        return value
    return None
