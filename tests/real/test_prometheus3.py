"""Names that only Prometheus 3 takes. `make real-prometheus3` runs this."""

import json

import numpy as np
import pytest

from gpulake.base.times import HOUR
from tests.support.fleet import collect, series
from tests.support.series import hours_ago

pytestmark = [pytest.mark.slow, pytest.mark.real]

START = hours_ago(3)
TS = np.arange(START, START + HOUR, 60_000)


@pytest.mark.parametrize(
    "expr",
    [
        '{"gpu.power.usage"}',
        '{"gpu.power.usage", "k8s.pod.name"="é"}',
        '{__name__=~"gpu[.].*", "k8s.pod.name"=~"é|x"}',
    ],
)
def test_a_selector_with_quoted_names_lands_the_raw_samples(tmp_path, expr):
    written = [series("gpu.power.usage", TS, np.arange(60), **{"k8s.pod.name": "é"})]
    user = collect(tmp_path, written, START, START + HOUR, ["otel"], profiles={"otel": {"queries": {"power": expr}}})
    (row,) = user.rows(
        "SELECT metric, labels, count(*), sum(value) FROM fleet_samples GROUP BY ALL", lake=tmp_path / "lake"
    )
    metric, labels, count, total = row.values()
    assert (metric, json.loads(labels), count, total) == ("gpu.power.usage", {"k8s.pod.name": "é"}, 60, 1770)
