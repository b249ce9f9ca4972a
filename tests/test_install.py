"""gpulake works when installed outside its checkout, and its demo works as shipped."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from gpulake.demo.programs import find_program
from tests.support.servers import ROOT

pytestmark = pytest.mark.slow


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "all"],
    ):
        run("git", *words, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_gpulake_lands_a_run(user, repository, tmp_path, way):
    source = f"git+file://{repository}"
    if way == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)
        (source,) = tmp_path.glob("dist/*.whl")
    # A new environment that borrows this one's dependencies, but not its link to the checkout.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for name in ("tasks", "schemas", "psutil"):  # A user's own modules must not get in the way.
        (user.folder / f"{name}.py").write_text("raise SystemExit('the wrong module')")

    run(python.with_name("gpulake"), "run", "--name", "x", "--", "sleep", "1")
    assert user.one("SELECT status, quality FROM runs") == {"status": "succeeded", "quality": "complete"}
    assert run(python, "-c", "import gpulake.tasks as t; print(t.__file__)").startswith(str(packages))
    assert not (packages / "tasks").exists()


def test_the_demo_lands_real_runs_through_a_temporary_prefect_server(user):
    find_program("prometheus"), find_program("prometheus-node-exporter")
    printed = user.finish(user.start("demo")).out
    assert user.one("SELECT count(flow_run_id) FROM runs WHERE status = 'succeeded' AND quality = 'complete'") == 2
    assert user.one("SELECT count(*) FROM samples WHERE query = 'node_cpu' AND phase = 'measure'") > 0
    peaks = user.pairs(
        "SELECT params, value / 2^20 FROM results JOIN runs USING (run_id) WHERE metric = 'memory_peak_bytes'"
    )
    assert peaks == pytest.approx({'{"buffer_mib":64}': 64, '{"buffer_mib":256}': 256}, abs=25)
    assert "memory_used_bytes" in user("sql", printed.rpartition(' sql "')[2].strip('"\n')).out


def test_without_prometheus_the_demo_says_so_and_goes_on(user, prefect, tmp_path):
    bare = os.environ | {"PATH": str(tmp_path), "GPULAKE_PROGRAMS": str(tmp_path / "none"), "PREFECT_API_URL": prefect}
    assert "direct samplers only" in user.finish(user.start("demo", env=bare)).err
    assert user.one("SELECT count(*) FROM runs WHERE status = 'succeeded'") == 2
    assert user.one("SELECT count(*) FROM samples WHERE source = 'prometheus'") == 0
