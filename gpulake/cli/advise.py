"""The commands that say what to request, and what there is room for. They only print, unless asked to land."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.cli import options

if TYPE_CHECKING:
    from gpulake.flows.advise import Advice
    from gpulake.schemas.config.settings import Config

_as_of = click.option("--as-of", type=options.time, help="Look at nothing later than this. Default: now.")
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
@options.land
@options.form("patches", "mig-parted")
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
    from gpulake.tasks.report.patches import mig_parted, patches
    from gpulake.tasks.report.terminal.rows import print_cells, print_rows

    if to_prove and (as_of or term):
        raise UsageError("--prove tries today's advice from the longest term. Leave out --as-of and --term.")
    config = (options.configure if to_prove else options.configure_reader)(file, lake)
    if to_prove:
        from gpulake.flows.prove import prove
        from gpulake.flows.runtime.start import start_flow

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
        print_cells(recommendation_cells(rows), below="why")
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
@options.land
@options.form()
@options.location
def capacity(as_of: datetime | None, policy: Any, land: bool, form: str, file: Path | None, lake: str | None) -> None:
    """Show what is allocatable, requested, used, pending and free, and what following the advice would free."""
    from gpulake.tasks.report.advice import capacity_cells, ends_of
    from gpulake.tasks.report.terminal.rows import print_cells, print_rows

    data = _advice(options.configure_reader(file, lake), as_of, policy, land).capacity
    rows = data.to_pylist()
    if form != "table":
        print_rows(data, form)
    elif rows:
        print_cells(capacity_cells(rows), below="note")
    nothing = "No scheduler's metrics are in the lake. " + _NO_DATA.format("kube-state, kueue, mcad or opencue")
    click.echo(ends_of(rows, "measured_at") or nothing, err=True)


def _advice(config: "Config", as_of: datetime | None, policy: Any, land: bool) -> "Advice":
    from gpulake.flows.advise import Advice

    advice = Advice.at(config, as_of, policy)
    if land:
        advice.land()
    return advice
