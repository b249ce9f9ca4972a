"""The commands that say what to request, and what there is room for. They only print, unless asked to land."""

from datetime import datetime
from pathlib import Path
from typing import get_args

import click

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.text import counted
from gpulake.base.times import format_minute
from gpulake.cli import options
from gpulake.schemas.choices import PolicyName, Term

_as_of = click.option("--as-of", type=options.time, help="Use only the data from before this time. Default: now.")
_policy = click.option(
    "--policy",
    type=click.Choice(get_args(PolicyName)),
    help="The sizing policy. Default: `advise.policy`.",
)
_NO_DATA = "Collect the {} profiles first; `gpulake demo --fleet` shows it on synthetic data."


@click.command(short_help="Say what each workload should request.")
@_as_of
@click.option(
    "--term", type=click.Choice(get_args(Term)), help="How far back to look. Default: the longest with enough data."
)
@_policy
@click.option(
    "--prove",
    "to_prove",
    multiple=True,
    metavar="BENCHMARK",
    help="First run this benchmark at its advised size, to see if that holds. Repeatable.",
)
@click.option(
    "--namespace", "namespaces", multiple=True, metavar="NAME", help="Only the workloads of this namespace. Repeatable."
)
@click.option(
    "--owner",
    "owners",
    multiple=True,
    metavar="K=V",
    callback=options.pairs,
    help="Only the workloads with this owner label.",
)
@click.option(
    "--resource",
    "resources",
    multiple=True,
    type=click.Choice(["cpu", "memory", "gpu"]),
    help="Only this resource. Repeatable.",
)
@click.option(
    "--min-saving",
    type=click.FloatRange(0, min_open=True),
    metavar="AMOUNT",
    help="Only what saves this much: money a month with `advise.prices`, else cores, GiB or GPUs.",
)
@click.option("--min-history", type=options.duration, help="Only workloads seen for this long, such as 7d.")
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Also write each workload's patch into this folder, as a Kustomize component.",
)
@options.land
@options.form("patches", "mig-parted")
@options.location
def recommend(
    as_of: datetime | None,
    term: str | None,
    policy: PolicyName | None,
    to_prove: tuple[str, ...],
    namespaces: tuple[str, ...],
    owners: dict[str, str],
    resources: tuple[str, ...],
    min_saving: float | None,
    min_history: int | None,
    output_dir: Path | None,
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Size CPU, memory and GPU for each fleet workload's containers and each benchmark configuration, the largest
    saving first. A recurring Slurm job gets lines for its script. It changes nothing in a cluster."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.adviser import Adviser
    from gpulake.flows.steps.job_facts import advise_recurring_jobs
    from gpulake.schemas.tables import RECOMMENDATIONS
    from gpulake.tasks.advise.sizing.ownership import AdviceFilter
    from gpulake.tasks.report.job import describe_job_advice
    from gpulake.tasks.report.mig_layouts import mig_parted
    from gpulake.tasks.report.patch_files import write_patches
    from gpulake.tasks.report.patches import patches, plan_patches
    from gpulake.tasks.report.sizing import SIZING_COLUMNS, describe_term_ends
    from gpulake.tasks.report.terminal.rows import print_answer

    if to_prove and (as_of or term):
        raise UsageError("--prove tries today's advice from the longest term. Leave out --as-of and --term.")
    config = options.configure(file, lake) if to_prove else options.configure_reader(file, lake)
    if unknown := owners.keys() - config.owner_labels:
        raise UsageError(f'"{min(unknown)}" is not one of `owner_labels`. Add it there.')
    wanted = AdviceFilter(
        namespaces=namespaces,
        owners=owners,
        resources=resources,
        least_saving=min_saving,
        is_saving_in_money=bool(config.advise.prices.model_dump(exclude_defaults=True)),
        least_history=min_history,
    )
    if to_prove:
        from gpulake.flows.prove import prove
        from gpulake.flows.runtime.start import start_flow

        start_flow(prove, config, False, benchmarks=list(to_prove), policy=policy)
    adviser = Adviser(config, as_of, policy)
    if land or to_prove:
        adviser.land()
    advice = [row for row in adviser.recommendations if (row.term == term if term else row.is_preferred)]
    if to_prove:
        advice = [row for row in advice if row.benchmark in to_prove]
    rows = list(filter(wanted.admits, advice))

    if form == "patches":
        click.echo(patches(rows, adviser.gpu_nodes), nl=False)
    elif form == "mig-parted":
        click.echo(mig_parted(rows, adviser.gpu_nodes), nl=False)
    else:
        print_answer(SIZING_COLUMNS, rows, form, adviser.stamp.table(RECOMMENDATIONS, rows))
    is_unfiltered = not (to_prove or namespaces or owners or resources or min_saving)
    of_jobs = advise_recurring_jobs(config, adviser.stamp.as_of) if is_unfiltered else []
    if of_jobs:
        click.echo(printable("\n".join(describe_job_advice(of_jobs))), err=form != "table")
    if output_dir:
        documents, remarks = plan_patches(rows, adviser.gpu_nodes)
        write_patches(output_dir, adviser.clusters_with_pods(), documents, remarks)
        click.echo(f"Wrote {counted(len(documents), 'patch', 'patches')} to {output_dir}.", err=True)
    if not advice and not of_jobs:
        click.echo("There is nothing to size. " + _NO_DATA.format("cadvisor, kube-state and dcgm"), err=True)
    elif advice and not rows:
        click.echo(f"The filters leave none of {counted(len(advice), 'row')}.", err=True)
    elif ends := describe_term_ends(rows):
        click.echo(ends, err=True)
    if to_prove and any(row.proof == "refuted" for row in advice):
        raise GpulakeError("The advice was refuted. Keep the present size, or try --policy performance.")


@click.command(short_help="Say what changes to workloads have saved, and which hurt.")
@click.option("--since", type=options.time, help="Only the changes from then on. Default: those of 30 days.")
@_as_of
@options.form("patches")
@options.location
def savings(since: datetime | None, as_of: datetime | None, form: str, file: Path | None, lake: str | None) -> None:
    """Show each change of a request, slice or number of replicas: whether it followed advice, what it has saved, and
    whether it hurt. Harm comes first, and the format `patches` undoes it."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.savings import FOLLOWED_FOR, read_changes
    from gpulake.schemas.tables import SAVINGS
    from gpulake.tasks.report.savings import SAVINGS_COLUMNS, describe_totals, undo_patches
    from gpulake.tasks.report.terminal.rows import print_answer

    period = options.period(since, as_of, FOLLOWED_FOR)
    changes = read_changes(options.configure_reader(file, lake), period)
    if form == "patches":
        click.echo(undo_patches(changes), nl=False)
    else:
        table = SAVINGS.from_records(changes, advice_id="", as_of=period.end).drop_columns("advice_id")
        print_answer(SAVINGS_COLUMNS, changes, form, table)
    nothing = (
        f"The lake shows no change of a workload from {format_minute(period.start)} to {format_minute(period.end)} "
        "UTC. Changes show in the kube-state profile."
    )
    click.echo(printable(describe_totals(changes)) if changes else nothing, err=True)


@click.command(short_help="Say what each scheduler has room for.")
@_as_of
@click.option("--since", type=options.time, help="Add the means and peaks from then on.")
@_policy
@options.land
@options.form()
@options.location
def capacity(
    as_of: datetime | None,
    since: datetime | None,
    policy: PolicyName | None,
    land: bool,
    form: str,
    file: Path | None,
    lake: str | None,
) -> None:
    """Show what is allocatable, requested, used, pending and free, what following the advice would free, and when
    each pool runs out."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.adviser import Adviser
    from gpulake.schemas.tables import CAPACITY
    from gpulake.tasks.report.fleet import CAPACITY_COLUMNS, describe_measuring_times
    from gpulake.tasks.report.terminal.rows import print_answer

    start = options.period(since, as_of).start if since else None
    adviser = Adviser(options.configure_reader(file, lake), as_of, policy, start)
    if land:
        adviser.land()
    rooms = adviser.capacity
    print_answer(CAPACITY_COLUMNS, rooms, form, adviser.stamp.table(CAPACITY, rooms))
    nothing = "No scheduler's metrics are in the lake. " + _NO_DATA.format("kube-state, kueue, mcad or opencue")
    click.echo(printable(describe_measuring_times(rooms)) or nothing, err=True)
