"""The commands that draw conclusions from the lake. They only print, unless asked to land."""

import sys
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpulake.cli import options
from gpulake.schemas.errors import GpulakeError, RegressionError, UsageError

if TYPE_CHECKING:
    from gpulake.flows.advise import Advice
    from gpulake.schemas.config import Config

_as_of = click.option("--as-of", type=options.time, help="Look at nothing later than this. Default: now.")
_land = click.option("--land", is_flag=True, help="Also store the result in the lake.")
_policy = click.option(
    "--policy",
    type=click.Choice(["balanced", "cost", "performance", "kruize", "kruize-performance"]),
    help="Default: `advise.policy`.",
)
_NO_DATA = "Collect the {} profiles first; `gpulake demo --fleet` shows it on synthetic data."


@click.command(short_help="Say what each workload should request.")
@_as_of
@click.option("--term", type=click.Choice(["1d", "7d", "15d"]), help="Default: the longest with enough data.")
@_policy
@click.option(
    "--prove",
    "to_prove",
    multiple=True,
    metavar="BENCHMARK",
    help="First run it at its advised size, and land what that shows. Repeatable.",
)
@_land
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "patches", "mig-parted"]),
    default="table",
    help="How to print it.",
)
@options.location
def recommend(
    as_of: datetime | None,
    term: str | None,
    policy: Any,
    to_prove: tuple[str, ...],
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Size CPU, memory and GPU for each fleet workload's containers and each benchmark configuration, the largest
    saving first. It changes nothing in a cluster."""
    from gpulake.tasks.report.advice import ends_of, recommendation_cells
    from gpulake.tasks.report.manifests import mig_parted, patches
    from gpulake.tasks.report.rows import print_cells, print_rows

    if to_prove and (as_of or term):
        raise UsageError("--prove tries today's advice from the longest term. Leave out --as-of and --term.")
    config = (options.configure if to_prove else options.configure_reader)(file, lake)
    if to_prove:
        from gpulake.flows.prove import prove
        from gpulake.flows.start import start_flow

        start_flow(prove, config, False, benchmarks=list(to_prove), policy=policy)
    advice = _advice(config, as_of, policy, land or bool(to_prove))
    wanted = [
        (row["term"] == term if term else row["is_preferred"]) and (not to_prove or row["benchmark"] in to_prove)
        for row in advice.rows
    ]
    data = advice.recommendations.filter(wanted) if wanted else advice.recommendations
    rows = data.to_pylist()
    if form in ("json", "csv"):
        print_rows(data, form)
    elif form != "table":
        click.echo({"patches": patches, "mig-parted": mig_parted}[form](rows), nl=False)
    elif rows:
        print_cells(recommendation_cells(rows))
    note = (
        ends_of(rows, "window_end")
        if rows
        else "There is nothing to size. " + _NO_DATA.format("cadvisor, kube-state and dcgm")
    )
    click.echo(note, err=True, nl=bool(note))
    if to_prove and any(row["proof"] == "refuted" for row in rows):
        raise GpulakeError("The advice was refuted. Keep the present size, or try --policy performance.")


@click.command(short_help="Say what each scheduler has room for.")
@_as_of
@_policy
@_land
@options.form
@options.location
def capacity(as_of: datetime | None, policy: Any, land: bool, form: str, file: Path | None, lake: str | None) -> None:
    """Show what is allocatable, requested, used, pending and free, and what following the advice would free."""
    from gpulake.tasks.report.advice import capacity_cells, ends_of
    from gpulake.tasks.report.rows import print_cells, print_rows

    data = _advice(options.configure_reader(file, lake), as_of, policy, land).capacity
    rows = data.to_pylist()
    if form != "table":
        print_rows(data, form)
    elif rows:
        print_cells(capacity_cells(rows))
    nothing = "No scheduler's metrics are in the lake. " + _NO_DATA.format("kube-state, kueue, mcad or opencue")
    click.echo(ends_of(rows, "measured_at") or nothing, err=True)


@click.command(short_help="Say what got slower.")
@click.argument("benchmarks", nargs=-1, metavar="[BENCHMARK]...")
@click.option(
    "--last", type=click.IntRange(min=1), metavar="K", help="Judge the last K runs. Default: the latest batch."
)
@click.option("--candidate", metavar="NAME", help="Or those of a run id, a commit, or a tag as KEY=VALUE or VALUE.")
@click.option("--baseline", metavar="NAME", help="Judge against those, in place of the history.")
@click.option("--confirm", is_flag=True, help="Rerun what looks worse than its history before calling it a regression.")
@_land
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "markdown", "junit"]),
    default="table",
    help="How to print it.",
)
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
    from gpulake.flows.compare import confirmed_verdicts, verdicts
    from gpulake.schemas.config_file import using
    from gpulake.schemas.times import now
    from gpulake.tasks.advise.regressions.verdicts import Asked
    from gpulake.tasks.report import verdicts as shown
    from gpulake.tasks.report.rows import print_cells, print_rows
    from gpulake.tasks.report.words import printable

    if last and candidate:
        raise UsageError("--last and --candidate both choose what to judge. Keep one.")
    if baseline and baseline == candidate:
        raise UsageError("--baseline and --candidate are the same. Name two different ones.")
    if confirm and (baseline or candidate):
        raise UsageError("--confirm reruns what is checked out now. Leave out --baseline and --candidate.")
    config = (options.configure if confirm else options.configure_reader)(file, lake)
    asked = Asked(now(), tuple(dict.fromkeys(benchmarks)), last, baseline, candidate)
    with using(config), redirect_stdout(sys.stderr):  # Reruns print their summaries.
        data = (confirmed_verdicts if confirm else verdicts)(config, asked, land)
    rows = data.to_pylist()
    if form in ("json", "csv"):
        print_rows(data, form)
    elif form != "table":
        click.echo({"markdown": shown.verdicts_markdown, "junit": shown.verdicts_junit}[form](rows), nl=False)
    else:
        if cells := shown.verdict_cells(shown.notable(rows)):
            print_cells(cells)
        click.echo(printable("\n".join([*shown.other_changes(rows), shown.tally(rows)])))
    if regressions := shown.describe_regressions(rows):
        raise RegressionError("\n".join(text for _, text in regressions))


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


def _advice(config: "Config", as_of: datetime | None, policy: Any, land: bool) -> "Advice":
    from gpulake.flows.advise import Advice

    advice = Advice.at(config, as_of, policy)
    if land:
        advice.land()
    return advice
