"""A large fleet's advice, from the sums that earlier nights kept."""

from dataclasses import replace

import pytest

from benchmarks.advise import write_lake
from gpulake.base.times import DAY, HOUR, now, to_datetime
from gpulake.flows.steps.adviser import Adviser
from gpulake.schemas.config.file import load_config
from gpulake.tasks.lake import daily

pytestmark = pytest.mark.slow

END = now() // DAY * DAY - DAY + 2 * HOUR


def advice(at, lands=False):
    adviser = Adviser(load_config(), to_datetime(at))
    lands and adviser.land()
    return [replace(row, mean_replicas=round(row.mean_replicas, 9)) for row in adviser.recommendations]


def kept(user):
    return {f"{path.parts[-3]}/{path.name}": path.stat().st_mtime_ns for path in user.folder.glob("lake/daily/*/*/*")}


def test_the_next_night_works_out_only_what_is_new_or_changed_and_gives_the_same_advice(user, monkeypatch):
    write_lake(user.folder / "lake", END, containers=4, with_gpus=2, hours=3 * 24 + 2)
    days = [f"dt={to_datetime(END - back * DAY):%Y-%m-%d}" for back in (3, 2, 1)]
    at_once = advice(END)
    monkeypatch.setattr(daily, "_LEAST_ROWS", 0)
    assert advice(END) == at_once and kept(user) == {}

    advice(END - DAY, lands=True)
    before = kept(user)
    assert {key.partition("/")[0] for key in before} == set(days[:2])
    next(user.folder.glob(f"lake/daily/{days[0]}/*/compute_history.sums")).write_bytes(b"damaged")
    assert advice(END, lands=True) == at_once
    again = {key for key, written in kept(user).items() if before.get(key) != written and days[2] not in key}
    assert again == {f"{days[0]}/compute_history.sums", f"{days[1]}/sightings.sums"}

    for table in ("usage", "harvests"):
        next(user.folder.glob(f"lake/{table}/{days[1]}/*/profile=cadvisor/05.parquet")).unlink()
    with_a_gap = advice(END)
    monkeypatch.setattr(daily, "_LEAST_ROWS", 10**9)
    assert at_once != with_a_gap == advice(END)

    monkeypatch.setattr("gpulake.flows.maintain.KEPT_FOR", now() - END + DAY)
    user("maintain")
    assert {key.partition("/")[0] for key in kept(user)} == {days[2]}
