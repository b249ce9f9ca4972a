"""`gpulake verify` and `gpulake maintain`."""

import hashlib
import json
import os
import time
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpulake.base.times import HOUR
from gpulake.demo import remote_write
from gpulake.tasks.lake.rollups import ROLLED_UP
from gpulake.tasks.lake.store.base import temporary_key
from tests.support.history import clock, land_run, noisy
from tests.support.series import hours_ago, iso

pytestmark = pytest.mark.slow

START = hours_ago(24 * 10)


@pytest.fixture
def lake(user, prometheus):
    """Runs of 400 days ago and of today, and four hours of ten days ago."""
    ts = np.arange(START, START + 4 * HOUR, 60_000)
    remote_write.write(prometheus, [({"__name__": "x"}, ts, ts % 5)])
    user.settings = {"prometheus": {"url": prometheus}, "profiles": {"mine": {"queries": {"x": "x"}}}}
    user.configure(**user.settings)
    collect(user)
    for days_ago in (400, 0):
        land_run(days_ago, {"speed": 100}, series=clock(1980))
    return user.folder / "lake"


def collect(user, *flags):
    return user("collect", "--profile", "mine", "--start", iso(START), "--end", iso(START + 4 * HOUR), *flags).out


def findings(user, *flags, code=0):
    return [
        (one["kind"], one["key"].partition("/")[0])
        for one in user("verify", "--format", "json", *flags, code=code).json()
    ]


def objects(lake, table):
    return sorted(lake.glob(f"{table}/**/*.parquet"))


def test_verify_finds_each_kind_of_damage_and_quick_finds_what_sizes_show(user, lake):
    assert user("verify").out == "Checked 2 runs, 4 hours and 24 objects: all is well.\n"
    objects(lake, "summaries")[0].unlink()
    objects(lake, "usage")[0].write_bytes(b"cut short")
    flipped = bytearray((victim := objects(lake, "samples")[1]).read_bytes())
    flipped[100] ^= 1
    victim.write_bytes(flipped)
    assert sorted(findings(user, code=1)) == [("damaged", "samples"), ("damaged", "usage"), ("missing", "summaries")]
    assert sorted(findings(user, "--quick", code=1)) == [("damaged", "usage"), ("missing", "summaries")]
    assert findings(user, "--since", "2d", code=1) == [("damaged", "samples")]


def test_verify_finds_a_wrong_schema_and_an_unreadable_commit(user, lake):
    commit, results = objects(lake, "runs")[0], objects(lake, "results")[0]
    data = pq.ParquetFile(results).read()
    pq.write_table(
        data.set_column(data.schema.get_field_index("value"), "value", data["value"].cast(pa.string())), results
    )
    row = pq.ParquetFile(commit).read().to_pylist()[0]
    listed = json.loads(row["objects"])
    listed[str(results.relative_to(lake))] |= {
        "bytes": results.stat().st_size,
        "sha256": hashlib.sha256(results.read_bytes()).hexdigest(),
    }
    pq.write_table(pa.Table.from_pylist([row | {"objects": json.dumps(listed)}], pq.read_schema(commit)), commit)
    objects(lake, "runs")[1].write_bytes(b"x")
    details = [one["detail"] for one in user("verify", "--format", "json", code=1).json()]
    assert [text.partition(". ")[0] for text in details] == [
        "It cannot be read as a commit",
        "Its column value is string, not double",
    ]


def test_gaps_orphans_and_strays_are_reported_and_only_old_uncommitted_hours_are_cleared(user, lake):
    for commit in (*objects(lake, "harvests")[1:3], objects(lake, "runs")[0]):
        commit.unlink()
    (stray := objects(lake, "runs")[0].with_name("notes.parquet")).write_text("mine")
    assert set(findings(user)) >= {
        ("missing_hours", "harvests"),
        ("orphan", "usage"),
        ("orphan", "samples"),
        ("stray", "runs"),
    }
    assert f"--start {START // 1000 + 3600} --end {START // 1000 + 3 * 3600}" in user("verify").out
    assert user.one("SELECT count(*) FROM runs") == 1

    young = objects(lake, "usage")[2]
    for path in set(lake.rglob("*.parquet")) - {young}:
        os.utime(path, (time.time() - 8 * 86400,) * 2)
    said = user("maintain", "--dry-run").out
    assert "Would delete 2 objects" in said and f"  {objects(lake, 'usage')[1].relative_to(lake)}\n" in said
    assert (len(objects(lake, "usage")), (lake / "rollups").exists()) == (4, False)
    assert "Deleted 2 objects" in user("maintain").out
    assert [len(objects(lake, table)) for table in ("fleet_samples", "usage", "samples")] == [3, 3, 2]
    assert young.exists() and stray.exists()


def test_maintain_deletes_only_what_gpulake_provably_wrote(user, lake):
    usage = objects(lake, "usage")[0]
    theirs = [lake / "tmp" / name for name in ("model.pt", uuid.uuid4().hex, "gpulake-notes.txt")]
    theirs += [usage.with_name("00-backup.parquet"), lake / "usage/dt=2020-01-01/cluster=a/profile=b/05.parquet"]
    cut_short = lake / temporary_key()
    for path in (*theirs, cut_short):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(usage.read_bytes() if "backup" in path.name else b"theirs")
        os.utime(path, (time.time() - 30 * 86400,) * 2)
    assert user("maintain", "--dry-run").out.splitlines()[1:] == [f"  {cut_short.relative_to(lake)}"]
    user("maintain")
    assert [path for path in (*theirs, cut_short) if path.exists()] == theirs


def test_retention_is_off_by_default_and_expires_raw_samples_alone(user, lake):
    def counts():
        return [
            user.one(f"SELECT count(*) FROM {table}")
            for table in ("samples", "fleet_samples", "summaries", "usage", "harvests")
        ]

    user("maintain")
    user.configure(**user.settings, maintain={"keep_samples": "365d", "keep_fleet_samples": "7d"})
    assert "Would delete 4 objects" in user("maintain", "--dry-run").out
    assert counts() == [250, 240, 2, 48, 4]
    user("maintain")
    assert counts() == [125, 0, 2, 48, 4]
    assert set(json.loads((lake / "gpulake.json").read_text())["expired"]) == {"samples", "fleet_samples"}
    assert findings(user) == []
    assert "4 hours in the lake already" in collect(user)
    old = user.one("SELECT min(run_id) FROM runs")
    user("report", "--run", old)
    assert f"Run {old} has no samples to draw" in (user.folder / "report.html").read_text()
    user.configure(maintain={"keep_samples": "6m"})
    assert "`m` is minutes" in user("maintain", code=2).err


def test_samples_are_not_expired_while_what_is_derived_from_them_is_missing(user, lake):
    objects(lake, "summaries")[0].unlink()
    user.configure(maintain={"keep_samples": "30d"})
    user("maintain")
    assert len(objects(lake, "samples")) == 2


def test_rollups_change_no_answer_whatever_happens_after_them(user, lake, prometheus):
    def answers():
        return {table.name: user.rows(f"SELECT * FROM {table.name} ORDER BY ALL") for table in ROLLED_UP}

    def without_rollups():
        (lake / "rollups").rename(lake / "away")
        found = answers()
        (lake / "away").rename(lake / "rollups")
        return found

    user("compare", "--land")
    globbed, before = sorted(lake.rglob("*.parquet")), answers()
    user("maintain")
    assert (answers(), sorted(lake.rglob("*.parquet"))) == (before, globbed)
    assert "Rolled up 0 more" in user("maintain").out

    land_run(1, {"speed": 7})
    objects(lake, "runs")[0].unlink()
    user.configure(**user.settings | {"profiles": {"mine": {"queries": {"y": "x"}}}})
    collect(user, "--refresh", "--force")
    assert answers() == without_rollups() != before
    for rollup in lake.glob("rollups/*/*"):
        damaged = bytearray(rollup.read_bytes())
        damaged[40] ^= 0xFF
        rollup.write_bytes(damaged)
    assert answers() == without_rollups()


@pytest.mark.real
def test_after_maintain_the_requests_for_a_history_do_not_grow_with_it(user, store):
    for days_ago, speed in enumerate(noisy(100, 60), 1):
        land_run(days_ago, {"speed": speed})
    land_run(0, {"speed": 50})
    user("maintain")
    for words, code in ((["runs"], 0), (["compare", "serving"], 3)):
        store.asked.clear()
        user(*words, code=code)
        assert len(store.asked) < 25
