"""The fleet export, against real servers."""

import json
import math
import random
import signal
import time

import duckdb
import numpy as np
import pytest
import requests

from gpulake.base.times import HOUR, MINUTE
from gpulake.demo import remote_write
from tests.support import servers
from tests.support.http import Answer, refusal
from tests.support.native_histograms import write_native_histograms
from tests.support.series import hours_ago, iso
from tests.support.user import until

START = hours_ago(8)
TS = np.arange(START, START + 3 * HOUR, 15_000)
EVERYTHING = "SELECT * EXCLUDE (dt, cluster, profile) FROM {} ORDER BY ALL"


def gauges(count=3, ts=TS, name="m"):
    return [({"__name__": name, "i": str(index)}, ts, (ts - START) / 1000 + index) for index in range(count)]


@pytest.fixture
def fleet(user, prometheus, proxy_to):
    """Three series for three hours, behind a proxy."""
    remote_write.write(prometheus, gauges())
    proxy = proxy_to(prometheus)
    configure(user, proxy.url)
    return proxy


def configure(user, url, queries=None, collect=None, **settings):
    user.configure(
        prometheus={"url": url, "retries": 1} | settings,
        profiles={"p": {"queries": queries or {"m": "m"}}},
        collect={"profiles": ["p"]} | (collect or {}),
    )


def window(first=0, last=3):
    return ["collect", "--start", iso(START + round(first * HOUR)), "--end", iso(START + round(last * HOUR))]


def statuses(user):
    return [row["status"] for row in user.rows("SELECT status FROM harvests ORDER BY slot_start")]


def samples(user, where="true"):
    return [
        tuple(row.values())
        for row in user.rows(f"SELECT epoch_ms(ts), value FROM fleet_samples WHERE {where} ORDER BY ALL")
    ]


def is_for_hour(asked, hour):
    return asked.is_bulk and hour < (float(asked.fields["time"]) * 1000 - START) / HOUR - 0.5 < hour + 1


def test_a_window_widens_to_whole_hours_and_a_rerun_fetches_nothing(user, fleet):
    assert "2 hours landed, 1,440 samples" in user(*window(0.5, 1.5)).out
    assert samples(user, 'labels = \'{"i":"0"}\'') == [(ts, (ts - START) / 1000) for ts in TS[:480]]
    assert sorted(
        path.name for path in user.folder.glob("lake/fleet_samples/dt=*/cluster=default/profile=p/*")
    ) == sorted(f"{iso(START + hour * HOUR)[11:13]}.parquet" for hour in (0, 1))
    fleet.asked.clear()
    assert "2 hours in the lake already" in user(*window(0, 2)).out
    assert fleet.asked == []


@pytest.mark.seam
def test_no_sample_is_invented_and_what_is_not_finite_is_flagged(user, prometheus):
    hostile = 'a"b\\\n]],{"metric":{"x":"é😀'
    ts = [START - 1, START, START + 15_007, START + 30_000, START + HOUR - 1, START + HOUR]
    values = [1, 0.1 + 0.2, math.nan, -math.inf, 1e-300, 2]
    remote_write.write(prometheus, [({"__name__": "m", "value": hostile}, ts, values)])
    configure(user, prometheus)
    user(*window(0, 1))
    rows = user.rows("SELECT epoch_ms(ts) AS ts, value, flag, raw_value, labels FROM fleet_samples ORDER BY ts")
    assert [(row["ts"], row["value"], row["flag"], row["raw_value"]) for row in rows] == [
        (ts[1], 0.1 + 0.2, None, None),
        (ts[2], None, "not_finite", "NaN"),
        (ts[3], None, "not_finite", "-Inf"),
        (ts[4], 1e-300, None, None),
    ]
    assert json.loads(rows[0]["labels"]) == {"value": hostile}
    assert user.one("SELECT row_count, flagged FROM harvests") == {"row_count": 4, "flagged": 2}


def test_an_expression_lands_on_the_epochs_grid_under_its_querys_name(user, fleet):
    configure(user, fleet.url, {"all_total": {"expr": "sum(m)", "step": "7s"}})
    user(*window(1, 2))
    assert [ts for ts, _ in samples(user)] == [
        ts for ts in range(START + HOUR, START + 2 * HOUR, 1000) if ts % 7000 == 0
    ]
    assert user.one("SELECT DISTINCT signal, kind FROM usage") == {"signal": "all_total", "kind": "gauge"}


def test_native_histograms_land_as_count_sum_and_buckets(user, start_prometheus):
    url = start_prometheus("--enable-feature=native-histograms")
    write_native_histograms(url, {"__name__": "m"}, [(START + 1000, 7.5, [1, 2]), (START + 2000, 30, [1, 3, 4])])
    configure(user, url)
    user(*window(0, 1))
    assert user.pairs(
        "SELECT metric || coalesce(labels ->> 'le', ''), list(value ORDER BY ts) FROM fleet_samples GROUP BY 1"
    ) == {
        "m_count": [3, 8],
        "m_sum": [7.5, 30],
        "m_bucket1": [0, 0],
        "m_bucket2": [1, 1],
        "m_bucket4": [3, 4],
        "m_bucket8": [3, 8],
        "m_bucket+Inf": [3, 8],
    }


def test_usage_is_whole_across_hours_and_resets_and_counts_a_series_once(user, prometheus):
    ts = np.arange(START - 5 * MINUTE + 7000, START + 2 * HOUR + 5 * MINUTE, 15_000)
    cpu = (ts - ts[0]) / 1000 * 0.5
    cpu[ts > START + HOUR] -= cpu[ts < START + HOUR][-1]  # It restarts across the hour's edge.
    container = {"namespace": "n", "pod": "llama-0", "container": "main"}
    remote_write.write(prometheus, [({"__name__": "container_cpu_usage_seconds_total"} | container, ts, cpu)])
    configure(user, prometheus, {"once": "container_cpu_usage_seconds_total", "twice": '{pod="llama-0"}'})
    user(*window(0, 2))
    rows = user.rows("SELECT signal, workload, seconds, min_value, mean_value, max_value FROM workload_usage")
    assert [tuple(row.values()) for row in rows] == [("cpu_used_cores", "llama", 300, 0.5, 0.5, 0.5)] * 24
    assert user.pairs("SELECT query, count(*) FROM fleet_samples GROUP BY 1") == {"once": 480, "twice": 480}


def test_the_schedulers_profiles_give_base_units_and_read_their_totals_as_gauges(user, prometheus):
    readings = {
        "mcad_allocatable_capacity_cpu": 64_000,
        "kueue_cluster_queue_nominal_quota": 8,
        "kueue_cluster_queue_borrowing_limit": math.inf,
        "cue_procs_used_total": 300,
        "cue_limits_capacity": 75,
    }
    remote_write.write(prometheus, [({"__name__": name}, TS, [value] * len(TS)) for name, value in readings.items()])
    user(*window(1, 2), "--prometheus", prometheus, *(f"--profile={name}" for name in ("mcad", "kueue", "opencue")))
    assert user.pairs("SELECT DISTINCT signal, mean_value FROM usage") == {
        "mcad_available_cpu_cores": 64,
        "queue_quota": 8,
        "cue_used_cores": 300,
        "cue_limit_used_ratio": 0.75,
    }
    assert user.one("SELECT DISTINCT profile, raw_value FROM rejects") == {"profile": "kueue", "raw_value": "+Inf"}


def test_the_horizon_heals_missed_hours_and_an_empty_hour_is_no_data(user, fleet):
    configure(user, fleet.url, collect={"horizon": "10h", "settle": "0s"})
    user(*window(1, 2))
    assert "not settled yet" in user("collect").out
    found = user.pairs("SELECT (epoch_ms(slot_start) - ?) // 3600000, status FROM harvests", START)
    assert [found[hour] for hour in range(-1, 8)] == ["no_data", "ok", "ok", "ok", *["no_data"] * 5]
    assert len(samples(user)) == 3 * len(TS)


def test_settling_goes_by_the_servers_clock(user, fleet):
    behind = (START + 2 * HOUR + 4 * MINUTE) / 1000
    clock = Answer(
        {"status": "success", "data": {"resultType": "vector", "result": [{"value": [behind, str(behind)]}]}}
    )
    fleet.fault = lambda asked: clock if "time()" in asked.fields.get("query", "") else fleet.forward(asked)
    assert "2 hours not settled yet" in user(*window()).out
    assert statuses(user) == ["ok"]


@pytest.mark.parametrize("partial", [{"warnings": ["store 10.0.0.7 is down"]}, {"isPartial": True}])
def test_a_partial_answer_leaves_its_hour_for_later_until_it_is_too_old(user, fleet, partial):
    fleet.fault = lambda asked: Answer(fleet.forward(asked).json() | (partial if is_for_hour(asked, 1) else {}))
    finished = user(*window(), code=1)
    assert "2 hours landed" in finished.out
    assert f"1 hour failed, and will be tried again ({iso(START + HOUR)[:16].replace('T', ' ')}" in finished.out
    assert statuses(user) == ["ok", "ok"]
    assert {asked.fields["partial_response"] for asked in fleet.bulk} == {"false"}

    configure(user, fleet.url, collect={"give_up_after": "1h"})
    assert "landed as partial" in user(*window(), code=1).out
    assert (statuses(user), len(samples(user))) == (["ok", "partial", "ok"], 3 * len(TS))
    assert "1 hour in the lake as partial" in user(*window()).out
    fault, fleet.fault = fleet.fault, None
    user(*window(), "--refresh")
    fleet.fault = fault
    assert "The new copy is partial" in user(*window(), "--refresh", "--force", code=1).err
    assert statuses(user) == ["ok"] * 3


def test_promqls_own_remarks_are_no_partial_answer(user, fleet):
    fleet.fault = lambda asked: Answer(
        fleet.forward(asked).json() | {"warnings": ["PromQL info: might not be a counter"]}
    )
    user(*window())
    assert statuses(user) == ["ok"] * 3


def test_a_failed_hour_lands_on_the_next_try(user, fleet):
    fleet.fault = lambda asked: refusal(500, "disk on fire") if is_for_hour(asked, 0) else fleet.forward(asked)
    assert "disk on fire" in user(*window(), code=1).err
    fleet.fault, fleet.asked = None, []
    user(*window())
    assert statuses(user) == ["ok"] * 3
    # The last hour's samples end with it, so it is asked whether they have gone on.
    assert [is_for_hour(asked, 0) for asked in fleet.bulk if "instance" not in asked.fields["query"]] == [True]


def test_bad_promql_and_a_401_fail_at_once_with_the_servers_words(user, fleet):
    configure(user, fleet.url, {"broken": "sum(m"}, retries=5, concurrency=1)
    assert "unclosed left parenthesis" in user(*window(), code=2).err
    assert len(fleet.bulk) <= 2
    fleet.fault, fleet.asked = lambda _: Answer("no org id", 401), []
    assert "HTTP 401: no org id" in user(*window(), code=1).err
    assert (len(fleet.asked), statuses(user)) == (1, [])


def test_a_server_that_is_down_commits_nothing_however_old_the_hours(user):
    configure(user, "http://me:hunter2@127.0.0.1:1", collect={"give_up_after": "0s"})
    assert user(*window(), code=1).err.startswith(
        "Error: Cannot reach Prometheus at http://127.0.0.1:1: connection refused"
    )
    assert statuses(user) == []


def test_requests_in_flight_stay_within_the_limit(user, fleet):
    fleet.fault = lambda asked: time.sleep(0.2) or fleet.forward(asked)
    configure(user, fleet.url, concurrency=2)
    user(*window(-3, 3))
    assert fleet.most_in_flight == 2


def test_refresh_replaces_hours_but_loses_no_rows_unless_forced_and_never_all(user, fleet):
    user(*window())
    configure(user, fleet.url, {"m": 'm{i!="2"}'})
    assert "3 hours in the lake under an older version" in user(*window()).out
    assert "from 720 rows to 480" in user(*window(), "--refresh", code=1).err
    assert len(samples(user)) == 3 * len(TS)
    user(*window(), "--refresh", "--force")
    assert (len(samples(user)), user.one("SELECT count(DISTINCT labels) FROM usage")) == (2 * len(TS), 2)
    assert "in the lake already" in user(*window()).out

    forgotten = Answer({"status": "success", "data": {"resultType": "matrix", "result": []}})
    fleet.fault = lambda asked: forgotten if asked.is_bulk else fleet.forward(asked)
    assert "nothing for it any more" in user(*window(), "--refresh", "--force", code=1).err
    assert len(samples(user)) == 2 * len(TS)


def test_an_hour_whose_objects_disagree_with_its_commit_counts_as_missing(user, fleet):
    user(*window())
    before = user.rows(EVERYTHING.format("usage"))
    first, second, _ = sorted(user.folder.glob("lake/fleet_samples/**/*.parquet"))
    first.write_bytes(first.read_bytes()[:100])
    second.unlink()
    assert statuses(user) == ["ok"]
    assert "2 hours landed" in user(*window()).out
    assert (len(samples(user)), user.rows(EVERYTHING.format("usage"))) == (3 * len(TS), before)


def test_samples_that_are_there_already_are_adopted_and_the_rest_derived_from_them(user, fleet):
    user(*window(1, 2))
    before = {table: user.rows(EVERYTHING.format(table)) for table in ("fleet_samples", "usage", "harvests")}
    for table in ("usage", "harvests"):
        next(user.folder.glob(f"lake/{table}/**/*.parquet")).unlink()
    configure(user, fleet.url, {"m": "m", "more": "vector(1)"})
    user(*window(1, 2))
    assert {table: user.rows(EVERYTHING.format(table)) for table in before} == before


def test_hours_wait_in_the_spool_when_the_store_fails_midway(user, fleet, s3, minio, proxy_to, monkeypatch):
    store = proxy_to(minio)
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    store.fault = lambda asked: (
        Answer("", 403) if asked.method == "PUT" and "/usage/" in asked.target else store.forward(asked)
    )
    user(*window(), "--lake", s3.lake, code=4)
    store.fault = None
    user("flush")
    user(*window())
    for table in ("fleet_samples", "usage"):
        assert user.rows(EVERYTHING.format(table), lake=s3.lake) == user.rows(EVERYTHING.format(table))


def test_kills_and_races_give_the_rows_of_one_clean_run(user, fleet, s3, minio, proxy_to, monkeypatch):
    user(*window(), "--lake", "clean")
    store = proxy_to(minio)
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    chance = random.Random(3)
    words = [*window(), "--lake", s3.lake]
    for table in ("gpulake.json", "fleet_samples", "usage", "harvests"):
        has_landed = chance.random() < 0.5

        def kill(asked, table=table, has_landed=has_landed):
            if asked.method != "PUT" or table not in asked.target:
                return store.forward(asked)
            has_landed and store.forward(asked)
            return process.kill()  # noqa: B023

        store.fault = kill
        process = user.start(*words)
        user.finish(process, code=-signal.SIGKILL)
        monkeypatch.setenv("XDG_STATE_HOME", str(user.folder / table))  # as on another machine
    store.fault = None
    for racer in [user.start(*words) for _ in range(2)]:
        user.finish(racer)

    for table in ("fleet_samples", "usage", "harvests"):
        assert user.rows(EVERYTHING.format(table), lake=s3.lake) == user.rows(EVERYTHING.format(table), lake="clean")
    connection = duckdb.connect(config={"autoload_known_extensions": False})
    connection.register_filesystem(s3)
    assert connection.sql(f"SELECT count(*) FROM '{s3.lake}/fleet_samples/**/*.parquet'").fetchall() == [(3 * len(TS),)]


def test_replicas_become_one_series_whose_gaps_the_other_fills(user, prometheus):
    hour = TS[:240]
    gappy = np.delete(hour, range(100, 110))
    late = (hour + 4000)[:200]
    remote_write.write(
        prometheus, [({"__name__": "m", "replica": name}, ts, ts - START) for name, ts in (("a", gappy), ("b", late))]
    )
    configure(user, prometheus, replica_label="replica")
    user(*window(0, 1))
    assert user.one("SELECT DISTINCT labels FROM fleet_samples") == "{}"
    assert [ts for ts, _ in samples(user)] == sorted([*gappy, *late[100:110]])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-search.maxSamplesPerQuery=1500", "-search.maxPointsPerTimeseries=100"]])
def test_victoria_metrics_gives_the_same_rows_as_prometheus(user, prometheus, stack, tmp_path, flags):
    victoria = stack.enter_context(servers.victoria_metrics(tmp_path, *flags))
    series = [*gauges(), ({"__name__": "m", "i": 'odd "\\ text'}, TS[230:250] + 7, range(20))]
    for url in (prometheus, victoria):
        remote_write.write(url, series)

    def is_searchable():
        requests.get(f"{victoria}/internal/force_flush", timeout=30)
        return (
            len(requests.get(f"{victoria}/api/v1/series?match[]=m&start={START // 1000}", timeout=30).json()["data"])
            == 4
        )

    until(is_searchable)
    for lake, url in (("one", prometheus), ("other", victoria)):
        configure(user, url, {"m": "m", "doubled": {"expr": 'm{i="1"} * 2', "step": "15s"}})
        user(*window(0, 2), "--lake", lake)
    for table in ("fleet_samples", "usage"):
        assert (
            user.rows(EVERYTHING.format(table), lake="other") == user.rows(EVERYTHING.format(table), lake="one") != []
        )
    configure(user, victoria, {"broken": "sum(m"})
    assert "unexpected token" in user(*window(), code=2).err
