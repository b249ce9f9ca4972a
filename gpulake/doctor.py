"""`gpulake doctor`: find out now what would go wrong tonight."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpulake.base.errors import GpulakeError
from gpulake.base.text import counted, printable
from gpulake.base.times import DAY, MINUTE, SECOND, Clock, Window, now
from gpulake.flows.launchers import launcher_of
from gpulake.flows.steps.batch import Batch, plan_batches
from gpulake.flows.steps.slurm_jobs import ask_sacct
from gpulake.schemas.config.checks import trial_values
from gpulake.schemas.config.settings import Config
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.templates import PLACEHOLDER, Parameters, expand_variables
from gpulake.tasks.engine.api import check_prefect, prefect_is_configured
from gpulake.tasks.lake.spool import Spool
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.lake.store.base import temporary_key
from gpulake.tasks.launch.plan import PlannedRun, plan_runs
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import BadQueryError, QueryError
from gpulake.tasks.prometheus.promql import plan_queries
from gpulake.tasks.prometheus.target import count_series, count_target_pods
from gpulake.tasks.report.terminal.rows import print_rows
from gpulake.tasks.sample.replay import Replay, read_devices
from gpulake.tasks.sample.supervise import Samplers

Status = Literal["ok", "note", "warning", "failed"]
_COLOURS = {"ok": "green", "note": "dim", "warning": "yellow", "failed": "red"}
_SKEW = 5 * SECOND


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


def examine(config: Config, profiles: Sequence[str]) -> list[Check]:
    for name in profiles:
        config.profile(name)
    checks = [
        _check("lake", partial(_lake, config)),
        _check("spool", partial(_spool, config)),
        _check("prefect", _prefect),
    ]
    if config.collect.sacct:
        checks.append(_check("sacct", _sacct))
    checks += _this_machine(config)
    checks += _prometheus(config, profiles)
    return checks


def print_checks(checks: Sequence[Check], form: str) -> None:
    if form != "table":
        print_rows(pa.Table.from_pylist([asdict(check) for check in checks]), form)
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for check in checks:
        grid.add_row(Text(check.status, _COLOURS[check.status]), Text(check.name), Text(printable(check.detail)))
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 400
    with console.capture() as captured:
        console.print(grid)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _check(name: str, probe: Callable[[], tuple[Status, str]]) -> Check:
    try:
        return Check(name, *probe())
    except GpulakeError as error:
        return Check(name, "failed", str(error))


def _lake(config: Config) -> tuple[Status, str]:
    store = open_store(config.lake)
    exists = store.exists()
    if not exists and not store.is_remote:
        parent = next(path for path in (Path(store.url), *Path(store.url).parents) if path.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            return (
                "failed",
                f"Cannot make a lake at {store.url}: {parent} is not a folder that you can write to.",
            )
        return "ok", f"{store.url} will be made by the first run."
    key = temporary_key()
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text("gpulake doctor")
        is_create_only = store.create(key, Path(file.name)) and not store.create(key, Path(file.name))
    store.listing("tmp")
    try:
        store.delete(key)
    except GpulakeError:
        return "ok", f"{store.url} can be written. Deleting is not allowed, so {key} stays."
    if not is_create_only:
        return (
            "warning",
            f"{store.url} ignores create-only writes. Do not let two gpulakes land the same hours.",
        )
    return "ok", f"{store.url} can be written, create-only."


def _spool(config: Config) -> tuple[Status, str]:
    spool = Spool(config)
    with spool.new("run", "doctor") as entry:
        entry.discard()
    if waiting := spool.count_abandoned():
        return (
            "warning",
            f"{counted(waiting, 'entry waits', 'entries wait')} in {spool.folder}. Run `gpulake flush`.",
        )
    return "ok", f"{spool.folder} has {shutil.disk_usage(spool.folder).free / 2**30:,.1f} GiB free."


def _prefect() -> tuple[Status, str]:
    if prefect_is_configured():
        return "ok", f"Commands run as flow runs on {check_prefect()}."
    return "note", "No API is configured, so commands run directly."


def _sacct() -> tuple[Status, str]:
    jobs = ask_sacct(Window(now() - DAY, now()))
    users, with_gpus = {job.user for job in jobs}, sum(bool(job.gpus) for job in jobs)
    detail = f"The past day has {counted(len(jobs), 'job')} of {counted(len(users), 'user')}, {with_gpus:,} with GPUs."
    return ("ok", detail) if with_gpus else ("warning", f"{detail} Check AccountingStorageTRES=gres/gpu in slurm.conf.")


def _this_machine(config: Config) -> Iterator[Check]:
    """Take one real sample, the way a run does."""
    # A benchmark's own server is not running now.
    urls = {
        f"{name}.{source}": url
        for name, benchmark in config.benchmarks.items()
        for source, url in benchmark.scrape.items()
        if not (benchmark.server or benchmark.slurm)
        and not PLACEHOLDER.search(url)
        and "${" not in os.path.expandvars(url)
    }
    with tempfile.TemporaryDirectory() as folder:
        clock = Clock()
        samplers = Samplers(Path(folder), clock, MINUTE)
        samplers.start(NVML, {NVML: {"trees": {}}})
        samplers.start("scrape", {name: {"url": expand_variables(url)} for name, url in urls.items()})
        samplers.mark()
        samplers.close()
        devices = read_devices(Path(folder))
        healths = Replay(Path(folder)).health_alone(Window(clock.now(), clock.now()))
    for health in healths:
        name = health.source if health.source == NVML else f"scrape {health.source}"
        if health.status == "unavailable":
            local = [benchmark for benchmark in config.benchmarks.values() if not benchmark.slurm]
            is_required = any(NVML in benchmark.require for benchmark in local)
            yield Check(name, "failed" if is_required else "note", f"{health.detail} Runs here get no GPU samples.")
        elif health.status != "ok":
            yield Check(name, "warning", health.detail or health.status)
        elif health.source == NVML:
            kinds = ", ".join(sorted({f"{device.model} {device.mig_profile or ''}".strip() for device in devices}))
            yield Check(name, "ok", f"{counted(len(devices), 'device')} on driver {devices[0].driver}: {kinds}.")
        else:
            yield Check(name, "ok", f"{counted(health.row_count, 'sample')}. {health.detail or ''}".strip())

    yield from (_check(f"benchmark {name}", partial(_benchmark, config, name, devices)) for name in config.benchmarks)


def _benchmark(config: Config, name: str, devices: Sequence[Device]) -> tuple[Status, str]:
    planned_runs = plan_batches(config, [name], {}, None)[name]
    first = PlannedRun(planned_runs[0].first_params(config.benchmark(name)), 0)
    request = Batch(config, name, {}, "regular").request(first)
    words = launcher_of(config.benchmark(name)).diagnose(config, request, trial_values(request.params), devices)
    return "ok", f"{counted(len(planned_runs), 'run')}. {words}".strip()


def _prometheus(config: Config, named: Sequence[str]) -> Iterator[Check]:
    uses: dict[str, Parameters] = {name: {} for name in config.collect.profiles}
    for name, benchmark in config.benchmarks.items():
        values = trial_values(plan_runs(name, benchmark, {}, 1)[0].first_params(benchmark))
        uses = dict.fromkeys(benchmark.profiles, values) | uses
    if config.prometheus is None and not uses and not named:
        yield Check("prometheus", "note", "None is configured. Runs get the direct samplers only.")
        return
    try:
        client = Client(config.need_prometheus())
        skew = client.now() - now()
        if abs(skew) > _SKEW:
            ahead = f"{abs(skew) / SECOND:.0f} s {'ahead of' if skew > 0 else 'behind'} this machine's"
            yield Check("prometheus", "warning", f"{client.address} answers, but its time is {ahead}. Check NTP.")
        else:
            yield Check("prometheus", "ok", f"{client.address} answers.")
        for name in named or [*uses, *(name for name in config.profiles if name not in uses)] or config.all_profiles:
            yield from _profile(config, client, name, uses.get(name, {}), in_use=bool(named) or name in uses)
        for name, benchmark in config.benchmarks.items():
            if (
                benchmark.target
                and benchmark.target.workload
                and not PLACEHOLDER.search(benchmark.target.model_dump_json())
            ):
                pods = count_target_pods(client, benchmark.target)
                detail = f"{counted(pods, 'pod')} now." if pods else "kube-state-metrics shows no pod of it now."
                yield Check(f"target of {name}", "ok" if pods else "warning", detail)
    except GpulakeError as error:
        yield Check("prometheus", "failed", str(error))


def _profile(config: Config, client: Client, name: str, values: Parameters, in_use: bool) -> Iterator[Check]:
    try:
        queries = plan_queries(config, [name], values)
    except GpulakeError as error:
        yield Check(f"profile {name}", "failed" if in_use else "note", str(error))
        return
    checks = []
    for planned in queries:
        label, query = f"query {name}.{planned.request.name}", planned.query
        try:
            count = count_series(client, planned.request)
        except (QueryError, BadQueryError) as error:
            checks.append(Check(label, "failed", f"{error}. Correct its PromQL."))
            continue
        if count:
            checks.append(Check(label, "ok", f"{counted(count, 'series', 'series')}."))
            continue
        status: Status = "warning" if in_use and not query.optional else "note"
        missing = f"No series now; it {query.why}." if query.why else "No series now. Check its name and labels."
        checks.append(Check(label, status, missing))
    if in_use or any(check.status != "note" for check in checks):
        yield from checks
    else:
        yield Check(f"profile {name}", "note", "None of its metrics exist here, and it is not in use.")
