"""Runs on the stand-in driver, through the real pynvml."""

import json
import os

import numpy as np
import pytest

pytestmark = pytest.mark.slow

GIB, MIB = 2**30, 2**20


def run(user, script="sleep 1.5", code=0, **settings):
    user.configure(benchmarks={"b": {"command": ["sh", "-c", script], "interval": "200ms"} | settings})
    return user("run", code=code)


def nvml_health(user):
    return user.one(
        "SELECT sources.status, coverage, gaps, detail, quality "
        "FROM sources JOIN runs USING (run_id) WHERE source = 'nvml'"
    )


def test_figures_cover_the_runs_own_gpus_while_samples_cover_all(user, gpus):
    gpus("h100,h100,h100")
    run(user, "echo $CUDA_VISIBLE_DEVICES; sleep 1.5", gpus=[2, "GPU-standin-0"])
    figures = user.figures()
    assert figures["gpu_memory_peak_bytes"] == (3 + 1) * GIB
    assert figures["gpu_power_mean_watts"] == pytest.approx(300 + 100, rel=0.1)
    assert figures["gpu_energy_joules"] == pytest.approx(400 * figures["duration_seconds"], rel=0.1)
    assert user("show", "latest", "--log").out == "GPU-standin-2,GPU-standin-0\n"
    assert user.one("SELECT hardware FROM runs") == "2x Stand-in H100"
    assert user.pairs("SELECT gpu_index, assigned FROM devices") == {0: True, 1: False, 2: True}
    busy = user.pairs("SELECT gpu_uuid, max(gpu_busy_ratio) FROM gpu_snapshots GROUP BY 1")
    assert busy == pytest.approx({"GPU-standin-0": 0.5, "GPU-standin-1": 0.51, "GPU-standin-2": 0.52})


def test_ticks_stay_on_their_grid_between_a_sample_before_and_one_after(user, gpus):
    gpus("h100")
    run(user, "sleep 4", interval="100ms")
    rows = user.rows("SELECT phase, epoch_ms(ts) AS ts FROM samples WHERE metric = 'nvml_power_milliwatts' ORDER BY ts")
    assert (rows[0]["phase"], rows[-1]["phase"]) == ("before", "after")
    ts = np.array([row["ts"] for row in rows if row["phase"] == "measure"])
    assert len(ts) + nvml_health(user)["gaps"] == pytest.approx(10 * user.figures()["duration_seconds"], abs=2)
    # A ticker that slept for its interval would slip a millisecond or more a tick.
    offsets = (ts - ts[0] + 50) % 100
    assert abs(offsets[-10:].min() - offsets[:10].min()) < 15


@pytest.mark.parametrize(("visible", "watts"), [("1", 200), ("GPU-standin-0,1", 300), ("1,-1,0", 200), ("", 0)])
def test_without_gpus_the_visible_ones_count(user, gpus, monkeypatch, visible, watts):
    gpus("h100,h100")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    run(user, "sleep 1")
    assert user.figures().get("gpu_power_mean_watts", 0) == pytest.approx(watts, rel=0.1)


def test_two_mig_instances_stay_apart_and_their_board_counts_once(user, gpus):
    gpus("mig")
    run(user)
    means = "SELECT gpu_instance, mean_value FROM summaries WHERE signal = ?"
    assert user.pairs(means, "gpu_memory_used_bytes") == {"2": 30000 * MIB, "9": 1000 * MIB}
    assert user.pairs(means, "gpu_sm_active_ratio") == pytest.approx({"2": 0.9, "9": 0.01})
    assert user.pairs(means, "gpu_busy_ratio") == user.pairs(means, "gpu_tensor_active_ratio") == {}
    assert user.figures()["gpu_power_mean_watts"] == pytest.approx(100, rel=0.1)
    assert user.pairs("SELECT mig_profile, memory_bytes FROM devices") == {
        None: None,
        "3g.40gb": 40192 * MIB,
        "1g.10gb": 9984 * MIB,
    }


def test_a_run_on_one_slice_gets_that_slices_memory(user, gpus):
    gpus("mig,h100")
    assert "not of a MIG slice" in run(user, gpus=["MIG-standin-0-9"]).out
    assert user.one("SELECT value, scope FROM results WHERE metric = 'gpu_memory_peak_bytes'") == {
        "value": 1000 * MIB,
        "scope": "gpu_instance",
    }
    assert user.one("SELECT hardware FROM runs") == "1x Stand-in H100 1g.10gb"


def test_unsupported_fields_are_absent_and_energy_comes_from_power(user, gpus):
    gpus("old")
    run(user)
    found = user.pairs("SELECT metric, max(value) FROM samples WHERE source = 'nvml' GROUP BY 1")
    assert not {
        "nvml_energy_millijoules",
        "nvml_pcie_tx_bytes",
        "nvml_sm_active_percent",
        "nvml_memory_used_bytes",
    } & set(found)
    assert (found["nvml_temperature_celsius"], found["nvml_pcie_tx_kilobytes_per_second"]) == (74, 3000)
    energy = user.one("SELECT value, method FROM results WHERE metric = 'gpu_energy_joules'")
    assert energy["value"] == pytest.approx(100 * user.figures()["duration_seconds"])
    assert "integrated power" in energy["method"]
    assert "old driver reserves" in user.one("SELECT method FROM results WHERE value = ?", GIB + 500 * MIB)
    assert nvml_health(user)["quality"] == "complete"


@pytest.mark.parametrize(
    ("fault", "words"),
    [("lost", "GPU 1: GPU is lost"), ("crash", "crashed"), ("hang", "hung while reading GPU 1"), ("slow", "too late")],
)
def test_a_gpu_that_fails_mid_run_costs_only_its_later_samples(user, gpus, fault, words):
    trigger = gpus(f"h100,h100:{fault},h100")
    run(user, f"sleep 1; touch {trigger}; sleep 2.5")
    health = nvml_health(user)
    assert (health["status"], health["quality"]) == ("partial", "degraded")
    assert words in health["detail"]
    assert health["gaps"] >= 10
    last = user.pairs("SELECT gpu_uuid, arg_max(phase, ts) FROM samples WHERE source = 'nvml' GROUP BY 1")
    assert last == {"GPU-standin-0": "after", "GPU-standin-1": "measure", "GPU-standin-2": "after"}
    assert user.one("SELECT value, flag FROM results WHERE metric = 'gpu_energy_joules'") == {
        "value": None,
        "flag": "low_coverage",
    }
    assert user.one("SELECT status FROM sources WHERE query = 'job'") == "ok"


def test_one_failing_field_costs_no_other(user, gpus):
    gpus("h100:flaky").touch()
    run(user)
    assert "nvml_sm_clock_megahertz" in nvml_health(user)["detail"]
    assert user.one("SELECT count(*) FROM samples WHERE metric LIKE '%clock_megahertz'") == 0
    assert user.figures()["gpu_memory_peak_bytes"] == GIB


def test_throttling_errors_and_other_processes_are_called_out(user, gpus, monkeypatch):
    trigger = gpus("h100:sick")
    (pids := user.folder / "pids").write_text(f"{os.getpid()}\n")
    monkeypatch.setenv("STANDIN_PIDS", str(pids))
    printed = run(user, f"echo $$ >> pids; sleep 0.7; touch {trigger}; sleep 0.7").out
    notes = json.loads(user.one("SELECT notes FROM runs"))
    for words in (
        "by its power cap",
        "by heat",
        "raised XID 48",
        "2 uncorrected ECC errors",
        f"process {os.getpid()} (512 MiB)",
    ):
        assert sum(words in note for note in notes) == 1
        assert words in printed
    assert len(notes) == 5  # Idleness is no throttling, old ECC errors are no news, and the job is no stranger.
    assert user.one("SELECT DISTINCT flag, raw_value FROM rejects") == {"flag": "out_of_range", "raw_value": "2619"}


@pytest.mark.parametrize(("require", "code", "quality"), [([], 0, "complete"), (["nvml"], 1, "degraded")])
def test_no_driver_degrades_a_run_only_if_nvml_is_required(user, gpus, require, code, quality):
    gpus("unloaded")
    run(user, "true", code, require=require)
    assert nvml_health(user) == {
        "status": "unavailable",
        "coverage": None,
        "gaps": None,
        "detail": "Driver Not Loaded.",
        "quality": quality,
    }
    assert user.one("SELECT count(*) FROM results WHERE metric LIKE 'gpu%'") == 0


def test_a_gpu_that_the_machine_lacks_is_refused_before_the_command_starts(user, gpus):
    gpus("h100")
    assert 'no GPU "3". Set `gpus` to some of: 0 (GPU-standin-0)' in run(user, "touch ran", 1, gpus=[3]).err
    assert not (user.folder / "ran").exists()


@pytest.mark.parametrize(("settings", "used"), [({}, [0]), ({"gpus": [0, 1]}, [0, 1]), ({"gpus": [2]}, [0])])
def test_the_cards_that_its_processes_used_are_its_own_unless_it_was_given_them_and_more(
    user, gpus, monkeypatch, settings, used
):
    gpus("h100,h100,h100")
    monkeypatch.setenv("STANDIN_PIDS", str(user.folder / "pids"))
    run(user, "echo $$ > pids; sleep 1.5", **settings)
    assert user.one("SELECT list(gpu_index ORDER BY gpu_index) FROM devices WHERE assigned") == used
    assert user.one("SELECT hardware FROM runs") == f"{len(used)}x Stand-in H100"
    assert user.figures()["gpu_power_mean_watts"] == pytest.approx(sum(100 * (index + 1) for index in used), rel=0.1)
