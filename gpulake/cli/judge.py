"""The commands that say what got slower, and what needs attention."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from gpulake.base.errors import RegressionError, UsageError
from gpulake.base.streams import outliving_readers
from gpulake.cli import options


@click.command(short_help="Say what got slower.")
@click.argument("benchmarks", nargs=-1, metavar="[BENCHMARK]...")
@click.option(
    "--last", type=click.IntRange(min=1), metavar="K", help="Judge the last K runs. Default: the latest batch."
)
@click.option("--candidate", metavar="NAME", help="Or those of a run id, a commit, or a tag as KEY=VALUE or VALUE.")
@click.option("--baseline", metavar="NAME", help="Judge against those, in place of the history.")
@click.option("--confirm", is_flag=True, help="Rerun what looks worse than its history before calling it a regression.")
@options.land
@options.form("markdown", "junit")
@options.location
def compare(
    benchmarks: tuple[str, ...],
    last: int | None,
    candidate: str | None,
    baseline: str | None,
    confirm: bool,
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Judge each configuration of the named benchmarks, or of all, and exit with 3 if any figure got worse."""
    from gpulake.base.text import printable
    from gpulake.base.times import now
    from gpulake.flows.compare import confirmed_verdicts, verdicts
    from gpulake.flows.runtime.configuration import using
    from gpulake.schemas.tables.advice import VERDICTS
    from gpulake.tasks.advise.regressions.verdicts import Comparison
    from gpulake.tasks.report import verdicts as shown
    from gpulake.tasks.report.junit import verdicts_junit
    from gpulake.tasks.report.terminal.rows import print_cells, print_rows

    if last and candidate:
        raise UsageError("--last and --candidate both choose what to judge. Keep one.")
    if baseline and baseline == candidate:
        raise UsageError("--baseline and --candidate are the same. Name two different ones.")
    if confirm and (baseline or candidate):
        raise UsageError("--confirm reruns what is checked out now. Leave out --baseline and --candidate.")
    config = options.configure(file, lake) if confirm else options.configure_reader(file, lake)
    asked = Comparison(now(), tuple(dict.fromkeys(benchmarks)), last, baseline, candidate)
    with using(config), outliving_readers(), redirect_stdout(sys.stderr):  # Reruns print their summaries.
        rows, stamp = confirmed_verdicts(config, asked, land) if confirm else verdicts(config, asked, land)
    if form in ("json", "csv"):
        print_rows(stamp.table(VERDICTS, rows), form)
    elif form == "markdown":
        click.echo(shown.verdicts_markdown(rows), nl=False)
    elif form == "junit":
        click.echo(verdicts_junit(rows), nl=False)
    else:
        if cells := shown.verdict_cells(shown.notable(rows)):
            print_cells(cells)
        click.echo(printable("\n".join([*shown.other_changes(rows), shown.tally(rows)])))
    if regressions := shown.describe_regressions(rows):
        raise RegressionError("\n".join(regression.text for regression in regressions))


@click.command(short_help="Write the morning's report.")
@click.option(
    "--output", type=click.Path(path_type=Path), default="report.html", metavar="FILE", help="Default: report.html."
)
@click.option("--run", "runs", multiple=True, metavar="RUN", help="Show this run's timelines too. Repeatable.")
@options.location
def report(output: Path, runs: tuple[str, ...], file: Path | None, lake: str | None) -> None:
    """Write one HTML file that works offline: what needs attention, trends, timelines, sizing and capacity."""
    from gpulake.flows.report import write_report

    write_report(options.configure_reader(file, lake), output, runs)
    click.echo(f"Wrote {output}.")
