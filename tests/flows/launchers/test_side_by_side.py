"""Local runs on different GPUs of one machine."""

import pytest

from tests.support.jobs import shell, until_file
from tests.support.user import until


def start_first(user, second, **config):
    first = {"command": shell(until_file(user, "go")), "gpus": [0], "side_by_side": True}
    user.configure(benchmarks={"first": first, "second": {"command": ["sleep", "0.5"]} | second}, **config)
    process = user.start("run", "first")
    until((user.folder / "started").exists)
    return process


def test_one_on_another_gpu_runs_at_once_and_pays_for_its_share_of_the_machine(user, gpus):
    gpus("h100,h100")
    first = start_first(user, {"gpus": [1], "side_by_side": True}, advise={"prices": {"gpu": 3.6, "cpu": 3.6}})
    user("run", "second")
    assert user.one("SELECT gpu_uuid FROM devices WHERE assigned") == "GPU-standin-1"
    cores = user.one("SELECT max(value) FROM samples WHERE metric = 'host_cpu_count'")
    assert user.figures()["cost"] == pytest.approx((1 + cores / 2) * user.figures()["duration_seconds"] / 1000)
    (user.folder / "go").touch()
    user.finish(first)


@pytest.mark.parametrize("second", [{"gpus": [1, "GPU-standin-0"], "side_by_side": True}, {"gpus": [1]}])
@pytest.mark.real
def test_one_that_shares_a_gpu_by_another_name_or_wants_the_machine_waits(user, gpus, second):
    gpus("h100,h100")
    first = start_first(user, second)
    waiting = user.start("run", "second")
    assert "Waiting for another gpulake" in waiting.stderr.readline()
    (user.folder / "go").touch()
    user.finish(first)
    user.finish(waiting)
    assert user.one("SELECT max(started_at) > min(ended_at) FROM runs")


def test_it_needs_gpus(user):
    user.configure(benchmarks={"b": {"command": ["true"], "side_by_side": True}})
    assert "names its `gpus`" in user("run", code=2).err
