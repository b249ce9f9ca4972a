import pytest

from tests.support.models import at, busy, given, of_gpu, offer, read, rows


@pytest.mark.parametrize(
    ("signal", "value", "limits"),
    [
        ("gpu_temperature_celsius", 87, []),
        ("gpu_temperature_celsius", 88, ["hot_chip"]),
        ("gpu_ecc_uncorrected_count_per_second", 0.01, ["uncorrectable_ecc"]),
        ("gpu_pcie_replay_count_per_second", 0.02, []),
        ("gpu_pcie_replay_count_per_second", 0.2, ["pcie_replays"]),
        ("gpu_nvlink_flit_error_count_per_second", 100, ["few_crc_errors", "many_crc_errors"]),
        ("gpu_throttle_reasons", 0x4, []),
        ("gpu_throttle_reasons", 0x48, ["slowed_by_heat"]),
        ("gpu_throttle_reasons", 0x88, ["power_brake", "slowed_by_hardware"]),
        ("gpu_throttle_reasons", (0, 0.8, 0x8), []),
        ("gpu_hardware_slowdown_ratio", (0, 0.2, 1), []),
        ("gpu_hardware_slowdown_ratio", (0, 0.5, 1), ["slowed_by_hardware"]),
        ("gpu_hotspot_temperature_celsius", 95, []),
    ],
)
def test_a_limit_is_passed_at_its_value(signal, value, limits):
    assert read(given(of_gpu("a", signal, [value])), "passed_limits", "name") == [(name,) for name in limits]


def test_a_clock_lags_only_beside_siblings_under_like_load():
    def clocked(uuid, megahertz, load, node="n1"):
        return busy(uuid, [load] * 3, node=node) + of_gpu(uuid, "gpu_sm_clock_hertz", [megahertz * 1e6] * 3, node=node)

    fleet = given(
        clocked("slow", 1200, 1), clocked("b", 1980, 1), clocked("idle", 345, 0), clocked("alone", 900, 1, "n2")
    )
    assert read(fleet, "lagging_clocks", "gpu_uuid, hertz, siblings_hertz") == [("slow", 1.2e9, 1.98e9)]


def test_a_boards_holders_have_their_times():
    fleet = given(busy("a", [1, 1], "first-0"), busy("a", [1], "second-0", first=2), busy("b", [1], "other-0"))
    assert read(fleet, "holders_of_boards", "name, first, last", gpu_uuids=["a"]) == [
        ("ml/first-0", at(0), at(1)),
        ("ml/second-0", at(2), at(2)),
    ]


def test_a_node_is_listed_only_as_far_as_gpus_were_collected():
    power = of_gpu("a", "gpu_power_watts", [1], profile="dcgm")
    fleet = given(power, offer("n1", [8] * 24), harvests=[{"profile": "dcgm", "slot_end": at(12)}])
    assert read(fleet, "listed_nodes", "*") == [("n1", at(11))]


@pytest.mark.parametrize("most_at_once", [0, 500], ids=["in pieces", "at once"])
@pytest.mark.parametrize(("lags", "model"), [("job_lags", "stragglers"), ("node_lags", "lagging_clocks")])
@pytest.mark.parametrize(
    ("slow", "expected"),
    [
        ([0, *range(200, 224)], [(200, 223)]),
        ([*range(6), *range(200, 224), 299], [(0, 223)]),
        (range(0, 300, 10), []),
        ([0, 100, 200], []),
    ],
)
def test_lag_is_judged_a_spell_at_a_time_so_that_an_old_blip_hides_none(
    monkeypatch, most_at_once, lags, model, slow, expected
):
    def clocked(uuid, slow):
        hertz, job = [1e9 if interval in slow else 2e9 for interval in range(300)], {"hpc_job": "1"}
        return busy(uuid, [1] * 300, labels=job) + of_gpu(uuid, "gpu_sm_clock_hertz", hertz, labels=job)

    monkeypatch.setattr("gpulake.tasks.models._MOST_GPUS_AT_ONCE", most_at_once)
    fleet = given(clocked("slow", slow), clocked("sound", ()), intervals=300)
    assert {start for (start,) in read(fleet, lags, "start")} == {None, *map(at, slow)}
    assert read(fleet, model, "first, last") == [(at(first), at(last)) for first, last in expected]


def test_gpus_are_read_from_every_profile_that_has_one_and_from_no_other():
    fleet = given(
        busy("a", [1], profile="dcgm"), busy("b", [1], profile="own"), rows("pod_info", [1], profile="kube-state")
    )
    assert sorted(read(fleet, "gpu_profiles", "profile")) == [("dcgm",), ("own",)]
    assert sorted(read(fleet, "gpu_usage", "gpu_uuid")) == [("a",), ("b",)]
