"""The sizing rules, on histories made by hand."""

from dataclasses import replace

import numpy as np
import pytest

from gpulake.base.text import GIB, MIB
from gpulake.base.times import DAY, Window
from gpulake.schemas.config.prices import PriceList
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.records.recommendation import Subject
from gpulake.tasks.advise.sizing.demand import on_present_replicas
from gpulake.tasks.advise.sizing.history import COMPUTE_COLUMNS, GPU_COLUMNS, GpuUse, Observation, Rows, Workload
from gpulake.tasks.advise.sizing.policies import POLICIES
from gpulake.tasks.advise.sizing.policy import Question
from gpulake.tasks.advise.sizing.recommend import recommend
from gpulake.tasks.advise.sizing.vllm import describe_cache
from gpulake.tasks.models.values import QUARTER
from gpulake.tasks.report.sizing import amount_freed, can_shrink
from tests.support.series import T0
from tests.support.traces import TRACES, read_trace
from tests.support.user import needs_shared_data

H100, A100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB"
OURS = ["balanced", "cost", "performance"]


def ends(count):
    return T0 - QUARTER * np.arange(count)[::-1]


def workload(count=96, cpu=1.0, memory=GIB, kind="Deployment", **more):
    columns = {name: more.pop(name) for name in COMPUTE_COLUMNS if name in more}
    usual = {"cpu_busiest": cpu, "cpu_max": cpu, "cpu_mean": cpu, "memory_max": memory}
    rows = Rows.of(COMPUTE_COLUMNS, **{"end": ends(count)} | usual | columns)
    return Workload(Subject("c", "n", "w", kind, "main"), T0, rows, **more)


def on_gpu(gib, model=H100, profile=None, count=96, use=None, **activity):
    rows = Rows.of(GPU_COLUMNS, end=ends(count), memory_max=np.multiply(gib, GIB), **activity)
    return workload(count, gpu=GpuUse(rows, model, profile, **use or {}))


def advised(history, resource, policy="balanced", term="1d", live=None, max_slowdown=None, **prices):
    rows = recommend(history, policy, live or {}, Advise(prices=PriceList(**prices), max_slowdown=max_slowdown))
    return next(row for row in rows if (row.resource, row.term) == (resource, term))


@needs_shared_data
@pytest.mark.parametrize(
    "path", [path for path in TRACES if not path.name.startswith("tfb")], ids=lambda path: path.name
)
def test_the_kruize_policies_give_every_figure_that_kruize_gave(path):
    lines, whole = read_trace(path)
    compared = 0
    for line, end in zip(lines, whole.compute["end"], strict=True):
        for model, policy in (("cost", POLICIES["kruize"]), ("performance", POLICIES["kruize-performance"])):
            for length, term in (("short", "1d"), ("medium", "7d"), ("long", "15d")):
                question, cell = Question(replace(whole, end=end), term, {}, end), f"{model}_{length}_term"
                if expected := line[f"{cell}_cpu_requests"]:
                    assert policy.cpu(question).request_value == pytest.approx(float(expected), rel=1e-9)
                if expected := line[f"{cell}_memory_requests"]:
                    assert policy.memory(question).request_value == pytest.approx(float(expected) * MIB, rel=1e-9)
                    compared += 1
                if expected := line.get(f"{cell}_accelerator_limits"):
                    assert f"nvidia.com/mig-{policy.gpu(question).mig_profile}" == expected
    assert compared > 5000


def test_kruize_takes_a_percentile_from_one_core_up_and_the_smaller_of_two_memory_rules():
    busy = workload(5, cpu=[1, 2, 3, 4, 5], memory=1000 * MIB, throttle_max=0.5, memory_spread=99.5 * MIB)
    assert [advised(busy, "cpu", name).request_value for name in ("kruize", "kruize-performance")] == [3.5, 5.5]
    assert advised(busy, "memory", "kruize").limit_value == 1105 * MIB
    assert advised(workload(cpu=np.linspace(0, 0.9, 96)), "cpu", "kruize").request_value == 0.9
    quiet = advised(on_gpu(35, busy=0.05, memory_busy=0.03), "gpu", "kruize")
    assert quiet.mig_profile == "1g.10gb" and "does not hold the peak of 35 GiB" in quiet.reason


def test_cpu_is_a_percentile_of_use_and_throttling_and_names_where_it_was_seen():
    row = advised(workload(cpu=np.arange(96) / 50, throttle_busiest=0.2, limits={"cpu": 2}), "cpu")
    assert (row.request_value, row.limit_value) == (2.2, 2.31)
    assert "2 cores, in the 15 minutes to 2026-02-28 22:45 UTC" in row.reason
    assert advised(workload(throttle_busiest=30, limits={"cpu": 8}), "cpu").request_value == 2.2
    assert advised(workload(limits={"cpu": 8}), "cpu").limit_value is None


@pytest.mark.parametrize("policy", OURS)
def test_memory_never_goes_below_a_start_up_peak_from_before_the_term(policy):
    row = advised(workload(960, memory=[5 * GIB + 1] + [GIB] * 959), "memory", policy)
    assert row.request_value == row.limit_value == 5 * GIB + MIB
    assert "never below an earlier peak: 5 GiB" in row.reason


@pytest.mark.parametrize("policy", OURS)
def test_a_small_container_keeps_room_for_a_probe_under_its_limit(policy):
    row = advised(workload(memory=10 * MIB), "memory", policy)
    assert row.request_value <= 12 * MIB and row.limit_value == 42 * MIB
    assert "+ 32 MiB as the limit: 10 MiB" in row.reason


@pytest.mark.parametrize("policy", OURS)
def test_an_oom_kill_raises_the_limit_past_the_one_that_it_had(policy):
    row = advised(workload(oom_kills=[Observation(4 * GIB, T0 - DAY * 3)]), "memory", policy)
    assert row.request_value == 4 * GIB and row.limit_value >= 4.8 * GIB
    assert row.evidence.oom_kills == 1


def test_the_rule_is_tried_on_the_last_quarter_of_the_term():
    steady, growing = (advised(workload(memory=[GIB] * 95 + [last * GIB]), "memory") for last in (1.1, 1.3))
    assert (steady.held_out_breached, steady.evidence.is_growing) == (False, False)
    assert steady.held_out == "A limit of 1.2 GiB held in the last 6h, which peaked at 1.1 GiB."
    assert (growing.held_out_breached, growing.evidence.is_growing) == (None, True)


def test_only_the_rows_own_advice_is_said_to_have_fallen_short():
    row = advised(on_gpu([5] * 95 + [12], sm_active=0.05), "gpu")
    assert (row.mig_profile, row.held_out_breached) == ("1g.20gb", None)
    assert row.held_out.startswith("Its use is growing. Without the last 6h, the advice would have been smaller")
    bursting = advised(workload(cpu=[1] * 92 + [5] * 4), "cpu")
    assert bursting.held_out == "Need was above 1.1 cores in 17% of the last 6h."
    assert (bursting.request_value, bursting.held_out_breached) == (1.1, True)


@pytest.mark.parametrize("policy", OURS)
def test_under_a_day_of_history_is_provisional_takes_more_headroom_and_is_never_said_to_have_held(policy):
    half_a_day, whole_day = (on_gpu(8, count=count, sm_active=0.02) for count in (48, 96))
    for resource in ("cpu", "memory", "gpu"):
        thin, sound = (advised(history, resource, policy) for history in (half_a_day, whole_day))
        assert (thin.is_provisional, sound.is_provisional) == (True, False)
        assert (thin.held_out, thin.held_out_breached, sound.held_out_breached) == (None, None, False)
        if resource == "gpu":
            assert thin.evidence.needs.memory_bytes == pytest.approx(sound.evidence.needs.memory_bytes + 1.6 * GIB)
        else:
            assert thin.request_value > 1.1 * sound.request_value


def test_thin_data_is_declined_with_its_peak_but_a_nightly_job_is_not_thin():
    row = advised(workload(96), "memory", term="7d")
    assert (row.status, row.reason, row.peak_value) == ("declined", "It has 1d of data; 2d are needed.", GIB)
    assert row.coverage == pytest.approx(1 / 7)
    assert advised(workload(kind="CronJob", end=T0 - DAY * np.arange(5)[::-1]), "memory", term="7d").status == "ok"
    thin = advised(on_gpu(3, count=2, sm_active=0), "gpu")
    assert (thin.mig_profile, thin.is_idle, thin.peak_value) == (None, True, 3 * GIB)


@pytest.mark.parametrize(
    ("history", "profile", "words"),
    [
        (on_gpu(5, sm_active=0.05), "1g.10gb", "bandwidth not measured"),
        (on_gpu(5, sm_active=0.15), "1g.20gb", "1g.10gb has too little compute"),  # 26 SMs against 16
        (on_gpu(5, sm_active=0.05, dram_active=0.3), "3g.40gb", "2g.20gb has too little memory bandwidth"),
        (on_gpu(5, sm_active=0.05, busy=1), "1g.10gb", "SM activity 5%"),
        (on_gpu(5, busy=1), "whole", "time busy 100%"),
        (on_gpu(15, "NVIDIA-H200", sm_active=0.05), "1g.35gb", "1g.18gb has too little memory"),
        (on_gpu(15, "NVIDIA GH200 144G HBM3e", sm_active=0.05), "1g.18gb", ""),
        (on_gpu(50, "NVIDIA GH200 144G HBM3e", sm_active=0.05), "whole", "4g.72gb is of unknown size"),
        (on_gpu(8, "NVIDIA A30", sm_active=0.1), "2g.12gb", ""),
        (on_gpu(30, "NVIDIA RTX PRO 6000 Blackwell Server Edition", sm_active=0.1), "2g.48gb", ""),
        (on_gpu(9.5, profile="1g.10gb", sm_active=0.3), "1g.20gb", "too little memory"),
        (on_gpu(5, profile="2g.20gb", sm_active=0.95), "3g.40gb", "too little compute"),
        (on_gpu(5, A100, "3g.40gb", sm_active=0.33), "3g.40gb", ""),  # DCGM's plateau
        (on_gpu(5, A100, "3g.40gb", sm_active=0.2), "1g.10gb", ""),
        (on_gpu(5, use={"earlier_peak": Observation(30 * GIB, 1)}, sm_active=0.05), "3g.40gb", "peak 30 GiB"),
        (on_gpu(12, "Tesla T4", sm_active=0), "idle", "no activity"),
        (on_gpu(12, "Tesla T4", sm_active=0.05), None, "No MIG profiles are known for Tesla T4"),
        (on_gpu(12), None, "Its activity was not measured"),
        (on_gpu(12, sm_active=[0] * 95 + [0.3]), "1g.20gb", ""),
    ],
)
def test_the_slice_is_the_smallest_that_covers_memory_compute_and_bandwidth(history, profile, words):
    row = advised(history, "gpu")
    assert row.mig_profile == profile and words in row.reason


def test_a_size_that_was_seen_live_overrules_the_table():
    history = on_gpu(15, "NVIDIA H200", sm_active=0.05)
    assert advised(history, "gpu", live={("H200-141GB", "1/1"): 17 * GIB}).mig_profile == "1g.18gb"


@pytest.mark.parametrize(
    ("settings", "model", "expected"),
    [
        (
            {},
            "meta-llama/Meta-Llama-3.1-8B-Instruct",
            "--gpu-memory-utilization=0.9, with --max-model-len at most 127384",
        ),
        ({"kv_cache_memory_bytes": str(52 * GIB)}, "mine", "--kv-cache-memory-bytes=16696475648, with"),
        ({}, "configured", "--gpu-memory-utilization=0.9"),
        ({"cache_dtype": "fp8"}, "Llama-3.1-8B", "4g.40gb has too little memory"),
        ({}, "mine", 'Set advise.kv_bytes_per_token for "mine"'),
        ({}, "Llama-3.1-70B", "is larger than the memory in use"),
        ({"num_gpu_blocks": "None"}, "Llama-3.1-8B", "its cache metrics are missing"),
    ],
)
def test_vllm_is_sized_from_its_cache_or_declined_rather_than_guessed_at(settings, model, expected):
    cache = describe_cache({"num_gpu_blocks": "26624", "block_size": "16"} | settings, model, {"configured": 131072})
    row = advised(on_gpu(72, use={"cache": cache}, sm_active=0.05, cache_used=0.1), "gpu")
    assert expected in (row.setting or row.reason)


def test_savings_count_the_replicas_that_ran_and_the_price_of_the_model():
    history = on_gpu(35, "NVIDIA GH200 480GB", sm_active=0.05)
    history = replace(history, replicas={"1d": 3}, requests={"memory": 5 * GIB})
    assert advised(history, "gpu", gpu=1, gpu_models={"H200": 9, "GH200": 2}).saving_per_month == 0.5 * 3 * 2 * 730
    assert advised(history, "memory", "cost", memory=0.01).saving_per_month == pytest.approx(4 * 3 * 0.01 * 730)
    assert advised(history, "cpu", cpu=1).saving is None


def test_a_workload_that_is_gone_saves_nothing():
    history = workload(300, end=ends(300) - 2 * DAY, requests={"cpu": 9}, replicas={"7d": 0.4, "now": 0})
    row = advised(history, "cpu", term="7d")
    assert row.saving is None and "stopped running" in row.reason


@pytest.mark.parametrize(
    ("activity", "is_idle"),
    [
        ({"busy": [0] * 95 + [0.01]}, True),
        ({"busy": [0] * 95 + [0.6]}, False),
        ({"busy": 0.01}, False),
        ({"busy": 0, "encoder_busy": 0.85}, False),
        ({"busy": 0, "decoder_busy": [0] * 90 + [0.4] * 6}, False),
        ({"busy": 0, "encoder_busy": 0}, True),
        ({"busy": [np.nan] * 90 + [0] * 6}, None),
    ],
    ids=["a blip", "a burst", "a trickle", "an encoder", "a decoder", "an idle encoder", "hardly measured"],
)
def test_idle_forgives_a_blip_and_nothing_else(activity, is_idle):
    row = advised(on_gpu(1, **activity), "gpu")
    assert (row.is_idle, row.mig_profile == "idle") == (is_idle, bool(is_idle))


def test_a_slice_states_its_slowdown_for_steady_work_and_for_a_burst():
    bursty = on_gpu(5, sm_active=0.05, engine_active=0.06, dram_active=0.01)
    row = advised(bursty, "gpu")
    assert (row.mig_profile, row.slowdown) == ("1g.10gb", 1)
    assert row.slowdown_high == pytest.approx(0.05 / 0.06 * 132 / 16, abs=0.01)
    assert [option.mig_profile for option in row.options] == [
        *("1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "whole")
    ]
    narrow = advised(on_gpu(5, sm_active=0.05, engine_active=0.9, dram_active=0.01), "gpu")
    assert (narrow.mig_profile, narrow.slowdown, narrow.slowdown_high) == ("1g.10gb", 1, 1)
    assert advised(on_gpu(30, sm_active=0.05), "gpu").options[0].mig_profile == "3g.40gb"


@pytest.mark.parametrize(("bound", "profile"), [(7, "1g.10gb"), (2, "3g.40gb"), (1.1, "whole")])
def test_max_slowdown_bounds_the_advice(bound, profile):
    row = advised(on_gpu(5, sm_active=0.05, engine_active=0.06, dram_active=0.01), "gpu", max_slowdown=bound)
    assert (row.mig_profile, row.slowdown_high <= bound) == (profile, True)
    assert ("advise.max_slowdown" in row.reason) == (profile != "1g.10gb")


@pytest.mark.parametrize(
    ("blips", "level", "is_idle"), [(4, 0.09, True), (2, 0.07, True), (5, 0.07, False), (1, 0.1, False)]
)
def test_a_day_with_a_few_small_blips_is_idle(blips, level, is_idle):
    assert advised(on_gpu(5, busy=np.where(np.arange(96) < blips, level, 0)), "gpu").is_idle is is_idle


def test_a_rise_in_the_last_hours_counts_in_the_longest_term():
    history = on_gpu(5, count=1440, sm_active=np.where(np.arange(1440) >= 1432, 0.6, 0.05))
    assert advised(history, "gpu", term="15d").mig_profile == "whole"


@pytest.mark.parametrize(("activity", "profile"), [(0.85, "1g.10gb"), (0.95, "1g.20gb")])
def test_a_slice_is_kept_while_it_has_half_its_headroom(activity, profile):
    assert advised(on_gpu(5, profile="1g.10gb", sm_active=activity), "gpu").mig_profile == profile


def test_a_workload_is_not_sent_back_to_a_slice_that_it_left_nor_on_to_a_smaller_one_at_once():
    left = on_gpu(5, sm_active=0.01, use={"earlier_profiles": ["1g.10gb"]})
    assert advised(left, "gpu").mig_profile == "1g.20gb"
    moved = {"profile": "3g.40gb", "sm_active": 0.01, "use": {"earlier_peak": Observation(5 * GIB, 0)}}
    sizes = [advised(on_gpu(5, count=96 * days, **moved), "gpu").mig_profile for days in (1, 7)]
    assert sizes == ["3g.40gb", "1g.10gb"]


@pytest.mark.parametrize(("current", "saving"), [(2.4, 0), (2.05, 0), (2.5, 0.6), (1.99, -0.42)])
def test_a_request_within_a_tenth_of_the_advice_stays_unless_it_is_below_the_need(current, saving):
    row = advised(workload(cpu=2.0, requests={"cpu": current}, replicas={"1d": 5, "now": 2}), "cpu")
    assert (row.saving, row.is_to_apply) == (pytest.approx(saving), bool(saving))


def test_a_benchmarks_smaller_size_frees_something_in_each_run():
    history = replace(on_gpu(5, sm_active=0.05), subject=Subject("c", benchmark="b"))
    row = advised(history, "gpu", gpu=2)
    assert (can_shrink(row), amount_freed(row), row.saving_per_month) == (True, pytest.approx(6 / 7), None)


@pytest.mark.parametrize(("cores_after", "need"), [(6, 6), (1, 1), (3.5, 3.5)])
def test_after_a_cut_the_cpu_that_has_moved_to_the_last_replica_counts_for_the_days_before(cores_after, need):
    history = workload(960, cpu=np.where(np.arange(960) < 952, 1.0, cores_after), replicas={"now": 1})
    period = Window(T0 - 10 * DAY, T0)
    lives = [period, *[Window(period.start, T0 - 8 * QUARTER + 1)] * 5]
    assert np.median(on_present_replicas(history, lives, period).compute["cpu_busiest"]) == pytest.approx(need)


def test_an_autoscaled_workloads_history_stays_and_it_is_priced_for_a_days_replicas():
    history, period = workload(960, replicas={"now": 1, "1d": 1.5, "7d": 1.2}), Window(T0 - 10 * DAY, T0)
    lives = [period, *(Window(T0 - day * DAY, T0 - day * DAY + DAY // 2) for day in (1, 2, 3))]
    scaled = on_present_replicas(history, lives, period)
    assert (scaled.compute, scaled.replicas_to_price("7d")) == (history.compute, 1.5)
