"""SQL over a lake in S3: what it asks of the store, and that its answers are a folder's."""

import gc
import itertools
import shutil
import threading
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import duckdb
import numpy as np
import pytest

from gpulake import Lake
from gpulake.base.times import DAY, to_datetime
from gpulake.demo import remote_write
from gpulake.flows.collect import collect
from gpulake.flows.runtime.configuration import using
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import DEVICES, RUNS, UNITS
from gpulake.tasks.lake import committed_files, samples_file
from gpulake.tasks.lake.query import Snapshot
from tests.support import servers
from tests.support.history import clock, land_run
from tests.support.series import T0
from tests.support.user import until

pytestmark = pytest.mark.slow

DAYS = ("2026-03-01", "2026-03-02")
ONE_DAY = "SELECT profile, count(*) FROM usage WHERE dt = '2026-03-02' GROUP BY ALL"


@pytest.fixture(scope="module")
def fleet_folder(tmp_path_factory):
    """Two days of two profiles, in a folder."""
    folder = tmp_path_factory.mktemp("fleet")
    with servers.prometheus(folder / "prometheus") as url:
        ts = np.arange(T0, T0 + 2 * DAY, 60_000)
        remote_write.write(url, [({"__name__": name}, ts, ts % 7) for name in "ab"])
        profiles = {name: {"queries": {name: name}} for name in "ab"}
        config = Config(lake=str(folder / "lake"), spool=folder / "spool", prometheus={"url": url}, profiles=profiles)
        with using(config):
            collect(to_datetime(T0), to_datetime(T0 + 2 * DAY), list(profiles))
    return folder / "lake"


@pytest.fixture
def fleet(fleet_folder, store, s3):
    """The same in S3, before any `maintain`."""
    s3.put(f"{fleet_folder}/", f"{s3.lake}/", recursive=True)
    return store


def fetched(proxy):
    """The keys of the objects that were read since the last call, other than the lake's marker."""
    keys = [unquote(asked.target).split("/lake/")[1] for asked in proxy.asked if "list-type" not in asked.target]
    proxy.asked.clear()
    return [key for key in keys if key != "gpulake.json"]


def test_a_day_of_two_profiles_takes_under_150_requests_and_then_no_object_again(user, fleet):
    assert user.pairs(ONE_DAY) == {"a": 288, "b": 288}
    assert len(fleet.asked) < 150 and {asked.method for asked in fleet.asked} == {"GET"}
    keys = fetched(fleet)
    assert len(keys) == len(set(keys)) == 2 * 48 and all("dt=2026-03-02" in key for key in keys)
    assert user.pairs(ONE_DAY) == {"a": 288, "b": 288}
    assert fetched(fleet) == []


def test_objects_are_fetched_side_by_side(user, fleet):
    many_at_once = threading.Barrier(8)

    def hold_the_first_few(asked):
        if "/usage/" in asked.target and next(counter) < many_at_once.parties:
            many_at_once.wait(timeout=50)
        return fleet.forward(asked)

    counter, fleet.fault = itertools.count(), hold_the_first_few
    user.pairs(ONE_DAY)
    assert not many_at_once.broken


def test_after_maintain_only_the_objects_that_the_filters_leave_are_read(user, fleet):
    user("maintain")
    fetched(fleet)
    assert user.one("SELECT count(*) FROM usage WHERE dt = '2020-01-01'") == 0
    assert fetched(fleet) == []
    assert user.one("SELECT count(*) FROM fleet_samples WHERE dt = ? AND profile = ?", DAYS[0], "b") == 1440
    assert Counter(key.partition("/")[0] for key in fetched(fleet)) == {"rollups": 1, "fleet_samples": 24}


@pytest.mark.real
def test_answers_are_those_of_a_folder_and_a_small_cache_stays_small(user, fleet, fleet_folder, s3):
    cache = user.folder / "cache"
    cache.mkdir()
    (cache / "mine.txt").write_text("x" * 100_000)
    user.configure(lake=s3.lake, cache={"folder": "cache", "size": "60KiB"})
    joined = "SELECT a.ts, a.value, b.value FROM fleet_samples a JOIN fleet_samples b ON a.ts = b.ts + INTERVAL 1 DAY"
    for query in ("FROM usage", "FROM harvests", f"{joined} WHERE a.dt = '{DAYS[1]}' AND b.profile = 'a'"):
        ordered = f"{query} ORDER BY ALL"
        assert Lake().sql(ordered).equals(Lake(fleet_folder).sql(ordered))
    assert 0 < sum(path.stat().st_size for path in cache.glob("*.object")) <= 60 * 1024
    assert (cache / "mine.txt").exists()


def test_an_object_that_is_not_the_committed_one_is_named_and_never_kept(user, fleet, s3):
    key = f"usage/dt={DAYS[1]}/cluster=default/profile=a/07.parquet"
    whole = s3.cat_file(f"{s3.lake}/{key}")
    s3.pipe_file(f"{s3.lake}/{key}", whole[:50] + bytes([whole[50] ^ 1]) + whole[51:])
    assert f"{key} is missing or damaged" in user("sql", ONE_DAY, code=1).err
    s3.pipe_file(f"{s3.lake}/{key}", whole)
    assert user.pairs(ONE_DAY) == {"a": 288, "b": 288}


def test_a_cache_that_cannot_be_written_costs_only_its_keeping(user, store, s3):
    land_run(0, {"speed": 1})
    (user.folder / "file").touch()
    user.configure(lake=s3.lake, cache={"folder": "file/cache"})
    finished = user("sql", "SELECT count(*) AS n FROM runs", "--format", "json")
    assert finished.json() == [{"n": 1}] and "Set cache.folder" in finished.err


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_a_table_that_older_runs_lack_has_the_rows_of_the_newer(user, where, request, monkeypatch):
    if where == "s3":
        request.getfixturevalue("store")
    with monkeypatch.context() as older_release:
        older_release.setitem(UNITS, RUNS, tuple(table for table in UNITS[RUNS] if table is not DEVICES))
        old = land_run(2, {"speed": 1})
    new = land_run(1, {"speed": 1})
    for _ in range(2):
        assert user.one("SELECT run_id FROM devices") == new.run_id
        user("maintain")
    assert user("show", old.run_id, "--format", "json").json()[0]["devices"] == []
    user("verify")


@pytest.mark.parametrize("parent", ["cluster=prod", "dt=2020-01-01/benchmark=other", "source=x"])
def test_the_lakes_own_path_is_no_partition(user, parent, fleet_folder):
    shutil.copytree(fleet_folder, f"{parent}/lake")
    user.configure(lake=f"{parent}/lake")
    land_run(0, {"speed": 1}, series=clock(1980))
    expected = {
        "SELECT DISTINCT cluster, min(dt)::VARCHAR FROM usage GROUP BY ALL": [("default", DAYS[0])],
        "SELECT DISTINCT benchmark, source FROM samples": [("serving", "nvml")],
    }
    warehouse = duckdb.connect()
    warehouse.execute(user("ddl", "duckdb").out)
    for query, rows in expected.items():
        assert list(user.pairs(query).items()) == warehouse.sql(query).fetchall() == rows


@pytest.mark.parametrize("address", ["s3:/bucket/x", "s3:bucket", "S3:/bucket", "s3//bucket", "gs:/b", "s3:///bucket"])
def test_a_mistyped_address_makes_no_folder(user, address):
    assert "s3://BUCKET/PREFIX" in user("run", "--lake", address, "--name", "x", "--", "true", code=2).err
    assert list(user.folder.iterdir()) == []


def test_a_table_shows_its_first_rows_without_computing_the_rest(user):
    land_run(0, {"speed": 1})
    fails_at_the_end = "SELECT if(range < 1e9, range, error('computed too much')) FROM range(2e9::BIGINT)"
    lines = user("sql", fails_at_the_end).out.splitlines()
    assert (len(lines), lines[-2].strip()) == (1003, "999") and "first 1,000 rows" in lines[-1]


@pytest.mark.real
def test_an_error_far_into_a_stream_is_the_querys_own(user):
    land_run(0, {"speed": 1})
    query = "SELECT if(range < 500000, range, error('planted')) FROM range(600000)"
    assert "planted" in user("sql", query, "--format", "csv", code=2).err


def test_threads_that_read_one_object_together_get_the_folders_answer(user, s3, monkeypatch):
    monkeypatch.setattr(samples_file, "_GROUP_ROWS", 1)  # Threads share out an object by its row groups.
    seconds = np.arange(100)
    noise = np.random.default_rng(1).random((100, len(seconds)))
    land_run(0, {}, series=[("s", "m", {"i": str(index)}, seconds, values) for index, values in enumerate(noise)])
    s3.put("lake", s3.lake, recursive=True)
    query = "SET threads = 8; SELECT count(DISTINCT labels), sum(hash(ts, value, labels)) FROM samples"
    expected = user.rows(query)
    assert [user.rows(query, lake=s3.lake) for _ in range(5)] == [expected] * 5


def snapshot_of(lake, cache_size="1GiB"):
    return Snapshot(Config(lake=str(lake), cache={"folder": "cache", "size": cache_size}))


def bytes_on_disk(folder):
    """A file with several links counts once."""
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({facts.st_ino: facts.st_size for facts in files}.values())


def test_later_queries_read_what_was_opened_from_pins_and_still_prune_the_rest(user, fleet, fleet_folder, s3):
    user("maintain")
    snapshot = snapshot_of(s3.lake)
    first_answer = snapshot.sql(f"{ONE_DAY} ORDER BY ALL")
    for path in user.folder.glob("cache/*.object"):
        assert path.stat().st_nlink == 1  # A command of one query pins nothing.
    fetched(fleet)
    assert snapshot.sql(f"{ONE_DAY} ORDER BY ALL").equals(first_answer)
    assert len(list(user.folder.glob(f"cache/*.pins/usage/dt={DAYS[1]}/*/*/*.parquet"))) == 48

    for path in user.folder.glob("cache/*.object"):  # as another process's trimming would
        path.unlink()
    one_profile = "FROM usage WHERE profile = 'a' ORDER BY ALL"
    assert snapshot.sql(one_profile).equals(Lake(fleet_folder).sql(one_profile))
    keys = fetched(fleet)
    assert len(keys) == 24 and all(f"dt={DAYS[0]}/cluster=default/profile=a" in key for key in keys)

    del snapshot
    gc.collect()
    until(lambda: not list(user.folder.glob("cache/*.pins")))


@pytest.mark.real
def test_pins_stay_within_a_cache_that_is_smaller_than_the_data(user, fleet, fleet_folder, s3):
    cache_bytes = bytes_on_disk(fleet_folder / "usage") // 3
    snapshot = snapshot_of(s3.lake, cache_bytes)
    everything = "FROM usage ORDER BY ALL"
    expected = Lake(fleet_folder).sql(everything)
    for _ in range(3):
        assert snapshot.sql(everything).equals(expected)
    (pins,) = user.folder.glob("cache/*.pins")
    assert 0 < bytes_on_disk(pins) <= cache_bytes / 2
    until(lambda: bytes_on_disk(user.folder / "cache") <= cache_bytes)


def test_a_limit_leaves_objects_unfetched_before_and_after_pinning(user, fleet, s3, monkeypatch):
    monkeypatch.setattr(committed_files, "REQUESTS_AT_ONCE", 4)  # Else it reads a third of this lake ahead.
    user("maintain")
    fetched(fleet)
    snapshot = snapshot_of(s3.lake)
    snapshot.sql("SET threads = 1")
    assert [len(snapshot.sql("FROM usage LIMIT 3")) for _ in range(2)] == [3, 3]
    assert sum(key.startswith("usage/") for key in fetched(fleet)) < len(s3.glob(f"{s3.lake}/usage/**/*.parquet"))


@pytest.mark.real
def test_a_cache_without_hard_links_gives_the_same_answers(user, fleet, s3, monkeypatch):
    def refuse(*_):
        raise PermissionError("This filesystem has no hard links")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    snapshot = snapshot_of(s3.lake)
    assert [snapshot.sql("SELECT count(*) FROM usage")[0][0].as_py() for _ in range(2)] == [2 * 2 * 288] * 2


@pytest.mark.real
def test_a_killed_readers_pins_are_removed_and_a_live_ones_stay(user, fleet, s3):
    live = snapshot_of(s3.lake)
    live.sql(ONE_DAY)
    answer = live.sql(f"{ONE_DAY} ORDER BY ALL")
    (live_pins,) = user.folder.glob("cache/*.pins")
    unlocked = shutil.copytree(live_pins, live_pins.with_name(f"{'0' * 32}.pins"))
    not_ours = shutil.copytree(live_pins, live_pins.with_name("mine.pins"))
    snapshot_of(s3.lake).sql(f"FROM usage WHERE dt = '{DAYS[0]}'")
    assert [folder.exists() for folder in (live_pins, unlocked, not_ours)] == [True, False, True]
    assert live.sql(f"{ONE_DAY} ORDER BY ALL").equals(answer)
