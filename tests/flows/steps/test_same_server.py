"""A second Prometheus under one cluster's name, and a first one that has moved."""

import numpy as np
import pytest

from gpulake.base.times import DAY, HOUR, to_datetime
from gpulake.demo import remote_write
from gpulake.tasks.lake.store import open_store
from tests.support.series import hours_ago, iso

START = hours_ago(8)
TS = np.arange(START, START + 3 * HOUR, 15_000)


def collect(user, url, hours, *flags, code=0, **settings):
    user.configure(
        prometheus={"url": url}, profiles={"p": {"queries": {"m": "m"}}}, collect={"profiles": ["p"]} | settings
    )
    return user("collect", "--start", iso(START), "--end", iso(START + hours * HOUR), *flags, code=code)


def nodes(user):
    return user.pairs("SELECT labels ->> 'node', count(*) FROM fleet_samples GROUP BY 1")


@pytest.fixture
def first(user, prometheus):
    remote_write.write(prometheus, [({"__name__": "m", "node": "first"}, TS, TS % 7)])
    collect(user, prometheus, 1)
    return prometheus


def test_a_second_server_is_neither_skipped_nor_let_replace_the_first(user, first, start_prometheus):
    second = start_prometheus()
    remote_write.write(second, [({"__name__": "m", "node": "second"}, TS, TS % 7)])
    for hours, *flags in ([1], [2], [1, "--refresh"], [1, "--refresh", "--force"]):
        said = collect(user, second, hours, *flags, code=2).err
        assert f"from {first}, and {second} has other samples" in said
        assert "give it a `cluster` name of its own" in said
    assert nodes(user) == {"first": 240}


def test_the_same_server_at_a_new_address_goes_on(user, first, proxy_to):
    assert "1 hour landed" in collect(user, proxy_to(first).url, 2).out
    assert nodes(user) == {"first": 480}


def test_a_server_that_lost_its_history_in_the_move_goes_on_once_the_move_is_declared(user, first, start_prometheus):
    moved = start_prometheus()
    remote_write.write(moved, [({"__name__": "m", "node": "first"}, TS[300:], TS[300:] % 7)])
    assert f"set collect.moved_from to {first}" in collect(user, moved, 2, code=2).err
    collect(user, moved, 2, moved_from=first)
    collect(user, moved, 3)
    assert nodes(user) == {"first": 240 + len(TS[300:])}


@pytest.mark.parametrize("node", ["first", "second"])
def test_the_guard_outlives_the_samples(user, prometheus, start_prometheus, proxy_to, node):
    address, second = proxy_to(prometheus), start_prometheus()
    remote_write.write(prometheus, [({"__name__": "m", "node": "first"}, TS, TS % 7)])
    remote_write.write(second, [({"__name__": "m", "node": node}, TS, TS % 7 + 10)])
    collect(user, address.url, 1)
    for path in user.folder.glob("lake/fleet_samples/*/*/*/*"):
        path.unlink()
    open_store("lake").declare_expired("fleet_samples", to_datetime(START + DAY).date())

    address.upstream = second
    assert "has other samples" in collect(user, address.url, 1, "--refresh", code=2).err
    assert user.one("SELECT max(max_value) FROM usage") == 6
    address.upstream = prometheus
    assert "1 hour landed" in collect(user, address.url, 1, "--refresh").out
