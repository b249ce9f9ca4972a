"""The section on a benchmark's latest batch: the winner, the cost, the table and the plots."""

from collections.abc import Iterator, Sequence

from gpulake.base.text import counted, listed, quantity
from gpulake.base.times import format_minute
from gpulake.schemas.slo import FigureName
from gpulake.schemas.templates import describe_parameters, describe_some, text_of
from gpulake.tasks.advise.sweeps.points import results_named
from gpulake.tasks.report.html.benchmark.batch import COST, Batch, Setting
from gpulake.tasks.report.html.benchmark.sweeps import sweep_charts
from gpulake.tasks.report.html.elements import Note, Section, Table, Tile
from gpulake.tasks.report.tables import Cell, Row, Tone

_MOST_PARAMETER_COLUMNS = 3
_MOST_FIGURE_TILES = 4
_MOST_UNFOLDED_SETTINGS = 32


def results_anchor(benchmark: str) -> str:
    return f"benchmark-{benchmark}"


def results_section(batch: Batch, title: str) -> Section:
    benchmark = batch.ranking.benchmark
    table = Table(
        "Settings, the best first" if batch.is_sweep else "Figures",
        [_row(batch, setting) for setting in batch.settings],
        command=f"gpulake best {benchmark}",
        may_fold=len(batch.settings) > _MOST_UNFOLDED_SETTINGS,
    )
    return Section(
        title=title,
        anchor=results_anchor(benchmark),
        clusters={run.row.cluster for run in batch.runs},
        subtitle=_describe_batch(batch),
        answer=" ".join(_answer(batch)),
        tiles=list(_tiles(batch)),
        parts=[table, *map(Note, _cautions(batch)), sweep_charts(batch)],
    )


def describe_miss(batch: Batch) -> str | None:
    """If the batch has a target, and nothing in it meets that."""
    if not batch.objectives or batch.settings[0].standing.meets_slo:
        return None
    subject = "No setting meets" if batch.is_sweep else "It misses"
    return f"{subject} {' and '.join(batch.ranking.slo)}."


def _describe_batch(batch: Batch) -> str:
    rows = [run.row for run in batch.runs]
    succeeded = sum(row.status == "succeeded" for row in rows)
    fixed = [name for name in rows[0].parameters if name not in batch.varying]
    facts = [
        f"{format_minute(min(row.started_at for row in rows))} UTC",
        f"{succeeded:,} of {counted(len(rows), 'run')} succeeded",
        listed(row.hardware for row in rows if row.hardware),
        listed(f"commit {row.git_commit[:7]}" for row in rows if row.git_commit),
        describe_some(rows[0].parameters, fixed),
    ]
    return " · ".join(filter(None, facts))


def _answer(batch: Batch) -> Iterator[str]:
    target = " and ".join(batch.ranking.slo)
    if all(setting.has_failed for setting in batch.settings):
        yield "No run succeeded."
    elif batch.target_problem:
        yield f"The target could not be applied, so no winner is named. {batch.target_problem}"
    elif miss := describe_miss(batch):
        yield miss
    elif batch.winner and batch.is_sweep:
        extreme = "highest" if batch.ranking.better == "higher" else "lowest"
        among = f" of the settings that meet {target}" if target else ""
        name = batch.name_of(batch.winner) or "The run without parameters"
        yield f"{name} has the {extreme} {batch.title_in_sentence(batch.goal)}{among}."
        yield from _describe_runner_up(batch)
        if not target:
            yield "No target is set; the benchmark's `slo` would give one."
    elif target:
        yield f"It meets {target}."
    for limit in batch.limits:
        words = " ".join(filter(None, [limit.row.reason, *limit.row.notes]))
        yield f"{describe_parameters(limit.row.parameters)}: {words}" if len(batch.limits) > 1 else words


def _describe_runner_up(batch: Batch) -> Iterator[str]:
    runner_up = batch.settings[1]
    if not runner_up.standing.meets_slo:
        return
    name = batch.name_of(runner_up)
    if runner_up.standing.is_within_noise is None:
        yield f"The runner-up is {name}; more `repeats` would say whether the difference is noise."
    elif runner_up.standing.is_within_noise:
        yield f"The runner-up, {name}, is within noise of it."
    else:
        yield f"The runner-up, {name}, is behind by more than noise."


def _tiles(batch: Batch) -> Iterator[Tile]:
    if not batch.is_sweep:
        return
    if batch.winner:
        yield Tile("Best setting", batch.name_of(batch.winner), tone="good")
        by_importance = sorted(batch.main_figures, key=lambda name: (name != batch.goal, name.metric == "error_ratio"))
        for name in by_importance[:_MOST_FIGURE_TILES]:
            bounds = [objective for objective in batch.objectives if objective.figure == name]
            notes = [f"target {bound.operator} {quantity(bound.bound, batch.unit_of(name))}" for bound in bounds]
            yield Tile(batch.title_of(name), batch.shown(batch.winner, name) or "unknown", ", ".join(notes))
    yield _cost_tile(batch)


def _cost_tile(batch: Batch) -> Tile:
    """A run that failed held its hardware too."""
    costs = [result.value for run in batch.runs for result in results_named(run, COST) if result.value is not None]
    if not costs:
        return Tile("Cost of this sweep", "unknown", "set advise.prices before it runs")
    runs = counted(len(batch.runs), "run")
    note = runs if len(costs) == len(batch.runs) else f"{len(costs):,} of its {runs}; the others have no price"
    return Tile("Cost of this sweep", quantity(sum(costs), "currency"), note)


def _row(batch: Batch, setting: Setting) -> Row:
    standing = setting.standing
    outcome, tone = _outcome(batch, setting)
    cells = [*_parameter_cells(batch, setting), Cell("Outcome", outcome, tone=tone)]
    if len({other.standing.hardware for other in batch.settings}) > 1:
        cells.append(Cell("Hardware", standing.hardware or ""))
    if len(batch.runs) > len(batch.settings):
        cells.append(Cell("Runs", str(len(standing.run_ids)), len(standing.run_ids)))
    cells += [
        Cell(batch.title_of(name), batch.shown(setting, name), setting.point.value(name)) for name in batch.figures
    ]
    remarks = [
        standing.miss,
        *_describe_failed_repeats(setting),
        *_describe_weak_figures(batch, setting),
        *_latest_notes(setting),
    ]
    return Row(cells, " ".join(filter(None, remarks)), is_marked=batch.is_sweep and setting is batch.winner)


def _parameter_cells(batch: Batch, setting: Setting) -> list[Cell]:
    if len(batch.varying) > _MOST_PARAMETER_COLUMNS:
        return [Cell("Setting", batch.name_of(setting))]
    params = setting.point.params
    cells = []
    for name in batch.varying:
        value = params.get(name)
        number = None if isinstance(value, str | bool) else value
        cells.append(Cell(name, text_of(name, params) if name in params else "", number))
    return cells


def _outcome(batch: Batch, setting: Setting) -> tuple[str, Tone]:
    if setting.has_failed:
        return "failed", "bad"
    if not setting.standing.meets_slo:
        return "missed", "warning"
    if batch.is_sweep and setting is batch.winner:
        return "best", "good"
    if batch.winner and setting.standing.is_within_noise:
        return "within noise", "good"
    return ("met" if batch.objectives else ""), ""


def _describe_failed_repeats(setting: Setting) -> Iterator[str]:
    failed = sum(run.row.status != "succeeded" for run in setting.point.runs)
    if failed and not setting.has_failed:
        yield f"{failed} of its {len(setting.point.runs)} runs did not succeed."


def _describe_weak_figures(batch: Batch, setting: Setting) -> Iterator[str]:
    for name in batch.figures:
        flags = [result.flag for run in setting.point.runs for result in results_named(run, name) if result.flag]
        if flags:
            yield f"{batch.title_of(name)} is a weak figure ({listed(flags)})."


def _latest_notes(setting: Setting) -> Sequence[str]:
    """Such as throttling. Repeats would say the same with other numbers, so one run speaks for them."""
    noted = [run.row.notes for run in setting.point.runs if run.row.notes]
    return noted[-1] if noted else ()


def _cautions(batch: Batch) -> Iterator[str]:
    def has_cases(name: FigureName) -> bool:
        return any(len(results_named(run, name)) > 1 for run in batch.runs)

    if len(batch.runs) > len(batch.settings):
        yield "Each figure is the median of a setting's runs. In a plot, a bar goes from the lowest to the highest."
    if over_cases := [batch.title_of(name) for name in batch.figures if has_cases(name)]:
        yield f"These are medians over the tool's cases, each of which must meet a target: {', '.join(over_cases)}."
