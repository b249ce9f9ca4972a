"""Samples that reach Prometheus after their hour has landed, as from a remote-write backlog."""

import numpy as np
import pytest

from gpulake.base.times import HOUR, MINUTE
from gpulake.demo import remote_write
from tests.support.series import hours_ago, iso

START = hours_ago(8)
TS = np.arange(START, START + 3 * HOUR + 10 * MINUTE, 15_000)
STOP = START + 90 * MINUTE
COLLECT = ["collect", "--start", iso(START), "--end", iso(START + 3 * HOUR)]
SAMPLES_A_SERIES = 3 * 240


@pytest.fixture
def prometheus(start_prometheus):
    """One that takes a backlog."""
    return start_prometheus(config="{storage: {tsdb: {out_of_order_time_window: 1d}}}")


def write(url, instance, ts, **labels):
    remote_write.write(url, [({"__name__": "m", "instance": instance} | labels, ts, ts % 7)])


def configure(user, url, **collect):
    user.configure(
        prometheus={"url": url}, profiles={"p": {"queries": {"m": "m"}}}, collect={"profiles": ["p"]} | collect
    )


def counts(user):
    return user.pairs("SELECT labels ->> 'instance', count(*) FROM fleet_samples GROUP BY 1")


def test_a_source_that_stopped_is_reported_and_its_backlog_is_collected_once_it_comes(user, prometheus):
    write(prometheus, "a", TS[TS < STOP])
    configure(user, prometheus)
    assert "Later collects look for more" in user(*COLLECT).out
    assert "Its samples stop at" in user("verify").out
    assert "3 hours in the lake already" in user(*COLLECT).out

    write(prometheus, "a", TS[TS >= STOP])
    assert "2 hours landed again, with samples that had come late" in user(*COLLECT).out
    assert counts(user) == {"a": SAMPLES_A_SERIES}
    assert user.one("SELECT sum(seconds) FROM usage") == 3 * 3600
    assert user("verify").out.endswith("all is well.\n")
    assert "3 hours in the lake already" in user(*COLLECT).out


def test_one_target_that_fell_behind_is_caught_up_also_in_the_hours_where_it_was_wholly_absent(user, prometheus):
    write(prometheus, "steady", TS)
    write(prometheus, "behind", TS[TS < STOP])
    configure(user, prometheus)
    user(*COLLECT)
    write(prometheus, "behind", TS[TS >= STOP])
    user(*COLLECT)
    assert counts(user) == {"steady": SAMPLES_A_SERIES, "behind": SAMPLES_A_SERIES}


def test_a_pod_that_ended_is_no_reason_to_ask_again(user, prometheus, proxy_to):
    write(prometheus, "node", TS, pod="stays")
    write(prometheus, "node", TS[TS < STOP], pod="ends")
    proxy = proxy_to(prometheus)
    configure(user, proxy.url)
    user(*COLLECT)
    proxy.asked.clear()
    user(*COLLECT)
    assert proxy.asked == []


def test_an_hour_is_left_alone_once_it_is_too_old(user, prometheus):
    write(prometheus, "a", TS[TS < STOP])
    configure(user, prometheus, give_up_after="1h")
    assert "look for more" not in user(*COLLECT).out
    write(prometheus, "a", TS[TS >= STOP])
    user(*COLLECT)
    assert counts(user) == {"a": 360}
