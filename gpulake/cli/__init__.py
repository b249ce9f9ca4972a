"""The command line. Commands import what they need when they run, which keeps `--help` instant."""

import io
import os
import sys

import click

from gpulake.base.errors import GpulakeError
from gpulake.base.secrets.discovery import secrets_in_arguments, secrets_in_variables
from gpulake.base.secrets.masking import mask, unmask_all
from gpulake.base.streams import masking_output
from gpulake.cli import advise, fleet, judge, keep, land, operate, read
from gpulake.cli.startup import collect_garbage_seldom, load_libraries

GROUPS = {
    "Get started": (operate.demo, operate.init, operate.doctor),
    "Run benchmarks": (land.run, land.record, land.import_),
    "Look at runs": (read.runs, read.show, read.get, read.exclude),
    "Find regressions and the best setting": (judge.compare, judge.ab, read.why, judge.best),
    "Size a fleet, and find its waste": (
        land.collect,
        advise.recommend,
        advise.savings,
        advise.capacity,
        fleet.waste,
        fleet.health,
        fleet.job,
    ),
    "Share and query": (judge.report, read.sql, keep.ddl),
    "Run on a schedule": (operate.nightly, operate.serve, operate.deploy, operate.exporter),
    "Look after the lake": (keep.flush, keep.verify, keep.maintain),
}
COMMANDS = [command for commands in GROUPS.values() for command in commands]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in GROUPS.items():
            with formatter.section(job):
                formatter.write_dl([(f"{command.name:{width}}", command.short_help or "") for command in commands])


@click.group("gpulake", cls=_Commands, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gpulake")
def gpulake() -> None:
    """Run GPU benchmarks, record what the hardware did, and keep it as Parquet.

    That Parquet is the lake: ./lake, unless gpulake.yaml or --lake names another folder or an S3 prefix. To land
    something is to write it there.
    """
    if {"-h", "--help"}.isdisjoint(sys.argv):
        load_libraries()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for locales that lack a label's letters
    collect_garbage_seldom()
    unmask_all()
    mask(secrets_in_variables(os.environ) | secrets_in_arguments(sys.argv[1:]))
    with masking_output():
        _run_command()


def _run_command() -> None:
    try:
        sys.exit(gpulake.main(prog_name="gpulake", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except GpulakeError as error:
        from gpulake.base.text import printable

        click.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo("Stopped. `gpulake flush` lands whatever is left in the spool.", err=True)
        os._exit(1)  # without waiting for requests that are in flight
    except OSError as error:
        click.echo(f"Error: {error}. Check the spool's free space and permissions, then run `gpulake flush`.", err=True)
        sys.exit(1)
