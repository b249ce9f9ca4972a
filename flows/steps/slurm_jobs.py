"""Slurm's accounting, from `sacct` or from a saved listing, into `jobs`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from pathlib import Path

from gpulake.base.errors import UsageError
from gpulake.base.logging import log
from gpulake.base.text import counted, decode_text
from gpulake.base.times import Window, now, to_datetime
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.job import SlurmJob
from gpulake.tasks.engine import task
from gpulake.tasks.lake.jobs import land_jobs
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.launch.slurm.client import call
from gpulake.tasks.results.sacct import COMMAND, read_listing

_DELIMITER = "\x1f"  # No job's name is likely to have it.
# Without SLURM_BITSTR_LEN, a long list of an array's waiting tasks is cut short.
_VARIABLES = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


@task
def collect_jobs(config: Config, window: Window) -> None:
    store_jobs(config, ask_sacct(window))


def ask_sacct(window: Window) -> list[SlurmJob]:
    """Those that were eligible or ran in the window, as they are now."""
    start, end = (f"{to_datetime(at):%Y-%m-%dT%H:%M:%S}" for at in (window.start, window.end + 1000))
    command = [*COMMAND, f"--delimiter={_DELIMITER}", f"--starttime={start}", f"--endtime={end}"]
    listing = call(command, variables=_VARIABLES).stdout
    return read_listing(listing, "what sacct printed", UTC, listed_at=now())


def read_saved_listing(path: Path, zone: tzinfo) -> list[SlurmJob]:
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its name.") from None
    return read_listing(text.replace("\r\n", "\n"), str(path), zone)


def store_jobs(config: Config, jobs: Sequence[SlurmJob]) -> None:
    open_store(config.lake).prepare()
    secrets = known_secrets(config)
    names = {name: secrets.redact(name) for name in {job.job_name for job in jobs} if name}
    safe = (replace(job, job_name=names[job.job_name]) if job.job_name else job for job in jobs)
    changed = land_jobs(Snapshot(config), config.cluster, safe)
    log.info(f"Slurm's accounting lists {counted(len(jobs), 'job')}, of which {changed:,} are new or changed")
    if jobs and not any(job.gpus for job in jobs):
        log.warning("None of them has GPUs. List AllocTRES, and set AccountingStorageTRES=gres/gpu in slurm.conf.")
