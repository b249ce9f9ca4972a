"""All that the page says of one benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpulake.base.errors import UsageError
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import Verdict
from gpulake.tasks.advise.regressions.pairings import Comparison
from gpulake.tasks.advise.regressions.renames import read_history
from gpulake.tasks.advise.regressions.verdicts import judge_benchmark
from gpulake.tasks.advise.sweeps.points import read_latest_batch
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.benchmark.batch import Batch, rank_batch, varying_names
from gpulake.tasks.report.html.benchmark.failures import failures_section, read_failures
from gpulake.tasks.report.html.benchmark.results import results_anchor, results_section
from gpulake.tasks.report.html.benchmark.trends import history_section
from gpulake.tasks.report.html.elements import Section


@dataclass(frozen=True)
class BenchmarkReport:
    name: str
    batch: Batch | None
    verdicts: Sequence[Verdict]
    failed: Sequence[RunRow]
    varying: Sequence[str]
    """The parameters that tell its runs apart."""
    sections: Sequence[Section]
    """Its results, and then any failed runs and history."""

    @property
    def is_synthetic(self) -> bool:
        return bool(self.sections[0].synthetic_label)

    @property
    def has_regressed(self) -> bool:
        return any(row.verdict == "regression" for row in self.verdicts)


def report_benchmark(snapshot: Snapshot, config: Config, name: str, as_of: int, is_alone: bool) -> BenchmarkReport:
    """Alone on a page, its sections need not repeat its name."""
    batch, results = _results(snapshot, config, name, "Results" if is_alone else name)
    history = read_history(snapshot, config, name, as_of)
    verdicts = list(judge_benchmark(snapshot, history, config, Comparison(as_of)))
    failed = read_failures(snapshot, name)
    runs = [*failed, *(run.row for run in batch.runs)] if batch else failed
    varying = varying_names([run.parameters for run in runs])

    failures = failures_section(snapshot, failed, varying, "Failed runs" if is_alone else f"{name}: failed runs")
    trends = history_section(history.configurations, verdicts, "History" if is_alone else f"{name}: history")
    if batch and not trends:
        results = replace(results, subtitle=f"{results.subtitle} · no earlier batch to compare with")
    further = [replace(section, is_in_menu=is_alone) for section in (failures, trends) if section]
    return BenchmarkReport(name, batch, verdicts, failed, varying, [results, *further])


def _results(snapshot: Snapshot, config: Config, name: str, title: str) -> tuple[Batch | None, Section]:
    slo = config.benchmarks[name].slo if name in config.benchmarks else []
    runs = read_latest_batch(snapshot, name)
    try:
        batch = rank_batch(runs, slo)
    except UsageError as error:
        why = str(error) if runs else "Its runs are all excluded, or are those of proofs or of `gpulake ab`."
        clusters = snapshot.sql("SELECT DISTINCT cluster FROM runs WHERE benchmark = $1", [name])["cluster"]
        answer = f"There are no results to rank. {why}"
        return None, Section(title=title, anchor=results_anchor(name), clusters=clusters.to_pylist(), answer=answer)
    return batch, results_section(batch, title)
