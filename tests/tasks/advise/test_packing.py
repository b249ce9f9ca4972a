"""MIG geometry, and packing slices onto GPUs."""

import csv
import itertools
from collections import Counter
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from gpulake.base.text import MIB
from gpulake.schemas.gpu.nvidia.mig import card_of, cards
from gpulake.tasks.advise.node_layouts import pack
from tests.support.user import SHARED, needs_shared_data


def is_legal(card, placed):
    taken = [start + offset for start, profile in placed for offset in range(profile.memory_slices)]
    return (
        all(start in profile.starts for start, profile in placed)
        and len(set(taken)) == len(taken)
        and sum(profile.compute_slices for _, profile in placed) <= card.full.compute_slices
    )


@cache
def fits_one(card, profiles):
    everywhere = itertools.product(*(profile.starts for profile in profiles))
    is_possible = sum(profile.memory_slices for profile in profiles) <= card.full.memory_slices
    return is_possible and any(is_legal(card, list(zip(starts, profiles, strict=True))) for starts in everywhere)


def fewest_by_brute_force(card, left, gpus=()):
    if not left:
        return len(gpus)
    ways = [(*gpus[:index], (*gpu, left[0]), *gpus[index + 1 :]) for index, gpu in enumerate((*gpus, ()))]
    return min(fewest_by_brute_force(card, left[1:], way) for way in ways if all(fits_one(card, gpu) for gpu in way))


def demands(most):
    return st.sampled_from(list(cards().values())).flatmap(
        lambda card: st.tuples(st.just(card), st.lists(st.sampled_from(card.profiles), max_size=most))
    )


@given(demands(300))
def test_every_layout_is_legal_and_holds_exactly_what_was_wanted(demand):
    card, slices = demand
    packed = pack(card, Counter(one.name for one in slices))
    assert all(layout and is_legal(card, layout) for layout in packed)
    assert Counter(profile for layout in packed for _, profile in layout) == Counter(slices)


@settings(max_examples=300)
@given(demands(6))
def test_no_arrangement_takes_fewer_gpus(demand):
    card, slices = demand
    assert len(pack(card, Counter(one.name for one in slices))) == fewest_by_brute_force(card, tuple(slices))


def test_placement_rather_than_arithmetic_decides():
    card = card_of("NVIDIA H100 80GB HBM3")
    mixes = [{"4g.40gb": 1, "3g.40gb": 1}, {"3g.40gb": 2, "1g.10gb": 1}, {"1g.10gb": 8}, {"4g.40gb": 2}]
    assert [len(pack(card, mix)) for mix in mixes] == [1, 2, 2, 2]


@needs_shared_data
def test_the_geometry_is_that_of_the_compiled_table():
    with (SHARED / "mig_profiles.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["nvml_names"]]
    for row in rows:
        for model in row["nvml_names"].split("|"):
            profile = card_of(model).profile(row["profile"])
            assert (profile.name, profile.usable_bytes or 0) == (row["profile"], int(row["usable_mib"] or 0) * MIB)
            assert len(pack(card_of(model), {profile.name: int(row["max_instances"])})) == 1
            assert len(pack(card_of(model), {profile.name: int(row["max_instances"]) + 1})) == 2
    assert len(rows) == sum(len(cards()[name].profiles) for name in {row["gpu"] for row in rows})
