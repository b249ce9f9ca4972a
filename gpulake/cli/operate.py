"""The commands for getting started, and those that keep gpulake running."""

from pathlib import Path

import click

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.cli import options
from gpulake.schemas.gpu.nvidia import NVML

_pool = click.option(
    "--pool", metavar="NAME", help="The work pool for all but benchmarks with a `pool`. Default: `prefect.name`."
)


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


@click.command(short_help="Do one night's work now.")
@options.location
@options.prometheus
@options.prefect
def nightly(file: Path | None, lake: str | None, prometheus: str | None, prefect: bool) -> None:
    """Run the `nightly` flow once. Without Prefect there are no pools, and every benchmark runs from here."""
    from gpulake.flows.nightly import nightly
    from gpulake.flows.runtime.start import start_flow

    start_flow(nightly, options.configure(file, lake, prometheus), prefect)


@click.command(short_help="Serve Prefect's UI and the schedule on this machine.")
@click.option(
    "--port", type=click.IntRange(1, 65535), default=4200, metavar="N", help="The server's port. Default: 4200."
)
@_pool
@options.location
@options.prometheus
def serve(port: int, pool: str | None, file: Path | None, lake: str | None, prometheus: str | None) -> None:
    """Start a Prefect server on loopback unless one is configured, deploy the flows, and run them until stopped."""

    from gpulake.serve import serve

    serve(options.source(file, lake, prometheus), port, pool)


@click.command(short_help="Put the flows on Prefect work pools.")
@_pool
@click.option("--image", metavar="IMAGE", help="An image with gpulake in it, for pools that run containers.")
@options.location
@options.prometheus
def deploy(pool: str | None, image: str | None, file: Path | None, lake: str | None, prometheus: str | None) -> None:
    """Create or update the deployments on the configured Prefect API. The configuration goes into a Secret block."""
    from gpulake.flows.deployed import FLOWS
    from gpulake.flows.runtime.deploy import deploy
    from gpulake.tasks.engine.api import check_prefect, prefect_is_configured

    source = options.source(file, lake, prometheus)
    home = pool or source.section("prefect").prefect.name
    if not prefect_is_configured():
        raise UsageError("No Prefect API is configured. Set PREFECT_API_URL, or on one machine use `gpulake serve`.")
    api = check_prefect()
    click.echo(f"Deployed {', '.join(deploy(FLOWS, source, home, image))} to {api}.")


@click.command(short_help="Serve /metrics for Prometheus.")
@click.option(
    "--part",
    "parts",
    multiple=True,
    type=click.Choice([NVML, "pipeline", "cluster", "advice"]),
    help="What to publish. Repeatable. Default: nvml if there is a driver, and pipeline if there is a lake.",
)
@click.option(
    "--listen", default="127.0.0.1:9400", metavar="HOST:PORT", help="The address to serve on. Default: 127.0.0.1:9400."
)
@click.option("--interval", default="1s", metavar="DURATION", help="The time between readings of NVML. Default: 1s.")
@click.option(
    "--pod-resources",
    "socket",
    type=click.Path(path_type=Path),
    metavar="SOCKET",
    help="The kubelet's pod-resources socket, to name the pod on each GPU.",
)
@options.location
def exporter(
    parts: tuple[str, ...], listen: str, interval: str, socket: Path | None, file: Path | None, lake: str | None
) -> None:
    """Serve this node's GPUs under dcgm-exporter's names, the pipeline's own health, a cluster's allocatable
    resources and the current recommendations, until stopped."""
    from gpulake.base.times import parse_duration
    from gpulake.tasks.exporter.collectors import Options, choose_parts
    from gpulake.tasks.exporter.server import export

    try:
        milliseconds = parse_duration(interval)
    except ValueError as error:
        raise UsageError(f"--interval: {error}") from None
    if milliseconds < 200:
        raise UsageError("--interval must be at least 200ms, as NVML measures activity over more than 100 ms.")
    export(choose_parts(parts, Options(options.configure(file, lake, lake_only=True), milliseconds, socket)), listen)
