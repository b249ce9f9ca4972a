"""The commands that say who wastes GPUs, which are sick, and what one job did."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from gpulake.base.errors import UsageError
from gpulake.base.times import Window, format_minute, from_datetime, month_of, now
from gpulake.cli import options

_since = click.option("--since", type=options.time, help="The period's start. Default: a week before its end.")
_as_of = click.option("--as-of", type=options.time, help="The period's end. Default: now.")


@click.command(short_help="Say who holds GPUs, and how much of that time is unused.")
@_since
@_as_of
@click.option("--month", type=click.DateTime(["%Y-%m"]), metavar="YYYY-MM", help="A calendar month as the period.")
@click.option("--timezone", metavar="ZONE", help="The month's, such as Europe/Berlin. Default: UTC.")
@click.option(
    "--by",
    multiple=True,
    default=["workload"],
    help="Add up by workload, job, user, account, partition, namespace, node, model, or an owner label. Repeatable.",
)
@click.option("--previous", is_flag=True, help="Add the hours and cost of the period before.")
@click.option("--across-clusters", is_flag=True, help="Add up the rows of all clusters.")
@click.option("--spread-unallocated", is_flag=True, help="Charge the cost of unallocated GPUs to the holders.")
@click.option("--total", is_flag=True, help="End JSON or CSV with a row of totals, as the table does.")
@click.option("--land", is_flag=True, help="First bring `gpu_hours` up to date, as each night does.")
@options.form()
@options.location
def waste(
    since: datetime | None,
    as_of: datetime | None,
    month: datetime | None,
    timezone: str | None,
    by: tuple[str, ...],
    previous: bool,
    across_clusters: bool,
    spread_unallocated: bool,
    total: bool,
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Show the GPU-hours that were held, busy, unused, stalled and unmeasured, and their cost. With the unallocated
    GPUs, the rows add up to the fleet."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.fleet_days import land_gpu_hours, read_gpu_hours
    from gpulake.schemas.fields import zone_of
    from gpulake.tasks.advise.statement import draw_up
    from gpulake.tasks.advise.waste import check_grouping
    from gpulake.tasks.report.fleet import describe_cluster, describe_period, waste_columns, waste_table
    from gpulake.tasks.report.terminal.rows import print_answer

    if month and (since or as_of):
        raise UsageError("--month is a period of its own. Leave out --since and --as-of.")
    if timezone and not month:
        raise UsageError("--timezone is that of --month. Give --since and --as-of an offset, such as +01:00.")
    config, zone, by = options.configure_reader(file, lake), zone_of(timezone), tuple(dict.fromkeys(by))
    if month and not 0 < from_datetime(month, zone) < now():
        raise UsageError(f"No lake has {month:%Y-%m}. Name a --month that has begun.")
    period = month_of(from_datetime(month, zone), zone) if month else options.period(since, as_of)
    check_grouping(by, config.owner_labels)
    if land:
        land_gpu_hours(config)
    hours, earlier = read_gpu_hours(config, period), None
    if previous:
        start, end = hours.period.start, hours.period.end
        earlier = read_gpu_hours(config, month_of(start - 1, zone) if month else Window(2 * start - end, start))
    statement = draw_up(hours, earlier, by, config, across_clusters=across_clusters, spread=spread_unallocated)

    rows = statement.with_total() if total or form == "table" else statement.rows
    print_answer(waste_columns(by, rows), rows, form, waste_table(rows, by))
    for words, own in (("The period is", hours), ("The one before is", earlier)):
        if own and rows:
            click.echo(printable(f"{words} {describe_period(own.period, zone, own.coverages)}"), err=form != "table")
    click.echo(printable("\n".join(map(describe_cluster, hours.totals()))) or _describe_no_gpus(period), err=True)


@click.command(short_help="Say which GPUs are sick.")
@_since
@_as_of
@click.option("--by", type=click.Choice(["gpu", "node"]), help="Add the faults up, with the most incidents first.")
@options.form()
@options.location
def health(
    since: datetime | None,
    as_of: datetime | None,
    by: Literal["gpu", "node"] | None,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """List XIDs, memory and link errors, heat, slowdowns, stragglers and silent GPUs, each with its holders, its
    cost and a next step."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.checkups import examine_fleet
    from gpulake.tasks.advise.health.offenders import offenders
    from gpulake.tasks.report.fleet import HEALTH_COLUMNS, OFFENDER_COLUMNS, OFFENDERS, describe_checkup, health_table
    from gpulake.tasks.report.terminal.rows import print_answer

    period = options.period(since, as_of)
    checkup = examine_fleet(options.configure_reader(file, lake), period)
    if by:
        rows = offenders(checkup.findings, by)
        print_answer(OFFENDER_COLUMNS, rows, form, OFFENDERS.from_records(rows))
    else:
        print_answer(HEALTH_COLUMNS, checkup.findings, form, health_table(checkup.findings))
    click.echo(printable(describe_checkup(checkup)) or _describe_no_gpus(period), err=True)


@click.command(short_help="Show what one job asked for, and what it did with its GPUs.")
@click.argument("name", metavar="ID")
@_since
@_as_of
@options.form()
@options.location
def job(
    name: str, since: datetime | None, as_of: datetime | None, form: str, file: Path | None, lake: str | None
) -> None:
    """Show a job's request, each of its GPUs, where its hours went, what was wrong, and what to ask for next time.

    ID is a Slurm job's id, or a Kubernetes job's NAME or NAMESPACE/NAME.
    """
    from gpulake.base.text import printable
    from gpulake.flows.steps.job_facts import read_job
    from gpulake.tasks.report.job import JOB_COLUMNS, describe_request, describe_use, job_table
    from gpulake.tasks.report.terminal.rows import print_answer

    facts = read_job(options.configure_reader(file, lake), name, options.period(since, as_of))
    click.echo(printable("\n".join([*describe_request(facts), ""])), err=form != "table")
    print_answer(JOB_COLUMNS, facts.gpus, form, job_table(facts.gpus))
    click.echo(printable("\n".join(["", *describe_use(facts)])), err=form != "table")


def _describe_no_gpus(period: Window) -> str:
    return (
        f"The lake has no GPU's metrics from {format_minute(period.start)} to {format_minute(period.end)} UTC. "
        "Collect the dcgm or amd profile, and kube-state under Kubernetes, or name another period with --since."
    )
