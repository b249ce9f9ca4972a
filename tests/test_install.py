"""gpulake works when installed outside its checkout, and its demo works as shipped."""

import os

import pytest

from gpulake.demo.programs import find_program
from tests.support import installed

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.real)])
def test_an_installed_gpulake_lands_a_run(user, tmp_path, way):
    python = installed.environment(tmp_path, way)
    for name in ("tasks", "schemas", "psutil"):  # A user's own modules must not get in the way.
        (user.folder / f"{name}.py").write_text("raise SystemExit('the wrong module')")

    installed.run(python.with_name("gpulake"), "run", "--name", "x", "--", "sleep", "1")
    assert user.one("SELECT status, quality FROM runs") == {"status": "succeeded", "quality": "complete"}


def test_the_demo_lands_real_runs_through_a_temporary_prefect_server(user):
    find_program("prometheus"), find_program("prometheus-node-exporter")
    printed = user.finish(user.start("demo")).out
    assert user.one("SELECT count(flow_run_id) FROM runs WHERE status = 'succeeded' AND quality = 'complete'") == 2
    assert user.one("SELECT count(*) FROM samples WHERE query = 'node_cpu' AND phase = 'measure'") > 0
    peaks = user.pairs(
        "SELECT params, value / 2^20 FROM results JOIN runs USING (run_id) WHERE metric = 'memory_peak_bytes'"
    )
    assert peaks == pytest.approx({'{"buffer_mib":64}': 64, '{"buffer_mib":256}': 256}, abs=25)
    assert "memory_used_bytes" in user("sql", printed.rpartition(' sql "')[2].partition('"')[0]).out
    assert "demo buffer_mib=256" in (user.folder / "report.html").read_text()


@pytest.mark.real
def test_without_prometheus_the_demo_says_so_and_goes_on(user, prefect, tmp_path):
    bare = os.environ | {"PATH": str(tmp_path), "GPULAKE_PROGRAMS": str(tmp_path / "none"), "PREFECT_API_URL": prefect}
    assert "direct samplers only" in user.finish(user.start("demo", env=bare)).err
    assert user.one("SELECT count(*) FROM runs WHERE status = 'succeeded'") == 2
    assert user.one("SELECT count(*) FROM samples WHERE source = 'prometheus'") == 0
