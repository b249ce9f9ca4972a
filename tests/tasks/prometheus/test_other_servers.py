"""Servers and gateways that answer otherwise than Prometheus does."""

import numpy as np
import pytest

from gpulake.base.times import HOUR
from gpulake.demo import remote_write
from tests.support.google_prometheus import like_google
from tests.support.http import Answer
from tests.support.series import hours_ago, iso

START = hours_ago(8)
TS = np.arange(START, START + HOUR, 15_000)
COLLECT = ["collect", "--start", iso(START), "--end", iso(START + HOUR)]
CONTAINER = {"namespace": "n", "pod": "llama-0", "container": "main", "image": "llama"}
NAMES = ["DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_FB_USED", "container_cpu_usage_seconds_total", "container_memory_rss"]


@pytest.fixture
def proxy(prometheus, proxy_to):
    remote_write.write(prometheus, [({"__name__": name} | CONTAINER, TS, (TS - START) // 60_000) for name in NAMES])
    return proxy_to(prometheus)


def configure(user, url):
    user.configure(prometheus={"url": url, "retries": 2}, collect={"profiles": ["dcgm", "cadvisor"]})


def test_google_managed_prometheus_gives_the_rows_that_prometheus_gives(user, prometheus, proxy):
    for lake, url in (("plain", prometheus), ("google", like_google(proxy).url)):
        configure(user, url)
        user(*COLLECT, "--lake", lake)
    for table in ("fleet_samples", "usage"):
        query = f"FROM {table} ORDER BY ALL"
        assert user.rows(query, lake="google") == user.rows(query, lake="plain")
    found = user.rows("SELECT DISTINCT metric FROM fleet_samples", lake="google")
    assert {row["metric"] for row in found} == set(NAMES)
    assert user("doctor").out.replace(proxy.url, prometheus) == user("doctor", "--prometheus", prometheus).out


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (503, "upstream connect error or disconnect/reset before headers. reset reason: connection timeout"),
        (504, "dial tcp 10.0.0.7:9090: i/o timeout"),
    ],
)
def test_a_gateway_that_cannot_reach_the_server_is_asked_the_same_again(user, proxy, status, words):
    user.configure(prometheus={"url": proxy.url}, profiles={"p": {"queries": {"m": NAMES[0]}}})
    proxy.fault = lambda asked: (
        Answer(words, status) if asked.is_bulk and len(proxy.bulk) == 1 else proxy.forward(asked)
    )
    user(*COLLECT, "--profile", "p")
    refused, repeated = proxy.bulk
    assert refused.fields == repeated.fields


def test_a_count_of_omitted_annotations_is_no_partial_answer(user, proxy):
    remarks = ["PromQL warning: encountered a mix of histograms and floats", "3 more warning annotations omitted"]
    proxy.fault = lambda asked: Answer(proxy.forward(asked).json() | {"warnings": remarks})
    configure(user, proxy.url)
    user(*COLLECT)
    assert user.one("SELECT DISTINCT status FROM harvests") == "ok"
