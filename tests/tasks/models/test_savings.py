"""Changes and their savings, from given rows."""

import pytest

from gpulake.base.text import GIB
from gpulake.schemas.config.settings import Advise
from gpulake.tasks.advise.savings import follow_up_cluster
from gpulake.tasks.models import table_of
from gpulake.tasks.report.savings import with_undo
from tests.support.models import T0, at, given, of_pod, phase, read, request

PRICED = Advise(prices={"cpu": 1})
POD = "web-7c9d8f6b5-x2k4"
CONTAINERS = table_of(
    [("ml", f"{POD}b", "main", 0, "b")],
    **dict.fromkeys(["namespace", "pod", "container"], "string"),
    number="int32",
    replica="string",
)


def hourly(values):
    return [value for value in values for _ in range(12)]


def pod(ending, cores, **signals):
    """It has a value for each hour, and None while it is not there."""
    name = POD + ending
    series = [
        request(name, hourly(cores), "cpu"),
        phase(name, "Running", hourly([value and 1 for value in cores])),
        of_pod(name, "pod_owner_info", [1], labels={"owner_kind": "Deployment", "owner_name": "web"}),
        *(of_pod(name, signal, hourly(values), container="main") for signal, values in signals.items()),
    ]
    return [row for own in series for row in own]


def advice(hour, **sizes):
    place = {"namespace": "ml", "workload": "web", "container": "main", "resource": "cpu", "status": "ok"}
    return {"advice_id": f"a{hour}", "as_of": at(12 * hour), **place, **sizes}


def fleet_of(*series, hours=6, recommendations=()):
    others = phase("other", "Running", hourly([1] * hours)) + request("other", hourly([1] * hours), "cpu")
    return given(*series, others, intervals=12 * hours, recommendations=recommendations)


def changes(fleet, settings=PRICED):
    return [with_undo(row) for row in follow_up_cluster(fleet, settings, T0)]


def savings(fleet):
    return [(own.resource, own.changed_at, own.saved_cost, own.followed_advice) for own in changes(fleet)]


def test_the_models_give_spans_of_sizes_signs_of_strain_and_advice():
    own = pod("b", [8, 2], cpu_used_cores=[1, 3], cpu_throttled_cores=[0, 1])
    fleet = fleet_of(own, hours=2, recommendations=[advice(1, request_value=2), advice(3, request_value=1)])
    spans = read(fleet, "size_history", 'number, start, "end", replicas, cpu_request', containers=CONTAINERS)
    assert spans == [(0, at(0), at(12), 1, 8), (0, at(12), at(24), 1, 2), (None, at(0), at(24), None, None)]
    assert read(fleet, "strain", "throttled_share", containers=CONTAINERS) == [(0,)] * 4 + [(0.25,)] * 4
    workloads = table_of([("ml", "web")], namespace="string", workload="string")
    assert read(fleet, "landed_advice", "advice_id", workloads=workloads, since=T0) == [("a1",)]


def test_cuts_add_up_to_what_is_held_less_and_only_earlier_advice_counts_as_followed():
    advised = [advice(1, request_value=4.2), advice(5, request_value=2)]
    fleet = fleet_of(pod("b", [8, 8, 4, 4, 2, 2]), pod("c", [8, 8, 4, None, None, None]), recommendations=advised)
    assert savings(fleet) == [
        ("cpu", at(24), 2 * 4 * 4, True),
        ("replicas", at(36), 4 * 3, False),
        ("cpu", at(48), 4, False),
    ]


def test_a_cut_that_is_undone_saves_until_then_and_has_no_patch():
    cut, undo = changes(
        fleet_of(pod("b", [8, 2, 2, 9, 9, 9], cpu_used_cores=[3] * 6, cpu_throttled_cores=[0, 1, 1, 0, 0, 0]))
    )
    assert (cut.saved_cost, cut.harm, cut.is_in_place, cut.undo) == (12, "Its CPU was throttled for 2h.", False, None)
    assert (undo.saved_cost, undo.harm) == (-3, None)


def test_what_was_as_bad_before_a_cut_is_not_its_harm():
    (cut,) = changes(fleet_of(pod("b", [8, 8, 8, 2, 2, 2], cpu_used_cores=[3] * 6, cpu_throttled_cores=[1] * 6)))
    assert cut.harm is None


@pytest.mark.parametrize(("max_slowdown", "is_harm"), [(None, True), (3, False)])
def test_a_longer_latency_is_harm_unless_it_was_accepted(max_slowdown, is_harm):
    latency = {
        "request_latency_seconds_sum_per_second": [1] * 3 + [2] * 3,
        "request_latency_seconds_count_per_second": [2] * 6,
    }
    (cut,) = changes(fleet_of(pod("b", [1] * 6, **latency), pod("c", [1] * 3)), Advise(max_slowdown=max_slowdown))
    assert (cut.resource, cut.saved_core_hours, cut.saved_cost, bool(cut.harm)) == ("replicas", 3, None, is_harm)
    assert (cut.undo or "").endswith("spec:\n  replicas: 2\n") == is_harm


def test_an_autoscalers_moves_are_no_changes_and_a_cut_counts_for_the_pods_that_ran():
    fleet = fleet_of(pod("b", [8, 8, 2, 2, 2, 2]), pod("c", [None, 8, None, 2, None, 2]))
    assert savings(fleet) == [("cpu", at(24), 6 * 6, False)]


def test_a_rollout_alone_and_a_workloads_end_are_no_changes_but_a_stop_on_advice_is():
    surge = request(f"{POD}c", [4] * 25, "cpu") + phase(f"{POD}c", "Running", [1] * 25)
    surge += of_pod(f"{POD}c", "pod_owner_info", [1], labels={"owner_kind": "Deployment", "owner_name": "web"})
    series = (surge, pod("b", [None, None, 4, 4]))
    assert savings(fleet_of(*series)) == []
    idle = [advice(3, resource="gpu", mig_profile="idle")]
    assert savings(fleet_of(*series, recommendations=idle)) == [("replicas", at(48), 8, True)]


def test_a_new_limit_is_a_cut_whose_patch_takes_it_away():
    limit = of_pod(f"{POD}b", "resource_limit", [GIB] * 36, first=36, labels={"resource": "memory"}, container="main")
    kills = of_pod(f"{POD}b", "memory_oom_count_per_second", [2 / 300], first=40, container="main")
    (cut,) = changes(fleet_of(pod("b", [1] * 6), limit, kills))
    assert cut.harm.startswith("It was OOM-killed 2 times") and cut.undo.endswith("limits:\n            memory: null\n")
