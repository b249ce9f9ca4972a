"""A fault outlives its XID, its period and its day."""

import json
import shutil

import numpy as np
import pytest

from gpulake.base.times import DAY, HOUR, MINUTE, now
from gpulake.tasks.models.open_faults import OpenFaults
from tests.support.fleet import collect, gpu, series
from tests.support.series import iso
from tests.support.user import User

pytestmark = pytest.mark.slow

MIDNIGHT = (now() - 4 * HOUR) // DAY * DAY
HOURS = [MIDNIGHT - days * DAY - 12 * HOUR for days in (3, 2, 0)]
"""The lake has one hour on each of three days."""
TS = np.concatenate([np.arange(hour - 5 * MINUTE, hour + 65 * MINUTE, MINUTE) for hour in HOURS]) + 4000
FAULT, RESTART = HOURS[0] + 30 * MINUTE, HOURS[0] + 50 * MINUTE
LAST_HOUR = ["--since", iso(HOURS[-1]), "--format", "json"]


def written():
    for name, shown_until, works_again in (("dead", RESTART, None), ("mended", now(), HOURS[1])):
        is_busy = (TS < FAULT) | (abs(TS - (works_again or 0)) < HOUR)
        yield from gpu(name, "n1", TS, is_busy * 0.9, f"ml/{name}-0")
        yield series(
            "DCGM_FI_DEV_XID_ERRORS", TS[shown_until > TS], 46 * (TS[shown_until > TS] > FAULT), UUID=f"GPU-{name}"
        )


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lasting")
    collect(folder, written(), HOURS, None, ["dcgm"])
    return folder / "lake"


@pytest.fixture
def owner(lake, user: User):
    shutil.copytree(lake, user.folder / "lake")
    return user


def unused_hours(owner, *flags):
    return {row["workload"]: round(row["unused_gpu_hours"], 2) for row in owner("waste", *LAST_HOUR, *flags).json()}


def test_days_later_a_dead_gpu_is_still_sick_and_a_mended_one_is_idle(owner, monkeypatch):
    for flags in ((), ("--land",)):
        assert unused_hours(owner, *flags) == {"dead": 0, "mended": 1}
    monkeypatch.delattr(OpenFaults, "_work_out")  # A day that has landed hands its faults on.
    (row,) = owner("health", "--since", iso(MIDNIGHT - DAY), "--format", "json").json()
    assert (row["gpu_uuid"], row["xid"], row["severity"], row["is_open"]) == ("GPU-dead", 46, "critical", True)
    assert (row["first_seen"][:16], json.loads(row["pods"])) == (iso(FAULT)[:16], ["ml/dead-0"])


def test_days_that_have_landed_take_over_a_fault_that_is_collected_later(owner):
    first_hour = min(owner.folder.glob("lake/harvests/*/*/*/*.parquet"))
    first_hour.rename(first_hour.with_suffix(".away"))
    assert unused_hours(owner, "--land")["dead"] == 1
    first_hour.with_suffix(".away").rename(first_hour)
    assert unused_hours(owner, "--land")["dead"] == 0


def test_a_pod_on_a_dead_gpu_is_not_advised_to_give_it_up(owner):
    advice = {row["workload"]: row for row in owner("recommend", "--format", "json").json()}
    assert (advice["dead"]["status"], "raised XID 46" in advice["dead"]["reason"]) == ("declined", True)
