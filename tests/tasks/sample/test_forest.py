"""A command's processes, read while they come and go."""

import os
from contextlib import closing

import psutil
import pytest

from gpulake.tasks.launch.local import ProcessTree
from gpulake.tasks.sample.host import ForestMeter
from gpulake.tasks.sample.tree import TreeMeter
from tests.support.user import until


@pytest.fixture
def tree():
    with closing(ProcessTree()) as made:
        yield made


def test_a_sum_is_left_out_while_the_commands_own_part_cannot_be_read(tree, tmp_path, monkeypatch):
    """Without that part it would fall, and a counter that falls is taken to have been reset."""
    meter = ForestMeter(tree.pid)
    with closing(ProcessTree()) as step:
        meter.add_step(step.pid)
        meter.read()
        tree.start(["sh", "-c", "while :; do :; done"], os.environ, tmp_path, tmp_path / "log")
        until(lambda: meter.read()["tree_cpu_seconds"] > 0.1)

        def end_during_every_reading(process):
            raise psutil.NoSuchProcess(process.pid)

        with monkeypatch.context() as patch:
            patch.setattr(psutil.Process, "cpu_times", end_during_every_reading)
            readings = meter.read()
        assert "tree_cpu_seconds" not in readings
        assert readings["tree_process_count"] == 1
        assert meter.read()["tree_cpu_seconds"] > 0.1


def test_a_daemon_is_found_though_its_parent_ends_while_processes_are_listed(tree, tmp_path, monkeypatch):
    meter = TreeMeter(tree.pid)
    meter.read()
    script = "sh -c 'sleep 300 & echo $$ > parent; wait'; exec sleep 300"
    tree.start(["sh", "-c", script], os.environ, tmp_path, tmp_path / "log")
    until(lambda: (tmp_path / "parent").exists() and (tmp_path / "parent").read_text())
    parent = psutil.Process(int((tmp_path / "parent").read_text()))
    read_parent = psutil.Process.ppid
    read_before_its_end = {child.pid for child in parent.children()}

    def end_the_parent_after_its_children_are_read(process):
        if process.pid in read_before_its_end:
            read_before_its_end.remove(process.pid)
            return parent.pid
        if process.pid == parent.pid:
            parent.kill()
            until(lambda: not parent.is_running())
        return read_parent(process)

    monkeypatch.setattr(psutil.Process, "ppid", end_the_parent_after_its_children_are_read)
    assert meter.read()["tree_process_count"] == 2
