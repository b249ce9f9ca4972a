"""The guides and the README: each command is run, and what it prints is compared with what the page shows."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpulake.schemas.records.measurements import Health
from tests.support.history import land_a_month_of_sweeps, land_run
from tests.support.report import below_the_first_screen, clipped, follow_line, reported, words_in
from tests.support.servers import ROOT
from tests.support.transcripts import Step, blocks, check_output, steps_of

pytestmark = pytest.mark.slow

README = {step.command: step for step in steps_of(ROOT / "README.md")}


def follow(user, name, example, tolerance=0, done=()):
    """As the guide says: in a copy of its example, with a shell."""
    guide = ROOT / "docs/guides" / name
    shutil.copytree(ROOT / "examples" / example, user.folder, dirs_exist_ok=True)
    assert yaml.safe_load(blocks("yaml", guide)[0]) == yaml.safe_load((user.folder / "gpulake.yaml").read_text())
    author = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    env = os.environ | author | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for step in (step for step in steps_of(guide) if step.command not in done):
        finished = subprocess.run(step.command, shell=True, env=env, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        check_output(step, finished.stdout, tolerance)
    return env


def test_gating_a_pull_request_here_and_from_a_shallow_clone_of_its_merge_commit(user):
    env = follow(user, "pull-request.md", "pull-request", tolerance=0.1)
    summary = user.folder.parent / "summary.md"
    env |= {"GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "smaller-tiles", "GITHUB_STEP_SUMMARY": str(summary)}
    as_github_checks_out = f"""
        git switch -q --detach main && git merge -q --no-ff -m Merge smaller-tiles~1 && git update-ref $GITHUB_REF HEAD
        git init -q ../ci && cd ../ci && git remote add origin file://{user.folder}
        git fetch -q --depth=1 origin $GITHUB_REF && git checkout -q FETCH_HEAD"""
    (workflow,) = blocks("text", ROOT / "docs/guides/pull-request.md")
    steps = [step["run"] for step in yaml.safe_load(workflow) if "run" in step]
    finished = subprocess.run(["bash", "-ec", "\n".join([as_github_checks_out, *steps])], env=env, capture_output=True)
    assert finished.returncode == 3, finished.stderr
    assert "| regression |" in summary.read_text() and "branch smaller-tiles, pull request 7" in summary.read_text()


def test_finding_the_best_serving_setting(user):
    follow(user, "serving.md", "serving")


@pytest.mark.timeout(900)
def test_cutting_a_fleets_waste_and_counting_slurms_hours(user, browser):
    follow(user, "waste.md", "fleet", tolerance=0.1)

    found = user.pairs(
        "SELECT workload, mig_profile FROM latest_recommendations WHERE resource = 'gpu' AND term = '7d'"
    )
    assert set(found.values()) == {"1g.10gb", "3g.40gb", "whole", "idle", None}
    assert user.one("SELECT list_sort(list(DISTINCT cluster)) FROM harvests") == ["synthetic", "synthetic-slurm"]
    follow(user, "slurm.md", "slurm", tolerance=0.1, done=["gpulake demo --fleet"])
    check_the_page_of_a_whole_lake(user, browser)


def check_the_page_of_a_whole_lake(user, browser):
    """Every kind of trouble, of saving and of plot is there, and each line leads to its row."""
    land_a_month_of_sweeps()
    land_run(0, {}, "trainer", status="timed_out", reason="The command ran past its timeout of 1h.", cluster="lab")
    land_run(
        0, {}, "etl", sources=[Health(source="prometheus", query="gpu_power", status="failed", detail="It is down.")]
    )
    user.configure(collect={"profiles": ["node"]}, owner_labels=["team"])
    page = reported(user, browser)
    kinds = set(page.locator("#attention .badge").all_text_contents())
    assert kinds == {"slower", "harm", "sick", "stalled", "failed", "degraded", "missing", "full", "grow"}
    attention = page.locator("#attention").text_content()
    for words in (
        "concurrency=32: output tokens per second",
        "3fa9d2e..b7e41c0",
        "gpu_power: It is down.",
        "synthetic/indexer",
    ):
        assert words in attention
    assert "made up" in page.locator("header").inner_text()
    unlabelled = page.locator("section:not(:has(.synthetic))").evaluate_all("all => all.map(section => section.id)")
    assert unlabelled == ["benchmark-trainer", "failures-trainer"]
    assert "synthetic" not in page.locator("#attention li", has_text="trainer has").text_content()
    assert below_the_first_screen(page) == []

    assert "#SBATCH --gres=gpu:1" in follow_line(page, "Slurm job evaluate").inner_text()
    assert 'memory: "8192Mi"' in follow_line(page, "changed its memory").inner_text()
    assert "busy up to" in follow_line(page, "Job 1001").inner_text()
    assert "git log 3fa9d2e13f..b7e41c09b7" in follow_line(page, "concurrency=32").inner_text()
    assert {"noise band", "began 3fa9d2e..b7e41c0", "synthetic data"} <= words_in(
        page, "concurrency=32: output_tokens_per_second"
    )
    assert {"GPU 0", "server", "before and after"} <= words_in(page, "serving concurrency=32: run")
    assert {"1g.10gb", "3g.40gb"} <= words_in(page, "MIG layout")
    assert {"allocatable", "requested", "used", "pending"} <= words_in(page, "gpu on synthetic (kubernetes")
    assert clipped(page) == []


def test_the_readmes_run_is_what_the_lake_from_a_real_h100_holds(user):
    shutil.unpack_archive(ROOT / "tests/fixtures/h100-lake-1.tar.xz", filter="data")
    (step,) = (step for command, step in README.items() if command.startswith("gpulake show"))
    check_output(step, user(*shlex.split(step.command)[1:]).out)


@pytest.mark.parametrize("printed", ["speed 12 ms\nend", "speed 10 s\nend", "speed 10 ms", "speed 10 ms\nend\nmore"])
def test_output_that_differs_from_the_page_is_noticed(printed):
    step = Step("any", ["speed 10 ms", "…", "end"])
    check_output(step, "speed  10.5 ms\nother\nend", tolerance=0.1)
    with pytest.raises(AssertionError):
        check_output(step, printed, tolerance=0.1)
