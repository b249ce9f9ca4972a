"""A run's share of peak FLOPS, and a stall at its end."""

from dataclasses import replace

import numpy as np
import pytest

from gpulake.schemas.records.measurements import Device
from tests.support.series import a_run, block, derive

SECONDS = np.arange(0, 101)
H100 = "NVIDIA H100 80GB HBM3"


def derived(tmp_path, status="succeeded", model=H100, **levels):
    run = replace(a_run(), status=status, devices=[Device(gpu_uuid="GPU-a", model=model, assigned=True)])
    series = [
        (f"DCGM_FI_{name}", {"UUID": "GPU-a", "modelName": model}, SECONDS, level) for name, level in levels.items()
    ]
    return derive(tmp_path, run, prometheus=block(*series))


def after(second, before, then):
    return np.where(second > SECONDS, before, then)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [0.35]),
        ({"model": "Unheard Of"}, []),
        ({"PROF_PIPE_TENSOR_ACTIVE": 0, "PROF_DRAM_ACTIVE": 0, "DEV_GPU_UTIL": 99}, []),
    ],
)
def test_flops_multiply_each_samples_activity_by_its_clock(tmp_path, changes, expected):
    levels = {"PROF_PIPE_TENSOR_ACTIVE": after(50, 0.6, 0.2), "DEV_SM_CLOCK": after(50, 1830, 915)}
    results = derived(tmp_path, **levels | changes)["results"]
    assert [row["value"] for row in results if row["metric"] == "flops_ratio"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("status", "watts", "dram", "is_stalled"),
    [
        ("timed_out", after(40, 600, 125), after(40, 0.4, 0), True),
        ("succeeded", after(40, 600, 125), after(40, 0.4, 0), False),
        ("timed_out", after(40, 125, 600), after(40, 0, 0.4), False),
        ("timed_out", 450, 0, False),
        ("timed_out", 150, 0.03, False),
    ],
)
def test_a_run_that_ends_in_a_stall_is_marked(tmp_path, status, watts, dram, is_stalled):
    run = derived(tmp_path, status, DEV_GPU_UTIL=100, DEV_POWER_USAGE=watts, PROF_DRAM_ACTIVE=dram)["run"]
    assert run.is_stalled == is_stalled == any("was stalled for the last 59 s" in note for note in run.notes)
