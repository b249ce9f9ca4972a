"""The commands that say what got slower, and what needs attention."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpulake.base.errors import GpulakeError, RegressionError, UsageError
from gpulake.base.streams import outliving_readers
from gpulake.cli import options

if TYPE_CHECKING:
    from gpulake.schemas.records.verdict import Verdict
    from gpulake.tasks.lake.advice import AdviceStamp

_fail_on = click.option(
    "--fail-on",
    type=click.Choice(["regression", "inconclusive"]),
    default="regression",
    help="With `inconclusive`, a figure that cannot be judged exits with 3 too.",
)


@click.command(short_help="Say what got slower.")
@click.argument("benchmarks", nargs=-1, metavar="[BENCHMARK]...")
@click.option(
    "--last", type=click.IntRange(min=1), metavar="K", help="Judge the last K runs. Default: the latest batch."
)
@click.option(
    "--candidate",
    metavar="NAME",
    help="Judge the runs of this run id, git revision, branch, or tag as KEY=VALUE or VALUE.",
)
@click.option("--baseline", metavar="NAME", help="Judge against these runs, in place of the history.")
@click.option("--across", metavar="PARAM", help="Judge a parameter's values in the latest batch against its first.")
@click.option("--confirm", is_flag=True, help="Rerun what looks worse than its history before calling it a regression.")
@_fail_on
@options.land
@options.form("markdown", "junit")
@options.location
def compare(
    benchmarks: tuple[str, ...],
    last: int | None,
    candidate: str | None,
    baseline: str | None,
    across: str | None,
    confirm: bool,
    fail_on: str,
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Judge each configuration of the named benchmarks, or of all. In a checkout, it judges that commit's runs.
    It exits with 3 if any figure got worse. It exits with 1 if none of a candidate's runs succeeded, or if a change has
    not shown that it is no worse."""
    from gpulake.base.times import now
    from gpulake.flows.compare import confirmed_verdicts, verdicts
    from gpulake.flows.runtime.configuration import using
    from gpulake.tasks.advise.regressions.pairings import Comparison

    if confirm and (baseline or candidate):
        raise UsageError("--confirm reruns what is checked out now. Leave out --baseline and --candidate.")
    if across and (baseline or last or confirm):
        raise UsageError("--across judges one batch's settings. Leave out --baseline, --last and --confirm.")
    config = options.configure(file, lake) if confirm else options.configure_reader(file, lake)
    asked = Comparison(now(), tuple(dict.fromkeys(benchmarks)), last, baseline, candidate, across=across)
    with using(config), outliving_readers(), redirect_stdout(sys.stderr):  # Reruns print their summaries.
        rows, stamp = confirmed_verdicts(config, asked, land) if confirm else verdicts(config, asked, land)
    _print_verdicts(rows, stamp, form)
    if not across:  # One setting being slower than another is no fault.
        _exit_by(rows, fail_on)


@click.command(short_help="Run two git revisions in turns, and judge them.")
@click.argument("benchmark")
@click.option("--base", required=True, metavar="REF", help="The revision to judge against.")
@click.option("--head", default="HEAD", metavar="REF", help="The revision to judge. Default: HEAD, as it is committed.")
@click.option(
    "--build", metavar="COMMAND", help="Build with this, in place of the benchmark's `build`. It runs without a shell."
)
@click.option(
    "--max-rounds",
    type=click.IntRange(min=4),
    default=16,
    metavar="N",
    help="The most runs of each revision. Default: 16.",
)
@_fail_on
@options.labelling
@options.land
@options.form("markdown", "junit")
@options.location
def ab(
    benchmark: str,
    base: str,
    head: str,
    build: str | None,
    max_rounds: int,
    fail_on: str,
    parameters: dict[str, str],
    tags: dict[str, str],
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Check out two git revisions in temporary folders, build them, and run them in turns until the verdict is clear.
    It exits as `compare` does."""
    from gpulake.base.times import now
    from gpulake.flows.ab import ab
    from gpulake.flows.runtime.start import outcome_of
    from gpulake.schemas.config.file import with_benchmark
    from gpulake.schemas.tables import VERDICTS
    from gpulake.tasks.lake.advice import AdviceStamp, land_advice
    from gpulake.tasks.lake.store import open_store

    config = options.configure(file, lake)
    if build:
        try:
            config = with_benchmark(config, benchmark, {"build": shlex.split(build)})
        except ValueError as error:
            raise UsageError(f"--build cannot be split into words: {error}.") from None
    asked = {"benchmark": benchmark, "base": base, "head": head, "parameters": parameters}
    outcome = outcome_of(ab, config, False, **asked, tags=tags, max_rounds=max_rounds)
    stamp = AdviceStamp.of(now(), asked)
    if land:
        land_advice(open_store(config.lake), VERDICTS, outcome.result, stamp)
    _print_verdicts(outcome.result, stamp, form)
    _exit_by(outcome.checked(), fail_on)


@click.command(short_help="Say which setting is best.")
@click.argument("benchmark")
@click.option("--slo", multiple=True, metavar="EXPR", help="An SLO to meet, in place of the benchmark's. Repeatable.")
@click.option(
    "--maximize",
    metavar="METRIC[.STAT]",
    help="Rank by the highest of this figure or parameter. Default: a throughput.",
)
@click.option("--minimize", metavar="METRIC[.STAT]", help="Rank by the lowest, such as cost_per_million_output_tokens.")
@click.option("--by", metavar="PARAM", help="Name the best for each value of this parameter.")
@options.form()
@options.location
def best(
    benchmark: str,
    slo: tuple[str, ...],
    maximize: str | None,
    minimize: str | None,
    by: str | None,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Rank a benchmark's settings by their latest comparable runs: which meet the SLO, which is best, and whether
    the runner-up is within noise."""
    from gpulake.base.text import printable
    from gpulake.schemas.slo import FigureName, Objective
    from gpulake.tasks.advise.sweeps.best import Goal, rank
    from gpulake.tasks.advise.sweeps.selection import read_selection
    from gpulake.tasks.lake.query import Snapshot
    from gpulake.tasks.launch.git import pull_request
    from gpulake.tasks.report.ranking import describe_selection, describe_winners, ranking_columns, ranking_table
    from gpulake.tasks.report.terminal.rows import print_answer

    if maximize and minimize:
        raise UsageError("--maximize and --minimize both choose what is best. Keep one, and make the other an --slo.")
    config = options.configure_reader(file, lake)
    configured_slo = config.benchmarks[benchmark].slo if benchmark in config.benchmarks else []
    try:
        objectives = [Objective.parse(text) for text in slo or configured_slo]
        goal = None
        if maximize:
            goal = Goal(FigureName.parse(maximize), "higher")
        elif minimize:
            goal = Goal(FigureName.parse(minimize), "lower")
    except ValueError as error:
        raise UsageError(str(error)) from None
    snapshot = Snapshot(config)
    snapshot.check_benchmarks([benchmark])
    selection = read_selection(snapshot, benchmark, pull_request())
    ranking = rank(selection.runs, objectives, goal, by)
    print_answer(ranking_columns(ranking), ranking.standings, form, ranking_table(ranking))
    if form == "table":
        click.echo(printable("\n".join(describe_winners(ranking))))
    for sentence in describe_selection(selection):
        click.echo(printable(sentence), err=form != "table")


def _print_verdicts(rows: "Sequence[Verdict]", stamp: "AdviceStamp", form: str) -> None:
    from gpulake.base.text import printable
    from gpulake.schemas.tables import VERDICTS
    from gpulake.tasks.report import verdicts as shown
    from gpulake.tasks.report.terminal.rows import print_answer, print_rows
    from gpulake.tasks.report.verdicts import verdicts_junit

    if form in ("json", "csv"):
        print_rows(stamp.table(VERDICTS, rows), form)
    elif form == "markdown":
        click.echo(shown.verdicts_markdown(rows), nl=False)
    elif form == "junit":
        click.echo(verdicts_junit(rows), nl=False)
    else:
        print_answer(shown.VERDICT_COLUMNS, shown.notable(rows))
        click.echo(
            printable("\n".join([*shown.describe_candidates(rows), *shown.other_changes(rows), shown.tally(rows)]))
        )


def _exit_by(rows: "Sequence[Verdict]", fail_on: str) -> None:
    from gpulake.tasks.report.verdicts import describe_blocking, describe_regressions

    worse = [regression.text for regression in describe_regressions(rows)]
    failed = [
        f"No run of {row.configuration} succeeded. See `gpulake show {row.candidate_runs[-1]}`."
        for row in rows
        if row.candidate_failed
    ]
    if failed:
        raise GpulakeError("\n".join([*failed, *worse]))
    if worse:
        raise RegressionError("\n".join(worse))
    if fail_on == "inconclusive":
        unsure = [row for row in rows if row.verdict == "inconclusive"]
        if unsure:
            raise RegressionError(f"{unsure[0].configuration} {unsure[0].figure} is inconclusive. {unsure[0].reason}")
        if not rows:
            raise RegressionError("There was nothing to judge. Run the benchmark first.")
    if blocking := describe_blocking(rows):
        raise GpulakeError("\n".join(blocking))


@click.command(short_help="Write a report as one HTML file.")
@click.argument("benchmark", required=False)
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    default="report.html",
    metavar="FILE",
    help="The file to write. Default: report.html.",
)
@click.option("--run", "runs", multiple=True, metavar="RUN", help="Show this run's timelines too. Repeatable.")
@options.location
def report(benchmark: str | None, output: Path, runs: tuple[str, ...], file: Path | None, lake: str | None) -> None:
    """Write one HTML file that works offline: the fleet's week, what needs attention, and each benchmark's results.
    With a BENCHMARK, it has that benchmark alone."""
    from gpulake.flows.report import write_report

    write_report(options.configure_reader(file, lake), output, runs, benchmark)
    click.echo(f"Wrote {output}.")
