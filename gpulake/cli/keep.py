"""The commands that look after the lake."""

import re
from datetime import datetime
from pathlib import Path
from typing import get_args

import click

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.streams import outliving_readers
from gpulake.base.times import now
from gpulake.cli import options
from gpulake.schemas.choices import EngineName


@click.command(short_help="Store the runs and hours that could not reach the lake.")
@click.option("--from", "old", metavar="URL", help="Send what was meant for that lake to this one instead.")
@options.location
def flush(old: str | None, file: Path | None, lake: str | None) -> None:
    """Land everything in the spool, each entry in the lake that it was meant for.

    A run whose gpulake was killed lands as `crashed`, with the samples that it had.
    """
    from gpulake.base.text import counted
    from gpulake.flows.steps.conclude import conclude
    from gpulake.flows.steps.recover import land_leftovers
    from gpulake.schemas.config.file import lake_address

    config = options.configure(file, lake, lake_only=True)
    with outliving_readers():
        backlog = land_leftovers(config, is_flush=True, moved_from=lake_address(old, Path.cwd()) if old else None)
    if error := conclude(config, backlog.stuck, backlog):
        raise error
    if backlog.landed or backlog.still_running:
        click.echo(f"Landed {counted(backlog.landed, 'entry', 'entries')}.")
    else:
        click.echo("Nothing waits in the spool.")


@click.command(short_help="Audit the lake.")
@click.option("--since", type=options.time, help="Only what is dated that UTC day or later.")
@click.option("--quick", is_flag=True, help="Check objects by their size, without reading them.")
@click.option("--secrets", is_flag=True, help="Also search every object for secrets.")
@options.form()
@options.location
def verify(since: datetime | None, quick: bool, secrets: bool, form: str, file: Path | None, lake: str | None) -> None:
    """Check every commit against its objects, checksums and schemas, and find missing hours and orphans.

    It changes nothing, and exits with 1 if an object is missing or damaged, or holds a secret.
    """
    from dataclasses import asdict

    import pyarrow as pa

    from gpulake.base.text import counted
    from gpulake.tasks.lake.audit import Audit, Finding
    from gpulake.tasks.lake.scrubbing import Scrubber
    from gpulake.tasks.lake.store import open_store
    from gpulake.tasks.report.terminal.rows import print_rows

    config = options.configure(file, lake) if secrets else options.configure_reader(file, lake)
    store = open_store(config.lake)
    store.insist()
    first_day = f"{since:%Y-%m-%d}" if since else ""
    audit = Audit(store, first_day, not quick, now() - config.collect.give_up_after)
    leaks = list(Scrubber(config, store).find(first_day)) if secrets else []
    step = "It holds a secret. Revoke that, and run `gpulake maintain --remove-secrets`."
    findings = [*audit.findings(), *(Finding("secret", leak.key, step) for leak in leaks)]
    if findings or form != "table":
        schema = pa.schema(dict.fromkeys(Finding.__dataclass_fields__, pa.string()))
        print_rows(pa.Table.from_pylist([asdict(finding) for finding in findings], schema), form)
    outcome = counted(len(findings), "finding") if findings else "all is well"
    method = " by size" if quick else ""
    click.echo(f"Checked {audit.scope()}{method}: {outcome}.", err=form != "table")
    if lost := sum(finding.is_loss for finding in findings):
        raise GpulakeError(f"{counted(lost, 'object is', 'objects are')} missing or damaged. Each row says what to do.")
    if leaks:
        raise GpulakeError(f"{counted(len(leaks), 'object holds', 'objects hold')} a secret.")


@click.command(short_help="Expire old samples, and keep history quick to read.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.option("--remove-secrets", is_flag=True, help="Also take secrets out of what has landed. It reads every object.")
@options.location
@options.prefect
def maintain(dry_run: bool, remove_secrets: bool, file: Path | None, lake: str | None, prefect: bool) -> None:
    """Clear hours that were never committed, expire raw samples if a retention is set, and update the rollups."""
    from gpulake.flows.maintain import maintain
    from gpulake.flows.runtime.start import start_flow

    start_flow(maintain, options.configure(file, lake), prefect, dry_run=dry_run, remove_secrets=remove_secrets)


@click.command(short_help="Print tables and views for a warehouse.")
@click.argument("engine", type=click.Choice(get_args(EngineName), case_sensitive=False), metavar="ENGINE")
@click.option("--schema", default="gpulake", metavar="NAME", help="The schema to put them in. Default: gpulake.")
@options.location
def ddl(engine: EngineName, schema: str, file: Path | None, lake: str | None) -> None:
    """Print SQL that offers the lake to `duckdb`, `spark`, `trino`, `athena` or `clickhouse`: a `raw_` table over each
    folder, a view under the table's own name that shows only what is committed, and the views of `gpulake sql`.

    For Spark and Trino, it makes an empty folder in the lake for each table that has none yet.
    """
    from gpulake.tasks.lake.ddl import ENGINES, Warehouse
    from gpulake.tasks.lake.store import open_store

    if not re.fullmatch(r"[a-z][a-z0-9_]*", schema):
        raise UsageError("--schema takes lower-case letters, digits and underscores, starting with a letter.")
    config = options.configure_reader(file, lake)
    store = open_store(config.lake)
    store.exists()  # A lake of a newer format is refused.
    click.echo(
        "".join(f"{statement};\n\n" for statement in ENGINES[engine](Warehouse(config, store, schema))), nl=False
    )
