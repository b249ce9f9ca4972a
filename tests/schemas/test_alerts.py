"""The shipped alert, under promtool."""

import subprocess

import yaml

from gpulake.demo.programs import find_program
from tests.support.servers import ROOT

H100 = "NVIDIA H100 80GB HBM3"
JOBS = {
    "hung": (H100, "125x60", "0x60"),
    "hung without counters": (H100, "125x60", None),
    "hung on a small card": ("NVIDIA-L4", "30x60", "0x60"),
    "hung on an unrated card": ("Unheard Of", "600x5 110x54", "0x60"),
    "decoding": (H100, "240x60", "0.7x60"),
    "fp64": (H100, "450x60", "0x60"),
    "at work on a small card": ("NVIDIA L4", "60x60", None),
    "tiny": (H100, "150x60", "0.03x60"),
    "tiny without counters": (H100, "135 170 " * 30, None),
    "checkpoint": (H100, "600x29 125x15 600x14", "0.4x29 0x15 0.4x14"),
}


def test_the_alert_fires_for_hung_jobs_alone_and_only_after_its_wait(tmp_path):
    series = []
    for job, (model, watts, dram) in JOBS.items():
        for name, values in (("DEV_GPU_UTIL", "100x60"), ("DEV_POWER_USAGE", watts), ("PROF_DRAM_ACTIVE", dram)):
            for gpu in range(2 if values else 0):
                labels = f'UUID="GPU-{job}{gpu}",modelName="{model}",hpc_job="{job}"'
                series.append({"series": f"DCGM_FI_{name}{{{labels}}}", "values": values.strip()})
    summary = {"summary": "2 of its GPUs are busy, but move no data and draw idle power."}
    hung = [
        {"exp_labels": {"hpc_job": job, "severity": "warning"}, "exp_annotations": summary}
        for job in JOBS
        if job.startswith("hung")
    ]
    checks = [
        {"eval_time": at, "alertname": "GpuJobStalled", "exp_alerts": alerts}
        for at, alerts in (("20m", []), ("45m", hung), ("59m", hung))
    ]
    test = {"interval": "1m", "input_series": series, "alert_rule_test": checks}
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(ROOT / "examples/slurm/alerts.yaml")], "tests": [test]})
    )
    finished = subprocess.run(
        [find_program("promtool"), "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
