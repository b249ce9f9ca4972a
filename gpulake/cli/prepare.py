"""The commands for getting started."""

from pathlib import Path

import click

from gpulake.base.errors import GpulakeError
from gpulake.cli import options


@click.command(short_help="Measure a small workload, or show a synthetic fleet.")
@click.option("--fleet", is_flag=True, help="Instead, collect a week of a synthetic cluster, and advise on it.")
@options.location
def demo(fleet: bool, file: Path | None, lake: str | None) -> None:
    """Run a small real workload through the Prefect flow, beside a Prometheus and a node exporter on loopback."""
    from gpulake.demo.show import run_demo, run_fleet_demo

    (run_fleet_demo if fleet else run_demo)(options.configure(file, lake, lake_only=True))


@click.command(short_help="Write a starter configuration.")
@options.location
@options.prometheus
def init(file: Path | None, lake: str | None, prometheus: str | None) -> None:
    """Write a starter gpulake.yaml. With --prometheus, it names the built-in profiles whose metrics exist there."""
    from gpulake.starter import write_starter

    click.echo(write_starter(file, lake, prometheus))


@click.command(short_help="Check every connection and profile.")
@options.profiles
@options.form()
@options.location
@options.prometheus
def doctor(profiles: tuple[str, ...], form: str, file: Path | None, lake: str | None, prometheus: str | None) -> None:
    """Check the lake, the spool, NVML, Prefect, the benchmarks' programs, Prometheus and each query in use."""
    from gpulake.doctor import examine, print_checks

    checks = examine(options.configure(file, lake, prometheus), profiles)
    print_checks(checks, form)
    if failed := [check.name for check in checks if check.status == "failed"]:
        raise GpulakeError(f"These checks failed: {', '.join(failed)}.")
