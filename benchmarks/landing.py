"""The memory that landing takes, for a synthetic run that scraped 1,000 histogram buckets each second."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.report import machine, verdict
from gpulake import Lake
from gpulake.base.times import HOUR, SECOND
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.run import run_id
from gpulake.tasks.lake.spool import Spool
from gpulake.tasks.sample.journal import Journal
from gpulake.tasks.sample.ticker import GRID_FILE, Grid
from tests.support.series import T0, a_run

HISTOGRAMS, BUCKETS = 40, 25
SHORT_HOURS = 2.4


def leave_a_killed_run(config: Config, seconds: int) -> None:
    """The journal is written as the scraper writes it, without the wait."""
    chance = np.random.default_rng(1)
    with Spool(config).new("run", "long") as entry:
        entry.save_run(a_run(run_id=run_id(T0, "0123abcd"), ended_at=None, interval=SECOND))
        entry.journals.mkdir(exist_ok=True)
        (entry.journals / GRID_FILE).write_text(json.dumps(Grid(T0, SECOND)._asdict()))
        journal = Journal(entry.journals / "server", "server")
        journal.event(family="wait_seconds", type="histogram")
        for histogram in range(HISTOGRAMS):
            for bound in [*map(str, range(1, BUCKETS)), "+Inf"]:
                journal.series("scrape", "wait_seconds_bucket", {"route": str(histogram), "le": bound})
        counts = np.zeros((HISTOGRAMS, BUCKETS))
        for ts in range(T0, T0 + seconds * SECOND, SECOND):
            counts += chance.poisson(0.2, counts.shape).cumsum(axis=1)
            journal.event(answered=ts)
            for number, count in enumerate(counts.ravel().tolist()):
                journal.add(ts, number, count)
            journal.flush()


def peak_of_landing(hours: float) -> int:
    seconds = round(hours * HOUR / SECOND)
    with tempfile.TemporaryDirectory() as folder:
        settings = {"lake": f"{folder}/lake", "spool": f"{folder}/spool"}
        Path(folder, "gpulake.yaml").write_text(json.dumps(settings))
        leave_a_killed_run(Config(**settings), seconds)
        began = time.monotonic()
        flush = subprocess.Popen([sys.executable, "-m", "gpulake", "flush"], cwd=folder, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(flush.pid, 0)
        took = time.monotonic() - began
        landed = Lake(settings["lake"]).sql("SELECT count(*) FROM samples")[0][0].as_py()
    assert (status, landed) == (0, seconds * HISTOGRAMS * BUCKETS)
    peak = used.ru_maxrss * 1024
    print(f"  {hours:g} h, {landed:,} samples: {took:.0f} s, peak {peak / 1e6:.0f} MB")
    return peak


if __name__ == "__main__":
    print(machine())
    os.environ["PREFECT_API_URL"] = ""
    short, long = peak_of_landing(SHORT_HOURS), peak_of_landing(10 * SHORT_HOURS)
    sys.exit(not verdict("times the memory for ten times the length", long / short, at_most=1.5))
