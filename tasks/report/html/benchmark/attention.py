"""What somebody should look at, of benchmarks."""

from collections.abc import Iterator, Sequence

from gpulake.base.quantities import counted
from gpulake.base.times import format_minute
from gpulake.schemas.config.settings import Config
from gpulake.tasks.advise.standing import TroubledRuns
from gpulake.tasks.report.html.benchmark import BenchmarkReport, failures_anchor
from gpulake.tasks.report.html.benchmark.results import describe_miss, results_anchor
from gpulake.tasks.report.html.benchmark.trends import history_anchor
from gpulake.tasks.report.html.elements import OVERDUE, SYNTHETIC, Item
from gpulake.tasks.report.verdicts import describe_regressions


def benchmark_items(config: Config, as_of: int, reports: Sequence[BenchmarkReport]) -> Iterator[Item]:
    by_name = {report.name: report for report in reports}
    for name, text in describe_regressions([row for report in reports for row in report.standing.verdicts]):
        yield Item("regression", text, history_anchor(name), by_name[name].is_synthetic)
    for name, report in sorted(by_name.items()):
        yield from (_describe_trouble(report, trouble) for trouble in report.standing.troubles)
        if report.batch and (miss := report.batch.target_problem or describe_miss(report.batch)):
            yield Item("missed", f"{name}: {miss}", results_anchor(name), report.is_synthetic)
        ended_at, benchmark = report.standing.last_ended_at, config.benchmarks.get(name)
        if ended_at and benchmark and benchmark.nightly and ended_at < as_of - OVERDUE:
            yield Item("missing", f"{name} has not run since {format_minute(ended_at)} UTC.")


def _describe_trouble(report: BenchmarkReport, trouble: TroubledRuns) -> Item:
    is_degraded = trouble.status == "succeeded"
    runs = counted(trouble.runs, f"{'degraded' if is_degraded else trouble.status.replace('_', '-')} run")
    text = f"{report.name} has {runs}. {trouble.reason or ''} See `gpulake show {trouble.run_id}`."
    anchor = failures_anchor if report.standing.failures and not is_degraded else results_anchor
    return Item("degraded" if is_degraded else "failed", text, anchor(report.name), trouble.cluster == SYNTHETIC)
