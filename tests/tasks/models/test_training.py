"""Jobs as holders, stalls, efficiency, stragglers and signals that contradict each other."""

import pytest

from tests.support.models import at, busy, given, of_gpu, of_pod, read, spinning, under_slurm


def hours(fleet, columns):
    return read(fleet, "held_hours", columns)


def test_a_slurm_job_is_a_holder_whatever_its_id_looks_like():
    fleet = given(under_slurm("a", "7", [1]), under_slurm("b", 'x/"y"', [1]), busy("c", [1], labels={"jobid": "0"}))
    assert read(fleet, "slurm", "holder, job, workload_kind") == [
        ("7", "7", "SlurmJob"),
        ('x/"y"', 'x/"y"', "SlurmJob"),
    ]
    assert hours(fleet, "gpu_uuid, job, pod, is_unallocated") == [
        ("a", "7", None, False),
        ("b", 'x/"y"', None, False),
        ("c", None, None, True),
    ]


def test_jobs_that_share_a_gpu_split_it_and_those_that_take_turns_do_not_overlap():
    fleet = given(
        under_slurm("a", "1", [0.5] * 12, shared_with='["slurm:1","slurm:2"]'),
        under_slurm("b", "3", [1], seconds=120),
        under_slurm("b", "4", [0.5], seconds=180),
    )
    assert hours(fleet, "job, held_gpu_hours * 3600, busy_gpu_hours * 3600") == [
        ("1", 1800, 900),
        ("2", 1800, 900),
        ("3", 120, 120),
        ("4", 180, 90),
    ]


def test_where_slurm_runs_in_pods_the_job_holds_the_gpu():
    assert hours(given(busy("a", [1], "worker-0", labels={"hpc_job": "9"})), "job, pod") == [("9", None)]


def test_a_job_that_is_a_series_value_has_the_intervals_that_it_had_most_of():
    fleet = given(busy("a", [1] * 4), of_gpu("a", "gpu_job_id", [70, (70, 70.2, 71), (0, 20, 71), 0]))
    assert read(fleet, "job_numbers", "start, named") == [(at(0), "slurm:70"), (at(1), "slurm:70")]
    assert hours(fleet, "job, held_gpu_hours * 12") == [("70", 2), (None, 2)]


def test_an_outage_within_a_slurm_job_is_its_unmeasured_time():
    fleet = given(under_slurm("a", "1", [1] * 3 + [None] * 6 + [1] * 3))
    assert hours(fleet, "job, held_gpu_hours, unmeasured_gpu_hours") == [("1", 0.5, 0), ("1", 0.5, 0.5)]


@pytest.mark.parametrize(
    ("labels", "job"),
    [
        ({"label_training_kubeflow_org_job_name": "llm"}, "llm"),
        ({"label_jobset_sigs_k8s_io_jobset_name": "llm"}, "llm"),
        ({"label_volcano_sh_job_name": "llm"}, "llm"),
        ({"label_ray_io_cluster": "llm"}, "llm"),
        ({"label_kueue_x_k8s_io_pod_group_name": "llm"}, "llm"),
        (
            {"label_leaderworkerset_sigs_k8s_io_name": "llm", "label_leaderworkerset_sigs_k8s_io_group_index": "1"},
            "llm-1",
        ),
        ({"label_team": "llm"}, None),
    ],
)
def test_a_label_ties_pods_into_a_job_whichever_exporter_has_it(labels, job):
    on_the_gpu = {name.removeprefix("label_"): text for name, text in labels.items()}
    fleet = given(
        busy("a", [1], "left"),
        of_pod("left", "pod_labels_info", [1], labels=labels),
        busy("b", [1], "right", labels=on_the_gpu),
    )
    workload = labels.get("label_leaderworkerset_sigs_k8s_io_name", job)
    assert hours(fleet, "job, workload") == [(job, workload or "left"), (job, workload or "right")]


def test_an_owner_ties_pods_into_a_job_and_each_run_of_a_cronjob_is_one():
    def owned(pod, kind, name):
        return busy(pod, [1], pod) + of_pod(pod, "pod_owner_info", [1], labels={"owner_kind": kind, "owner_name": name})

    nightly = {"job_name": "etl-2900", "owner_kind": "CronJob", "owner_name": "etl"}
    fleet = given(
        owned("a", "PyTorchJob", "llm"),
        owned("b", "Job", "etl-2900"),
        of_pod(None, "job_owner_info", [1], labels=nightly),
        owned("c", "StatefulSet", "web"),
    )
    assert hours(fleet, "pod, job, workload") == [("a", "llm", "llm"), ("b", "etl-2900", "etl"), ("c", None, "web")]


@pytest.mark.parametrize(
    ("options", "is_stalled"),
    [
        ({}, True),
        ({"dram": None}, True),
        ({"model": "NVIDIA L4", "watts": 30}, True),
        ({"model": "NVIDIA L4", "watts": 60}, False),
        ({"model": "Unheard Of"}, False),
        ({"dram": 0.7, "watts": 240}, False),  # decoding
        ({"watts": 450}, False),  # FP64 code
        ({"dram": 0.03, "watts": 150}, False),  # a tiny model
        ({"dram": None, "watts": (130, 150, 175)}, False),
        ({"dram": None, "load": 0.96}, False),
        ({"intervals": 4}, False),  # a checkpoint
        ({"intervals": 5}, True),
        ({"load": (0.2, 0.9, 1)}, False),
    ],
)
def test_a_stall_is_a_long_spin_at_a_flat_and_low_power(options, is_stalled):
    assert bool(read(given(spinning("a", **options)), "stalls", "start")) == is_stalled


def test_a_card_without_a_rating_goes_by_its_power_limit():
    limit = of_gpu("a", "gpu_power_limit_watts", [700], model="Unheard Of")
    fleet = given(spinning("a", model="Unheard Of"), limit, busy("b", [1]))
    assert read(fleet, "rated_boards", "*") == [("a", 700, None), ("b", 700, 1.83e9)]
    assert len(read(fleet, "stalls", "start")) == 12


def test_stalled_hours_are_unused_and_no_work():
    fleet = given(under_slurm("a", "1", [1] * 3), spinning("a", first=3, intervals=9))
    columns = "busy_gpu_hours, unused_gpu_hours, stalled_gpu_hours, last_busy, stalled_since, stalled_until"
    assert hours(fleet, columns) == [(0.25, 0.75, 0.75, at(3), at(3), at(12))]


def test_a_stall_is_known_in_a_period_that_has_only_its_end():
    assert hours(given(spinning("a", first=-10)), "stalled_gpu_hours * 12, stalled_since") == [(2, at(-10))]


def test_flops_are_tensor_activity_times_clock_over_the_cards_peak():
    def card(uuid, tensor, hertz, **options):
        return (
            busy(uuid, [1] * 12, **options)
            + of_gpu(uuid, "gpu_tensor_active_ratio", [tensor] * 12, **options)
            + of_gpu(uuid, "gpu_sm_clock_hertz", [hertz] * 12, **options)
        )

    fleet = given(
        card("half", 0.5, 915e6),
        card("full", 1, 1980e6),
        card("odd", 0.5, 1e9, model="Unheard Of"),
        card("no clock", 0.5, None),
    )
    assert hours(fleet, "gpu_uuid, flops_gpu_hours, flops_measured_gpu_hours") == [
        ("full", 1, 1),
        ("half", 0.25, 1),
        ("no clock", None, None),
        ("odd", None, None),
    ]


def test_counters_that_are_stuck_give_way_to_the_work_and_power_alone_makes_it_unknown():
    def card(uuid, load, watts):
        levels = {"gpu_busy_ratio": load, "gpu_power_watts": watts, "gpu_sm_clock_hertz": 1.9e9}
        levels |= {"gpu_engine_active_ratio": 0, "gpu_tensor_active_ratio": 0}
        return [row for signal, level in levels.items() for row in of_gpu(uuid, signal, [level] * 12)]

    fleet = given(card("stuck", 0.99, 620), card("blind", 0, 620), card("idle", 0, 120))
    assert read(fleet, "odd_boards", "DISTINCT gpu_uuid, is_unknown") == [("blind", True), ("stuck", False)]
    assert hours(fleet, "gpu_uuid, busy_gpu_hours, unmeasured_gpu_hours, flops_gpu_hours") == [
        ("blind", 0, 1, None),
        ("idle", 0, 0, 0),
        ("stuck", 0.99, 0, None),
    ]
    assert read(fleet, "stuck_counters", "gpu_uuid, busy, watts") == [("blind", 0, 620), ("stuck", 0.99, 620)]


def ranks(*levels, **more):
    """One GPU a node, each with its load, MHz and watts. `more` has further signals of the first and of the rest."""
    series = []
    for rank, (load, megahertz, watts) in enumerate(levels):
        signals = {"gpu_busy_ratio": load, "gpu_sm_clock_hertz": megahertz * 1e6, "gpu_power_watts": watts}
        for signal, level in (signals | {name: pair[rank > 0] for name, pair in more.items()}).items():
            series.append(of_gpu(f"g{rank}", signal, [level] * 12, node=f"n{rank}", labels={"hpc_job": "1"}))
    return given(*series)


FAST = (1, 2000, 600)


@pytest.mark.parametrize(
    ("fleet", "expected"),
    [
        (lambda: ranks((1, 1000, 400), FAST, FAST, FAST), [("g0", "clock", 1.5)]),
        (lambda: ranks((1, 1000, 300), (1, 1000, 300), FAST, FAST), [("g0", "clock", 0.5), ("g1", "clock", 0.5)]),
        (lambda: ranks((1, 1000, 300), FAST, gpu_power_limit_watts=(300, 700)), [("g0", "power_limit", 0.5)]),
        (lambda: ranks((1, 1500, 400), FAST, gpu_temperature_celsius=(89, 60)), [("g0", "heat", 0.25)]),
        (lambda: ranks(FAST, *[(0.6, 2000, 400)] * 3), [("g0", "load", 1.2)]),
        (lambda: ranks((1, 345, 190), *[(1, 1980, 140)] * 3), [("g0", "clock", 2.4773)]),
        (lambda: ranks((1, 1500, 699), (1, 1560, 700), (1, 1450, 700), (1, 1610, 698)), []),
        (lambda: ranks((1, 1500, 699), (1, 1500, 699), FAST, FAST), []),
        (lambda: ranks(FAST, *[(0, 345, 70)] * 3), []),
        (lambda: ranks(FAST, (0.2, 2000, 200), (0.5, 2000, 300), (0.7, 2000, 400)), []),
    ],
)
def test_a_straggler_is_behind_its_jobs_other_gpus(fleet, expected):
    assert read(fleet(), "stragglers", "gpu_uuid, cause, waiting_gpu_hours") == expected
