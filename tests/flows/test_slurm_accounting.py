"""A real Slurm's jobs, through the documented prolog, a real Prometheus and slurmdbd, against sacct's own GPU-hours."""

import os
import time
from collections import Counter, defaultdict

import numpy as np
import pytest

from gpulake.base.times import HOUR, SECOND, now
from gpulake.demo import remote_write
from tests.support import servers
from tests.support.fleet import gpu
from tests.support.series import iso
from tests.support.slurm import NODES, slurm_cluster
from tests.support.user import until

pytestmark = pytest.mark.slow

SECONDS = 150
"""sacct counts whole seconds, so shorter jobs could not agree within 1%."""
SHIFT = 3 * HOUR
"""The GPUs' samples are moved back by this, since only an hour that is over can be collected."""
OTHER_USER = ["--uid=daemon"] if os.getuid() == 0 else []


class Exporter:
    """Reads the prolog's files, as dcgm-exporter does."""

    def __init__(self, slurm):
        self._slurm, self._seen = slurm, defaultdict(list)

    def watch(self, is_over):
        while not is_over():
            for node in NODES:
                for index in (0, 1):
                    file = self._slurm.folder / f"mapping-{node}/{index}"
                    for job in (file.read_text().split() if file.exists() else []) or [""]:
                        self._seen[node, index, job].append(now() - SHIFT)
            time.sleep(0.25)

    def series(self):
        for (node, index, job), ts in self._seen.items():
            yield from gpu(f"{node}-{index}", node, np.array(ts), 0.5, **({"hpc_job": job} if job else {}))


def run_jobs(slurm, exporter):
    def submit(*options, script):
        return slurm(
            "sbatch", "--parsable", "--output=/dev/null", "--chdir=/", "--gres=gpu:1", *options, f"--wrap={script}"
        )

    began = time.monotonic()
    requeued = submit("--account=language", "--job-name=a|b", script=f"sleep {SECONDS // 2 + 5}")
    cancelled = submit("--account=language", script="sleep 600")
    submit(*OTHER_USER, "--account=vision", "--array=0-1", script=f"sleep {SECONDS}")
    exporter.watch(lambda: time.monotonic() > began + SECONDS / 2)
    slurm("scontrol", "requeue", requeued)
    exporter.watch(lambda: slurm.jobs()[requeued] == "PENDING")
    slurm("scontrol", "update", f"job={requeued}", "StartTime=now+4")  # A node refuses it in the second of its end.
    exporter.watch(lambda: time.monotonic() > began + SECONDS)
    slurm("scancel", cancelled)
    exporter.watch(lambda: not slurm.jobs("pending,running,completing"))
    return requeued


def test_the_hours_of_jobs_users_and_accounts_add_up_to_saccts(user, monkeypatch):
    start = (now() - SHIFT) // HOUR * HOUR
    with slurm_cluster(has_accounting=True) as slurm, servers.prometheus(user.folder / "prometheus") as url:
        exporter = Exporter(slurm)
        requeued = run_jobs(slurm, exporter)
        ask = ["sacct", "-aXDPn", "-S", "now-1hours", "-o", "JobIDRaw,User,Account,ElapsedRaw,AllocTRES,End"]
        until(lambda: "Unknown" not in slurm(*ask), pause=0.5)
        listed = [line.split("|") for line in slurm(*ask).splitlines() if "gres/gpu=1" in line]

        remote_write.write(url, exporter.series())
        for name, value in slurm.variables.items():
            monkeypatch.setenv(name, value)
        user.configure(prometheus={"url": url}, collect={"profiles": ["dcgm"], "sacct": True, "horizon": "4h"})
        user("collect")
        saved = user.folder / "jobs.txt"
        saved.write_text(slurm("sacct", "-aXDP", "-S", "now-1hours", "-o", "JobID,JobIDRaw,Submit,Start,End,JobName"))
        assert "of which 0 are new" in user("import", saved, "--timezone", time.tzname[0]).err

    states = user.pairs("SELECT state, count(*) FROM jobs WHERE started_at IS NOT NULL GROUP BY ALL")
    assert states == {"COMPLETED": 3, "CANCELLED": 1, "REQUEUED": 1}
    assert user.one("SELECT list(job_name) FROM jobs WHERE job_id = $1", requeued) == ["a|b", "a|b"]
    for column, by in enumerate(["job", "user", "account"]):
        seconds = Counter()
        for fields in listed:
            seconds[fields[column]] += int(fields[3])
        rows = user("waste", "--by", by, "--since", iso(start), "--format", "json").json()
        held = {row[by]: row["held_gpu_hours"] * HOUR / SECOND for row in rows if not row["is_unallocated"]}
        assert held == pytest.approx(seconds, rel=0.01, abs=2)
    assert len(seconds) == 2
