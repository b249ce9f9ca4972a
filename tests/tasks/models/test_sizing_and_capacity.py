import pyarrow as pa

from tests.support.models import FIVE, H100, T0, at, busy, given, of_gpu, of_pod, offer, phase, read, request

MAIN = {"namespace": "ml", "container": "main"}
CONTAINERS = pa.Table.from_pylist([{"number": 0, "pod": pod, **MAIN} for pod in ("web-0", "web-1")])
HELD = pa.Table.from_pylist(
    [{"number": 0, "pod": "web-0", "named": "ml/web-0/main", "device": "a/", "first": T0, "last": at(3), **MAIN}]
)


def of_main(pod, signal, values, **options):
    return of_pod(pod, signal, values, container="main", **options)


def memory(uuid, values, pod=None):
    return of_gpu(uuid, "gpu_memory_used_bytes", values, pod)


def test_a_quarter_of_an_hour_has_its_busiest_pod_and_throttling_from_periods():
    fleet = given(
        of_main("web-0", "cpu_used_cores", [(0, 1, 4), 2, 1, 3]),
        of_main("web-1", "cpu_used_cores", [0]),
        of_main("web-0", "cpu_period_count_per_second", [10]),
        of_main("web-0", "cpu_throttled_period_count_per_second", [5]),
    )
    signals = ["cpu_used_cores", "cpu_period_count_per_second", "cpu_throttled_period_count_per_second"]
    asked = {"containers": CONTAINERS, "signals": signals, "lacks_throttled_seconds": True}
    assert read(fleet, "compute_history", '"end", cpu_busiest, cpu_max, cpu_mean, throttle_busiest', **asked) == [
        (at(3), 2, 4, 1, 1),
        (at(6), 3, 3, 3, None),
    ]


def test_a_gpus_history_is_its_holders_alone():
    fleet = given(memory("a", [(1, 2, 9)], "web-0"), busy("a", [0.3], "web-0"), memory("a", [None, 70], "other-0"))
    assert read(fleet, "gpu_history", '"end", memory_max, busy', current_holdings=HELD) == [(at(3), 9, 0.3)]


def test_devices_are_held_at_once_only_if_they_overlap():
    fleet = given(
        memory("a", [5], "two-0"), memory("b", [6], "two-0"), memory("c", [7], "one-0"), memory("d", [None, 8], "one-0")
    )
    assert read(fleet, "daily_holdings", "count(*)") == [(4,)]
    assert read(fleet, "holdings", "pod, peak_bytes, devices_at_once") == [
        ("one-0", 7, 1),
        ("one-0", 8, 1),
        ("two-0", 5, 2),
        ("two-0", 6, 2),
    ]


def test_a_containers_facts_restarts_and_labels():
    fleet = given(
        request("web-0", [2, (2, 3, 4), 4], "cpu"),
        of_main("web-0", "container_restart_count_per_second", [0, 0.01]),
        of_pod("web-0", "kv_cache_config_info", [1], labels={"block_size": "16"}),
        of_pod("web-0", "kv_cache_config_info", [None, 1], labels={"block_size": "32"}),
    )
    assert read(fleet, "container_facts", "value, first") == [(2, at(0)), (4, at(2))]
    assert read(fleet, "restarts", "is_oom_count, pod, start") == [(False, "web-0", at(1))]
    assert read(fleet, "server_labels", "labels") == [('{"block_size":"32","pod":"web-0"}',)]


def test_a_pod_is_present_for_its_share_of_a_phase_beside_its_exporter():
    fleet = given(phase("web-0", "Running", [1, (0, 0.5, 1), 0]))
    assert read(fleet, "presence", "pod, last, seconds['1d']", exporter="kube-state") == [
        ("web-0", at(1), 450),
        (None, at(2), 900),
    ]


def test_an_unmeasured_replica_is_taken_to_be_as_busy_as_the_others():
    fleet = given(busy("a", [0.4], "web-0"), memory("b", [1], "web-1"))
    demand = read(fleet, "replica_demand", "term, peak_devices, measured_share", containers=CONTAINERS)
    assert demand == [(term, 0.8, 0.5) for term in ("15d", "1d", "7d")]


def test_time_without_a_label_has_what_the_gpu_did_meanwhile():
    fleet = given(phase("web-0", "Running", [1] * 3), memory("a", [5], "web-0"), memory("a", [None, 40, 60]))
    asked = {"gpu_users": HELD.select(["namespace", "pod", "container"]), "held_devices": HELD, "has_phases": True}
    assert read(fleet, "unnamed_time", "running_seconds, seconds, first, memory", **asked) == [(900, 600, at(1), 60)]


def test_requests_leave_out_finished_pods_and_use_is_summed():
    fleet = given(
        offer("n1", [8, 8]),
        *(request(pod, [2, 2]) for pod in ("web-0", "done-0")),
        phase("web-0", "Running", [1, 1]),
        phase("done-0", "Succeeded", [(0, 0.5, 1), 1]),
        *(of_main(pod, "cpu_used_cores", [1.5]) for pod in ("web-0", "done-0")),
        busy("a", [0.5], "web-0"),
        busy("b", [0.25], shared_with='["ml/x/main","ml/y/main"]'),
    )
    node_models = pa.table({"node": ["n1"], "model": [H100]})
    requested = read(fleet, "requested", "start, model, value", step_ms=FIVE, node_models=node_models)
    assert requested == [(at(0), H100, 3), (at(1), H100, 2)]
    assert read(fleet, "pods_at_edge", "pod, is_active", at=at(1)) == [("done-0", False), ("web-0", True)]
    assert read(fleet, "compute_used", "resource, value") == [("cpu", 3)]
    assert read(fleet, "devices_used", "node, value") == [("n1", 0.75)]
    assert read(fleet, "levels", "start, node, mean_value", signal="node_allocatable") == [
        (at(0), "n1", 8),
        (at(1), "n1", 8),
    ]


def test_a_days_sums_have_each_series_once():
    asks = [request("web-0", [2, 2], "cpu"), request("web-0", [1, 3], "nvidia_com_gpu")]
    rising = of_main("web-0", "container_restart_count_per_second", [0, 0.01])
    owner = of_pod("web-0", "pod_labels_info", [1, 1])
    fleet = given(*asks, rising, owner, phase("web-0", "Running", [1, (0, 0.5, 1), 0]))
    assert read(fleet, "stated_facts", "value, first, last") == [
        (1, at(0), at(0)),
        (2, at(0), at(1)),
        (3, at(1), at(1)),
    ]
    assert read(fleet, "request_series", "amount") == [(3,)]
    assert read(fleet, "rises", "start, rise") == [(at(1), 3)]
    assert read(fleet, "metadata_series", "pod, epoch_ms(ts)") == [("web-0", at(1))]
    assert read(fleet, "running_times", "list_sort(seconds)") == [([150, 300],)]
    assert read(fleet, "sightings", "pod, seconds") == [("web-0", 450), (None, 300), (None, 300), (None, 300)]


def test_only_a_reading_of_zero_makes_a_busy_gpu_suspect():
    assert read(given(busy("a", [0.5, 0]), busy("b", [0.5, 0.5])), "suspect_boards", "*") == [("a", at(1))]
