"""The commands that say who wastes GPUs, which are sick, and what one job did."""

from datetime import datetime
from pathlib import Path

import click

from gpulake.base.times import Window, format_minute
from gpulake.cli import options

_since = click.option("--since", type=options.time, help="The period's start. Default: a week before its end.")
_as_of = click.option("--as-of", type=options.time, help="The period's end. Default: now.")


@click.command(short_help="Say who holds GPUs, and how much of that time is unused.")
@_since
@_as_of
@click.option(
    "--by",
    default="workload",
    help="Add up by workload, job, user, account, partition, namespace, node, model, or an owner label.",
)
@click.option("--land", is_flag=True, help="First bring `gpu_hours` up to date, as each night does.")
@options.form()
@options.location
def waste(
    since: datetime | None, as_of: datetime | None, by: str, land: bool, form: str, file: Path | None, lake: str | None
) -> None:
    """Show the GPU-hours that were held, busy, unused, stalled and unmeasured, and their cost. With the unallocated
    GPUs, the rows add up to the fleet."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.fleet_days import land_gpu_hours, read_gpu_hours
    from gpulake.tasks.advise.waste import check_grouping
    from gpulake.tasks.report.fleet import describe_cluster, waste_columns, waste_table
    from gpulake.tasks.report.terminal.rows import print_answer

    config, period = options.configure_reader(file, lake), options.period(since, as_of)
    check_grouping(by, config.owner_labels)
    if land:
        land_gpu_hours(config)
    hours = read_gpu_hours(config, period)
    rows = hours.add_up(by, config.advise.target_utilization, config.owner_labels)
    print_answer(waste_columns(by), rows, form, waste_table(rows, by))
    click.echo(printable("\n".join(map(describe_cluster, hours.totals()))) or _describe_no_gpus(period), err=True)


@click.command(short_help="Say which GPUs are sick.")
@_since
@_as_of
@options.form()
@options.location
def health(since: datetime | None, as_of: datetime | None, form: str, file: Path | None, lake: str | None) -> None:
    """List XIDs, memory and link errors, heat, slowdowns, stragglers and silent GPUs, each with its holders and a
    next step."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.fleet_days import examine_fleet
    from gpulake.tasks.report.fleet import HEALTH_COLUMNS, describe_checkup, health_table
    from gpulake.tasks.report.terminal.rows import print_answer

    period = options.period(since, as_of)
    checkup = examine_fleet(options.configure_reader(file, lake), period)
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
        "Collect the dcgm profile, and kube-state under Kubernetes, or name another period with --since."
    )
