"""A ranking as people and programs read it."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from gpulake.base.groups import grouped
from gpulake.base.text import compact_json, counted, quantity
from gpulake.base.times import DAY, format_minute
from gpulake.schemas.records.run import stored_params
from gpulake.schemas.templates import describe_parameters, describe_some, varying_names
from gpulake.tasks.advise.sweeps.best import Ranking, Standing
from gpulake.tasks.advise.sweeps.selection import OLDEST_WITHOUT_COMMIT, Difference, Selection
from gpulake.tasks.report.tables import Column

_SHORT_NAMES = {
    "time_to_first_token_seconds": "first token",
    "time_per_output_token_seconds": "per output token",
    "output_tokens_per_second": "output",
    "cost_per_million_output_tokens": "cost of 1M tokens",
}


_DIFFERENCES: dict[Difference, str] = {
    "commit": "at another commit",
    "cluster": "on another cluster",
    "hardware": "on other hardware",
    "tags": "with other tags",
    "definition": "under another definition of the benchmark",
    "age": f"over {OLDEST_WITHOUT_COMMIT // DAY} days earlier, at no known commit",
    "search": "before the latest search",
}
_MOST_NAMED = 5


def heading_of(figure: str) -> str:
    """Short, since the cells below it have the unit."""
    metric, _, stat = figure.partition(".")
    return f"{_SHORT_NAMES.get(metric) or metric.removesuffix('_seconds').removesuffix('_bytes')} {stat}".strip()


def ranking_table(ranking: Ranking) -> pa.Table:
    rows = ranking.standings
    columns = {
        "benchmark": pa.array([ranking.benchmark] * len(rows), pa.string()),
        "params": pa.array([stored_params(row.params) for row in rows], pa.string()),
        "hardware": pa.array([row.hardware for row in rows], pa.string()),
        "meets_slo": pa.array([row.meets_slo for row in rows], pa.bool_()),
        "is_best": pa.array([row.is_best for row in rows], pa.bool_()),
        "is_within_noise": pa.array([row.is_within_noise for row in rows], pa.bool_()),
        **{name: pa.array([row.figures[name] for row in rows], pa.float64()) for name in ranking.units},
        "reason": pa.array([row.miss for row in rows], pa.string()),
        "run_ids": pa.array([compact_json(row.run_ids) for row in rows], pa.string()),
    }
    return pa.table(columns)


def ranking_columns(ranking: Ranking) -> list[Column[Standing]]:
    def of_figure(name: str) -> Column[Standing]:
        return Column(heading_of(name), lambda row: row.figures[name], ranking.units[name])

    return [
        Column("setting", lambda row: _name(row, ranking)),
        Column("hardware", "hardware", priority="if_it_varies"),
        Column("runs", lambda row: len(row.run_ids), "whole"),
        *map(of_figure, ranking.units),
        Column("slo", lambda row: ("met" if row.meets_slo else "missed") if ranking.slo else None),
        Column("standing", lambda row: "best" if row.is_best else "within noise" * bool(row.is_within_noise)),
        Column("why", "miss"),
    ]


def describe_winners(ranking: Ranking) -> list[str]:
    """A few sentences for each value of `by`."""
    by = ranking.by
    groups = grouped(ranking.standings, lambda row: f"For {by}={row.params.get(by)}: " if by else "")
    return [f"{prefix}{_describe_group(rows, ranking)}" for prefix, rows in groups.items()]


def describe_selection(selection: Selection) -> Iterator[str]:
    """Nothing where one batch has all the settings."""
    rows = [run.row for run in selection.runs]
    if (batches := len({row.batch_id for row in rows})) > 1:
        span = f"from {format_minute(rows[0].started_at)} to {format_minute(rows[-1].started_at)} UTC"
        yield f"These are each setting's latest runs, of {batches:,} batches {span}."
    varying = varying_names([row.parameters for row in (*rows, *(own.run for own in selection.left_out))])
    for difference, own in grouped(selection.left_out, lambda own: own.difference).items():
        names = [describe_some(left.run.parameters, varying) or "no parameters" for left in own[:_MOST_NAMED]]
        more = f"; and {len(own) - _MOST_NAMED:,} more" if len(own) > _MOST_NAMED else ""
        settings = counted(len(own), "setting")
        yield f"Left out: {settings} that last ran {_DIFFERENCES[difference]} ({'; '.join(names)}{more})."


def _describe_group(rows: Sequence[Standing], ranking: Ranking) -> str:
    best, *others = rows
    target = " and ".join(ranking.slo)
    if not best.meets_slo:
        return f"No setting meets {target}." if target else "No setting's runs succeeded."
    if not best.is_best:
        return f"No setting that meets the target has {ranking.goal}."
    extreme = "highest" if ranking.better == "higher" else "lowest"
    among = f" of those that meet {target}" if target else ""
    value = best.figures.get(ranking.goal)
    amount = "" if value is None else f": {quantity(value, ranking.units[ranking.goal])}"
    words = f"The best setting is {_name(best, ranking)}. It has the {extreme} {ranking.goal}{among}{amount}."
    runner_up = next((row for row in others if row.meets_slo), None)
    if runner_up is None or ranking.goal not in best.figures:
        return words
    if runner_up.is_within_noise is None:
        return f"{words} The runner-up is {_name(runner_up, ranking)}; more `repeats` would show whether it is behind."
    verdict = "within noise of it" if runner_up.is_within_noise else "behind by more than noise"
    return f"{words} The runner-up, {_name(runner_up, ranking)}, is {verdict}."


def _name(row: Standing, ranking: Ranking) -> str:
    """By the parameters that vary."""
    varying = varying_names([other.params for other in ranking.standings])
    return describe_some(row.params, varying) or describe_parameters(row.params) or ranking.benchmark
