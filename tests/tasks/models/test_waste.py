from tests.support.models import H100, at, busy, given, offer, phase, read, request, rows

HOURS = "pod, held_gpu_hours, busy_gpu_hours, unused_gpu_hours, unmeasured_gpu_hours"


def test_hours_are_busy_or_unused_and_a_free_gpus_are_nobodys():
    fleet = given(busy("a", [0.25] * 12, "web-0"), busy("b", [0] * 12))
    assert read(fleet, "held_hours", HOURS) == [("web-0", 1, 0.25, 0.75, 0), (None, 1, 0, 1, 0)]
    assert read(fleet, "owned_time", "count(*), count(workload)") == [(24, 12)]
    assert read(fleet, "hourly_time", "gpu_uuid, busy, unused, unallocated") == [("a", 0.25, 0.75, 0), ("b", 0, 0, 1)]
    assert read(fleet, "hourly_use", "*", whose="all", names=["all"]) == [("all", at(0), at(12), 0.25, 0.75, 1, 0)]


def test_an_outage_is_unmeasured_time_of_the_pod_that_ran_through_it():
    fleet = given(busy("a", [1, None, None, 1], "web-0"), intervals=4)
    assert read(fleet, "gaps", "gpu_uuid, start, held") == [("a", at(1), 300), ("a", at(2), 300)]
    assert read(fleet, "claims", "holder, start, held, is_firm") == [("web-0", at(step), 300, False) for step in (1, 2)]
    assert read(fleet, "held_hours", f"{HOURS}, gpu_uuid") == [
        ("web-0", 0.1667, 0, 0, 0.1667, None),
        ("web-0", 0.1667, 0.1667, 0, 0, "a"),
    ]


def test_a_node_that_left_the_cluster_has_no_gap_and_a_silent_one_is_all_gap():
    fleet = given(busy("a", [0, None, 0]), offer("n1", [1, None, 1]), offer("silent", [2, 2, 2]), intervals=3)
    assert read(fleet, "gaps", "node, held") == [("silent", 600)] * 3


def test_a_running_pod_that_no_gpu_names_takes_the_busy_nameless_one():
    fleet = given(
        busy("a", [1]),
        busy("b", [0]),
        offer("n1", [2]),
        request("web-0", [1]),
        phase("web-0", "Running", [1]),
        intervals=1,
    )
    assert read(fleet, "gpu_time", "holder, held, measured, busy") == [("web-0", 300, 0, 0), *[(None, 150, 150, 0)] * 2]


def test_a_request_for_a_replica_of_a_gpu_is_a_part_of_one():
    fleet = given(busy("a", [0]), offer("n1", [4]), request("web-0", [2]))
    assert read(fleet, "gpu_requests_on_nodes", "pod, model, gpus_an_offer") == [("web-0", H100, 0.25)]
    assert read(fleet, "requested_gpus", "gpus") == [(0.5,)]


def test_a_workloads_peak_is_that_of_its_replicas_sum():
    fleet = given(busy("a", [0.6, 0.1], "web-0"), busy("b", [0.1, 0.6], "web-1"))
    assert read(fleet, "held_hours", "workload, workload_peak_gpus") == [("web", 0.7)] * 2


def team(name, first, count, pod="web-0"):
    signal, place = ("pod_labels_info", {"pod": pod}) if pod else ("namespace_labels_info", {})
    return rows(
        signal, [1] * count, first=first, labels={"label_team": name, "instance": first}, namespace="ml", **place
    )


def test_each_hour_goes_to_the_team_that_a_pod_or_its_namespace_had_then():
    fleet = given(
        busy("a", [1] * 12, "web-0"),
        *(team(*span) for span in (("x", 0, 3), ("y", 3, 3), ("x", 6, 3), ("x", 9, 3))),
        busy("b", [1] * 12, "db-0"),
        *(team(*span, pod=None) for span in (("old", 0, 9), ("new", 9, 3))),
    )
    assert len(read(fleet, "label_spans", "since")) == 5
    assert read(fleet, "held_hours", "pod, labels ->> 'label_team', held_gpu_hours") == [
        ("db-0", "new", 0.25),
        ("db-0", "old", 0.75),
        ("web-0", "x", 0.75),
        ("web-0", "y", 0.25),
    ]


def test_a_label_that_outlives_its_pod_bills_it_nothing():
    fleet = given(
        *(busy(pod, [0] * 12, pod) for pod in ("deleted", "done", "unheard-of", "alive")),
        phase("deleted", "Running", [1] * 2),
        phase("deleted", "Running", [1], first=2, seconds=120),
        phase("done", "Running", [1] * 6 + [0] * 6),
        phase("done", "Succeeded", [0] * 6 + [1] * 6),
        phase("alive", "Running", [1] * 12),
    )
    ends = [("deleted", at(2) + 120_000), ("done", at(6)), ("unheard-of", None)]
    assert read(fleet, "stale_labels", "pod, ended_at") == ends
    held = [("alive", 1), ("deleted", 0.2), ("done", 0.5), (None, 0.5), (None, 0.8), (None, 1)]
    assert read(fleet, "held_hours", "pod, held_gpu_hours") == held


def test_a_pod_keeps_its_hours_while_kube_state_metrics_is_silent():
    fleet = given(
        busy("a", [0] * 12, "web-0"), phase("web-0", "Running", [1] * 3), phase("db", "Running", [1], first=9)
    )
    assert read(fleet, "held_hours", "pod, held_gpu_hours") == [("web-0", 0.75), (None, 0.25)]
