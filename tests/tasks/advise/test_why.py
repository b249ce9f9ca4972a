"""From two sides' figures to causes that add up."""

import pytest

from gpulake.tasks.advise.why.causes import explain
from gpulake.tasks.advise.why.sides import Side

RUN = {"startup_seconds": 10, "steady_seconds": 100, "steady_steps": 1000, "pause_seconds": 5, "ending_seconds": 1}
TRACE = {
    "trace_steps": 2,
    "trace_compute_seconds": 0.08,
    "trace_communication_seconds": 0.01,
    "trace_idle_seconds": 0.01,
}
GPU = {"signal:gpu_busy_ratio": 0.8, "signal:gpu_sm_clock_hertz": 2e9, "gpu_pcie_rx_bytes": 1e9}
SLOWER = {"steady_seconds": 125}


def side(*runs, kernels=()):
    phases = ("startup_seconds", "steady_seconds", "pause_seconds", "ending_seconds")
    return Side([{"duration_seconds": sum(run.get(name, 0) for name in phases)} | run for run in runs], dict(kernels))


def causes(now, before):
    return [(own.cause, round(own.seconds, 3)) for own in explain(now, before).causes if abs(own.seconds) > 1e-6]


@pytest.mark.parametrize(
    ("recorded", "changed", "expected"),
    [
        ({}, {"startup_seconds": 30, "ending_seconds": 1.5}, [("startup", 20), ("unexplained", 0.5)]),
        ({}, {"pause_seconds": 25, "startup_seconds": 2}, [("pauses", 20), ("unexplained", -8)]),
        ({}, {"steady_seconds": 70, "startup_seconds": 25}, [("steps", -30), ("startup", 15)]),
        ({"step_seconds p50": 0.1, "step_seconds p99": 0.16}, {"steady_seconds": 115}, [("unexplained", 15)]),
        ({"step_seconds p50": 0.1, "step_seconds p99": 0.11}, {"steady_seconds": 107}, [("steps", 7)]),
        ({}, SLOWER, [("steps", 25)]),
        ({}, {"steady_steps": 800}, [("steps", 20), ("step_count", -20)]),
        ({}, {"steady_seconds": 103, "startup_seconds": 11}, [("unexplained", 4)]),
        (TRACE, SLOWER | {"trace_idle_seconds": 0.03}, [("host", 20), ("steps", 5)]),
        (TRACE, SLOWER | {"trace_compute_seconds": 0.12, "trace_idle_seconds": 0.02}, [("kernels", 20), ("host", 5)]),
        (TRACE, SLOWER | {"trace_communication_seconds": 0.035}, [("communication", 25)]),
        (TRACE, {"trace_idle_seconds": 0.05}, []),
        ({"loader_seconds": 0.001}, SLOWER | {"loader_seconds": 0.026}, [("host", 25)]),
        (GPU, SLOWER | {"signal:gpu_busy_ratio": 0.8 * 116 / 141}, [("host", 25)]),
        (GPU, SLOWER | {"signal:gpu_busy_ratio": 0.8 * 116 / 141, "gpu_pcie_rx_bytes": 3e11}, [("copies", 25)]),
        (GPU, SLOWER | {"signal:gpu_busy_ratio": (0.8 * 116 + 25) / 141}, [("kernels", 25)]),
        (GPU | TRACE, SLOWER | {"signal:gpu_sm_clock_hertz": 1.5e9, "trace_compute_seconds": 0.105}, [("clocks", 25)]),
        ({}, SLOWER | {"cpu_lost_share": 0.16}, [("contention", 20), ("steps", 5)]),
        (GPU, SLOWER | {"gpu_others_busy_ratio": 0.4}, [("contention", 25)]),
    ],
)
def test_each_cause_is_named_with_its_seconds(recorded, changed, expected):
    assert causes(side(RUN | recorded | changed), side(RUN | recorded)) == expected


def test_a_history_shows_the_noise_by_which_a_small_change_stands_out_or_a_large_one_does_not():
    history = side(
        *(
            RUN | {"startup_seconds": start, "steady_seconds": steady}
            for start, steady in ((4, 100), (10, 100.2), (16, 99.8))
        )
    )
    assert causes(side(RUN | {"startup_seconds": 20, "steady_seconds": 103}), history) == [
        ("unexplained", 10),
        ("steps", 3),
    ]


def test_two_traces_are_compared_for_a_step_with_the_kernels_that_grew_appeared_and_vanished():
    before = side(TRACE, kernels={("compute", "flash"): 0.03, ("compute", "gemm"): 0.05})
    now = side(
        TRACE | {"trace_compute_seconds": 0.2}, kernels={("compute", "softmax"): 0.13, ("compute", "gemm"): 0.07}
    )
    before.runs[0].pop("duration_seconds")
    leading = explain(now, before).leading
    assert (leading.cause, leading.seconds, leading.per) == ("kernels", pytest.approx(0.12), "step")
    assert leading.evidence.endswith(
        "softmax appeared, with 130 ms. gemm took 50 ms → 70 ms. flash vanished, with 30 ms."
    )


def test_a_servers_metrics_tell_queueing_prefill_and_decoding_apart():
    names = [f"signal:{name}_seconds" for name in ("request_queue", "time_to_first_token", "request_latency")]
    before, now = (Side([dict(zip(names, own, strict=True))]) for own in ((0.1, 0.3, 1.3), (1.1, 1.3, 2.8)))
    assert causes(now, before) == [("queueing", 1), ("decoding", 0.5)]


def test_without_a_baseline_it_says_where_the_time_went_and_steps_with_no_time_of_day_have_no_start_up():
    assert causes(side(RUN), None) == [("steps", 100), ("startup", 10), ("pauses", 5), ("ending", 1)]
    unplaced = {"steady_seconds": 100, "steady_steps": 1000, "pause_seconds": 0, "duration_seconds": 130}
    assert causes(side(unplaced), None) == [("steps", 100), ("unexplained", 30)]
