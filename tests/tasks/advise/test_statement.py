"""GPU-hours as a statement: prices, cents, and sums that hold however they are cut."""

from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as some

from gpulake.base.times import DAY, HOUR, Window, month_of, parse_time
from gpulake.schemas.config.prices import PriceList
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import zone_of
from gpulake.tasks.advise.statement import draw_up, in_cents
from gpulake.tasks.advise.waste import GROUPINGS, FleetHours
from tests.support.models import H100, T0, at, busy, given, of_pod, offer, phase, request, under_slurm, with_hours

CONFIG = Config(owner_labels=["team"])
PRICES = PriceList(gpu_models={"H100": 2.3339})


def hours_of(*clusters):
    priced = [with_hours(own, ["team"], PRICES) for own in clusters]
    return FleetHours(priced, {own.cluster: [T0] for own in priced}, clusters[0].period)


def of_team(pod, team, model=H100):
    return busy(pod, [0.5] * 12, pod, model=model) + of_pod(pod, "pod_labels_info", [1], labels={"label_team": team})


@pytest.fixture(scope="module")
def lab():
    owned = [of_team("a-0", "a"), of_team("a-1", "a"), of_team("small", "a", "NVIDIA L4"), of_team("b-0", "b")]
    return hours_of(given(*owned, busy("spare", [0] * 12)))


def test_cost_is_that_of_the_priced_hours_and_the_unallocated_can_be_spread(lab):
    rows = draw_up(lab, None, ["team"], CONFIG, spread=True).with_total()
    assert [(row.name, row.held_cost, row.unpriced_gpu_hours, row.charged_cost) for row in rows] == [
        ("a", 4.67, 1, 6.23),
        ("b", 2.34, 0, 3.11),
        (None, 2.33, 0, 0),
        (None, 9.34, 1, 9.34),
    ]


def test_a_team_has_one_row_across_clusters_and_is_as_covered_as_the_least(lab):
    both = replace(
        lab, clusters=[*lab.clusters, replace(lab.clusters[0], cluster="east")], period=Window(T0, T0 + 2 * HOUR)
    )
    both = replace(both, collected={"lab": [T0], "east": [T0, T0 + HOUR]})
    first = draw_up(both, None, ["team"], CONFIG, across_clusters=True).rows[0]
    assert (first.cluster, first.name, first.held_gpu_hours, first.held_cost, first.coverage) == (
        None,
        "a",
        6,
        9.33,
        0.5,
    )


def test_the_period_before_adds_up_with_the_rows_that_only_it_has(lab):
    rows = draw_up(hours_of(given(of_team("b-0", "b"), of_team("c-0", "c"))), lab, ["team"], CONFIG).with_total()
    assert [(row.name, row.held_gpu_hours, row.previous_held_gpu_hours, row.previous_held_cost) for row in rows] == [
        ("b", 1, 1, 2.34),
        ("c", 1, 0, None),
        ("a", 0, 3, 4.67),
        (None, 0, 1, 2.33),
        (None, 2, 5, 9.34),
    ]


@for_all(some.lists(some.floats(0, 1e6)))
def test_cents_add_up_to_the_rounded_sum_and_none_is_a_cent_off(amounts):
    cents = in_cents(amounts)
    assert float(sum(Decimal(str(own)) for own in cents)) == pytest.approx(sum(amounts), abs=0.005001)
    assert all(round(own, 2) == own and abs(own - exact) <= 0.010001 for own, exact in zip(cents, amounts, strict=True))


def seeded_fleet(chance):
    """Pods change teams and end before their labels do, exporters fall silent, and one model has no price."""
    series = [offer(f"n{node}", [3] * 24) for node in range(3)]
    for number in range(8):
        pod, end, turn = f"w{number % 3}-{number}", *map(int, chance.integers(4, 24, 2))
        place = {"node": f"n{number % 3}", "model": "NVIDIA L4" if number % 3 == 2 else H100}
        levels = [level if level < 0.85 else None for level in chance.random(24)]
        series.append(under_slurm(pod, "7", levels, **place) if number == 7 else busy(pod, levels, pod, **place))
        series += [phase(pod, "Running", [1] * end), request(pod, [1] * end, node=place["node"])]
        for team, first, count in (("a", 0, turn), ("b", turn, 24 - turn)):
            series.append(of_pod(pod, "pod_labels_info", [1] * count, first=first, labels={"label_team": team}))
    return given(*series, intervals=24)


@pytest.mark.parametrize("seed", range(2))
def test_every_grouping_and_every_split_of_a_period_has_the_same_total(seed):
    chance = np.random.default_rng(seed)
    fleet, names = seeded_fleet(chance), [*GROUPINGS, "team"]
    whole, totals = hours_of(fleet), set()
    for by in [*([name] for name in names), *(list(chance.choice(names, 2, replace=False)) for _ in range(4))]:
        statement = draw_up(whole, None, by, CONFIG, spread=True)
        total = statement.total
        for name in ("held_cost", "charged_cost"):
            assert sum(round(100 * (getattr(row, name) or 0)) for row in statement.rows) == round(100 * total.held_cost)
        assert all((row.unused_cost or 0) <= (row.held_cost or 0) for row in statement.rows)
        totals.add((round(total.held_gpu_hours, 6), round(total.unpriced_gpu_hours, 6), total.held_cost))
    assert totals == {(16, 4, 28.01)}

    edges = [0, *sorted(chance.choice(range(1, 24), 2, replace=False).tolist()), 24]
    parts = [hours_of(fleet.within(Window(at(first), at(last)))) for first, last in pairwise(edges)]
    sums = [draw_up(part, None, ["team"], CONFIG).total for part in parts]
    assert sum(own.held_gpu_hours for own in sums) == pytest.approx(16)
    assert sum(own.held_cost for own in sums) == pytest.approx(28.01, abs=0.0101)


def test_a_clusters_price_comes_first_and_only_a_dated_one_replaces_a_landed_one():
    overrides = [{"cluster": "east", "gpu": 3}, {"since": "2026-03-02", "gpu": 4, "cpu": 0.1}]
    prices = PriceList(gpu=2, gpu_models={"T4": 0.5}, overrides=overrides)
    asked = [("lab", T0 - DAY, H100), ("lab", T0, H100), ("east", T0, H100), ("lab", T0, "Tesla T4")]
    assert [prices.of_gpu_on_day(*own, landed=None) for own in asked] == [2, 4, 3, 0.5]
    assert [prices.of_gpu_on_day(*own, landed=9) for own in asked] == [9, 4, 9, 9]
    assert (prices.at("east", T0 - 1).cpu, prices.at("east", T0).cpu) == (None, 0.1)


@pytest.mark.parametrize(
    ("at_time", "start", "hours"), [("2026-11-15", "2026-11-01T04:00Z", 721), ("2027-01-01", "2026-12-01T05:00Z", 744)]
)
def test_a_month_is_its_zones_with_its_change_of_clocks(at_time, start, hours):
    month = month_of(parse_time(at_time), zone_of("America/New_York"))
    assert (month.start, month.end - month.start) == (parse_time(start), hours * HOUR)
