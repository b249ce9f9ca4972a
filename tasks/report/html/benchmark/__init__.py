"""All that the page says of one benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpulake.base.errors import UsageError
from gpulake.base.text import counted
from gpulake.base.times import format_minute
from gpulake.schemas.config.settings import Config
from gpulake.schemas.templates import describe_some, varying_names
from gpulake.tasks.advise.standing import Failure, Standing, TroubledRuns
from gpulake.tasks.report.html.benchmark.batch import Batch, rank_batch
from gpulake.tasks.report.html.benchmark.results import describe_miss, results_anchor, results_section
from gpulake.tasks.report.html.benchmark.steps import steps_section
from gpulake.tasks.report.html.benchmark.trends import history_section
from gpulake.tasks.report.html.elements import OVERDUE, SYNTHETIC, Item, Log, Note, Section, anchor_of
from gpulake.tasks.report.ranking import describe_selection
from gpulake.tasks.report.verdicts import describe_regressions as describe_regressions


@dataclass(frozen=True)
class BenchmarkReport:
    standing: Standing
    batch: Batch | None
    varying: Sequence[str]
    """The parameters that tell its runs apart."""
    sections: Sequence[Section]
    """Its results first, unless it has regressed."""

    @property
    def name(self) -> str:
        return self.standing.benchmark

    @property
    def has_regressed(self) -> bool:
        return any(row.verdict == "regression" for row in self.standing.verdicts)


def report_benchmark(config: Config, as_of: int, standing: Standing, is_alone: bool) -> BenchmarkReport:
    """Alone on a page, its sections need not repeat its name."""
    name = standing.benchmark
    batch, results = _results(config, standing, "Results" if is_alone else name)
    runs = [run for failure in standing.failures for run in failure.runs]
    runs += [run.row for run in batch.runs] if batch else []
    varying = varying_names([run.parameters for run in runs])

    failures = _failures_section(standing, varying, "Failed runs" if is_alone else f"{name}: failed runs")
    trends = history_section(standing.history, standing.verdicts, "History" if is_alone else f"{name}: history")
    if batch and not trends:
        results = replace(results, subtitle=f"{results.subtitle} · no earlier batch to compare with")
    causes = steps_section(standing, "Where the time went" if is_alone else f"{name}: where the time went")
    results = replace(results, items=list(_items(config, as_of, standing, batch, bool(results.synthetic_label))))
    further = [replace(section, is_in_menu=is_alone) for section in (failures, causes, trends) if section]
    sections = [results, *further]
    return BenchmarkReport(standing, batch, varying, sections[::-1] if trends and trends.items else sections)


def describe_failure(failure: Failure, name: str) -> Log:
    latest = failure.runs[0]
    title = f"{name}: {counted(len(failure.runs), 'run')} {latest.status.replace('_', ' ')}"
    sentences = [latest.reason, f"Run {latest.run_id} started at {format_minute(latest.started_at)} UTC."]
    if failure.log_tails == []:
        sentences.append("The lake has no line of its log.")
    else:
        sentences.append(f"`gpulake show {latest.run_id} --log` prints its whole log.")
    return Log(title, " ".join(filter(None, sentences)), failure.log_tails or [])


def _failures_section(standing: Standing, varying: Sequence[str], title: str) -> Section | None:
    logs = []
    for failure in standing.failures:
        log = describe_failure(failure, describe_some(failure.runs[0].parameters, varying) or standing.benchmark)
        logs.append(replace(log, anchor=anchor_of("run", failure.runs[0].run_id)))
    clusters = {run.cluster for failure in standing.failures for run in failure.runs}
    return (
        Section(title=title, anchor=f"failures-{standing.benchmark}", clusters=clusters, parts=logs) if logs else None
    )


def _results(config: Config, standing: Standing, title: str) -> tuple[Batch | None, Section]:
    name, runs = standing.benchmark, standing.selection.runs
    try:
        batch = rank_batch(runs, config.benchmarks[name].slo if name in config.benchmarks else [])
    except UsageError as error:
        why = (
            str(error) if runs else "Its runs are all excluded or cancelled, or are those of proofs or of `gpulake ab`."
        )
        answer = f"There are no results to rank. {why}"
        return None, Section(title=title, anchor=results_anchor(name), clusters=standing.clusters, answer=answer)
    section = results_section(batch, title)
    return batch, replace(section, parts=[*map(Note, describe_selection(standing.selection)), *section.parts])


def _items(config: Config, as_of: int, standing: Standing, batch: Batch | None, is_synthetic: bool) -> Iterator[Item]:
    name, anchor = standing.benchmark, results_anchor(standing.benchmark)
    yield from (_describe_trouble(standing, trouble) for trouble in standing.troubles)
    if batch and (miss := batch.target_problem or describe_miss(batch)):
        yield Item("missed", f"{name}: {miss}", anchor, is_synthetic=is_synthetic)
    ended_at, benchmark = standing.last_ended_at, config.benchmarks.get(name)
    if ended_at and benchmark and benchmark.nightly and ended_at < as_of - OVERDUE:
        yield Item("missing", f"{name} has not run since {format_minute(ended_at)} UTC.", anchor)


def _describe_trouble(standing: Standing, trouble: TroubledRuns) -> Item:
    is_degraded = trouble.status == "succeeded"
    runs = counted(trouble.runs, f"{'degraded' if is_degraded else trouble.status.replace('_', '-')} run")
    text = f"{standing.benchmark} has {runs}. {trouble.reason or ''}".strip()
    if any(failure.runs[0].run_id == trouble.run_id for failure in standing.failures):
        anchor = anchor_of("run", trouble.run_id)
    else:
        text, anchor = f"{text} See `gpulake show {trouble.run_id}`.", results_anchor(standing.benchmark)
    return Item("degraded" if is_degraded else "failed", text, anchor, is_synthetic=trouble.cluster in SYNTHETIC)
