"""The commands that land data."""

from pathlib import Path
from typing import Any

import click

from gpulake.cli import options


@click.command(short_help="Run benchmarks, and store each run in the lake.")
@click.argument("words", nargs=-1, metavar="[BENCHMARK]... | --name NAME -- COMMAND...")
@click.option("--name", metavar="NAME", help="Run the command after `--` under this name.")
@options.labelling
@click.option("--repeats", type=click.IntRange(min=1), metavar="N", help="How often to run the whole matrix.")
@click.option("--timeout", metavar="DURATION", help="The longest that one command may take, such as 30m.")
@click.option("--dry-run", is_flag=True, help="Only list the runs and their commands.")
@options.profiles
@options.location
@options.prometheus
@options.prefect
def run(
    words: tuple[str, ...],
    name: str | None,
    parameters: dict[str, str],
    tags: dict[str, str],
    repeats: int | None,
    timeout: str | None,
    dry_run: bool,
    profiles: tuple[str, ...],
    file: Path | None,
    lake: str | None,
    prometheus: str | None,
    prefect: bool,
) -> None:
    """Run the named benchmarks, or all of them, or one command, and land each run with its telemetry."""
    from gpulake.base.text import printable
    from gpulake.flows.benchmark import RunTally, benchmark
    from gpulake.flows.runtime.start import start_flow
    from gpulake.flows.steps.batch import plan_batches
    from gpulake.schemas.config.file import with_benchmark
    from gpulake.schemas.fields import typed

    if name is not None and not words:
        raise click.UsageError("--name needs a command: gpulake run --name NAME -- COMMAND")
    config = options.configure(file, lake, prometheus)
    changes: dict[str, Any] = {key: value for key, value in (("timeout", timeout), ("profiles", profiles)) if value}
    if name is not None:
        config, words = (
            with_benchmark(config, name, changes | {"command": words, "params": parameters}, anew=True),
            (name,),
        )
    elif changes:
        for configured in words or list(config.benchmarks):
            config = with_benchmark(config, configured, changes)
    if dry_run:
        overrides = {key: typed(text) for key, text in parameters.items()}
        plans = plan_batches(config, words or list(config.benchmarks), overrides, repeats)
        click.echo(printable("\n".join(RunTally(config, plans).preview())))
        return
    start_flow(benchmark, config, prefect, benchmarks=list(words), parameters=parameters, tags=tags, repeats=repeats)


@click.command(short_help="Store the telemetry of a run that something else launched.")
@click.option("--name", required=True, metavar="NAME", help="The benchmark to file it under.")
@click.option("--start", required=True, type=options.time, help="When it started.")
@click.option("--end", required=True, type=options.time, help="When it ended.")
@options.profiles
@options.labelling
@options.location
@options.prometheus
@options.prefect
def record(file: Path | None, lake: str | None, prometheus: str | None, prefect: bool, **parameters: Any) -> None:
    """Land Prometheus's telemetry for a past window as a run. The same name and window land once.

    A configured benchmark of that name supplies its target, profiles and parameters.
    """
    from gpulake.flows.record import record
    from gpulake.flows.runtime.start import start_flow

    start_flow(record, options.configure(file, lake, prometheus), prefect, **parameters)


@click.command("import", short_help="Store existing result files as runs.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--name", metavar="NAME", help="The benchmark to file them under. Default: the reader's name.")
@click.option("--reader", metavar="READER", help="The files' format. Default: detected from their content.")
@click.option(
    "--timezone",
    metavar="ZONE",
    help="The zone of times that name none, such as Europe/Berlin. Default: UTC.",
)
@click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="The order in CSV dates such as 01/02/2026.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in CSV numbers such as 1,234.")
@options.profiles
@options.labelling
@options.location
@options.prometheus
@options.prefect
def import_(file: Path | None, lake: str | None, prometheus: str | None, prefect: bool, **parameters: Any) -> None:
    """Land benchmark tools' result files, or history in CSV, as runs. The same content lands once. A listing
    from sacct lands in `jobs`.

    With --profile, Prometheus's telemetry for each result's window lands too.
    """
    from gpulake.flows.importing import import_results
    from gpulake.flows.runtime.start import start_flow

    start_flow(import_results, options.configure(file, lake, prometheus), prefect, **parameters)


@click.command(short_help="Copy the fleet's missing hours from Prometheus.")
@click.option("--start", type=options.time, help="The first hour to collect. Default: `collect.horizon` ago.")
@click.option("--end", type=options.time, help="The end of the last hour. Default: now.")
@options.profiles
@click.option("--refresh", is_flag=True, help="Replace hours that have landed, unless that would lose rows.")
@click.option("--force", is_flag=True, help="With --refresh, accept fewer rows. An hour is never emptied.")
@click.option("--dask", metavar="local|ADDRESS", help="Spread the hours over a Dask cluster.")
@options.location
@options.prometheus
@options.prefect
def collect(
    dask: str | None, file: Path | None, lake: str | None, prometheus: str | None, prefect: bool, **parameters: Any
) -> None:
    """Copy from Prometheus each profile's finished hours that the lake does not have yet."""
    from gpulake.flows.collect import collect
    from gpulake.flows.runtime.start import start_flow

    config = options.configure(file, lake, prometheus)
    if dask:
        config = config.model_copy(update={"collect": config.collect.model_copy(update={"dask": dask})})
    start_flow(collect, config, prefect or bool(config.collect.dask), **parameters)
