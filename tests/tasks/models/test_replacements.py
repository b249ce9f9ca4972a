"""A node's GPUs get other UUIDs when a card is swapped or partitioned anew, or when the node is made again."""

import random

import pytest

from gpulake.tasks.advise.health import examine
from tests.support.models import at, busy, given, of_gpu, offer, read, request


def there(uuid, first, last):
    idle = [0] * (last - first + 1)
    return busy(uuid, idle, first=first) + of_gpu(uuid, "gpu_memory_used_bytes", idle, first=first)


def held_hours(fleet):
    return read(fleet, "gpu_time", "sum(held) / 3600")[0][0]


def silences(fleet):
    return [
        (own.gpu_uuid, own.severity, own.is_open, own.last_seen, round(own.lost_gpu_hours * 12))
        for own in examine(fleet).findings
    ]


def test_a_swapped_card_counts_once_and_is_lost_until_the_swap():
    fleet = given(there("stays", 0, 11), there("old", 0, 2), there("new", 8, 11), offer("n1", [2] * 12))
    assert read(fleet, "replacements", "gpu_uuid, successor, replaced_at") == [("old", "new", at(8))]
    assert read(fleet, "gaps", "gpu_uuid, start") == [("old", at(step)) for step in range(3, 8)]
    assert held_hours(fleet) == 2
    assert silences(fleet) == [("old", "critical", False, at(8), 5)]


def test_of_two_dead_cards_and_one_new_one_a_place_stays_empty():
    fleet = given(there("stays", 0, 11), there("a", 0, 1), there("b", 0, 3), there("new", 6, 11), offer("n1", [3] * 12))
    assert held_hours(fleet) == 3
    assert silences(fleet) == [("b", "critical", True, at(12), 8), ("a", "critical", False, at(6), 4)]


@pytest.mark.parametrize(("back", "findings"), [(5, []), (10, ["warning"] * 2)])
def test_a_node_that_is_made_again_has_no_more_gpus_and_none_is_lost(back, findings):
    boards = [there("a", 0, 3), there("b", 0, 3), there("c", back, 11), there("d", back, 11)]
    fleet = given(*boards, offer("n1", [2] * 12), harvests=[{"profile": "any", "slot_end": at(12)}])
    assert held_hours(fleet) == 2
    assert [severity for _, severity, *_ in silences(fleet)] == findings


def test_a_card_that_joins_the_others_late_was_there_all_along():
    for first in (6, 11):
        fleet = given(there("a", 0, 11), there("late", first, 11), offer("n1", [2] * 12))
        assert (read(fleet, "replacements", "gpu_uuid"), held_hours(fleet)) == ([], 2)


def test_a_replicas_part_of_a_gpu_is_the_same_after_a_swap():
    fleet = given(there("old", 0, 5), there("new", 6, 11), offer("n1", [4] * 12), request("web-0", [1] * 12))
    assert read(fleet, "requested_gpus", "gpus") == [(0.25,)]


@pytest.mark.parametrize("seed", range(4))
def test_a_node_holds_an_hour_for_each_place_however_its_cards_come_and_go(seed):
    chance, boards = random.Random(seed), []
    for place in range(4):
        ends = [0, *sorted(chance.sample(range(1, 11), 2 * chance.randrange(3))), 11]
        boards += [there(f"{place}-{ends[step]}", *ends[step : step + 2]) for step in range(0, len(ends), 2)]
    assert held_hours(given(*boards, offer("n1", [4] * 12))) == 4
