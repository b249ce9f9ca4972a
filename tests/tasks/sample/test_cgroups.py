"""Reading an engine's command line, and a container's cgroup."""

import pytest

from gpulake.base.containers import call_in
from gpulake.tasks.sample.containers import Cgroup

ID = "5e" * 32


@pytest.mark.parametrize(
    ("line", "engine", "verb"),
    [
        ("docker run --gpus all vllm", "docker", "run"),
        (
            "sudo -E /usr/bin/docker --context gpu --debug container create x",
            "sudo -E /usr/bin/docker --context gpu --debug",
            "create",
        ),
        ("podman --root=/x compose up", "podman --root=/x", "compose"),
        ("docker build -t run .", None, None),
        ("sudo make run", None, None),
    ],
)
def test_the_verb_is_found_behind_global_options(line, engine, verb):
    call = call_in(line.split())
    assert (call and " ".join(call.engine), call and call.verb) == (engine, verb)


@pytest.mark.parametrize("scope", [f"system.slice/docker-{ID}.scope", f"user.slice/libpod-{ID}.scope", f"docker/{ID}"])
def test_a_cgroup_of_version_2_gives_cpu_time_and_resident_memory_without_the_page_cache(tmp_path, scope):
    (tmp_path / scope).mkdir(parents=True)
    (tmp_path / scope / "cpu.stat").write_text("usage_usec 2500000\nuser_usec 2000000\n")
    (tmp_path / scope / "memory.stat").write_text("anon 300\nfile 9000\nfile_mapped 40\n")
    cgroup = Cgroup.of(f"0::/{scope}/container\n", tmp_path)
    cgroup.read()
    assert (cgroup.container, cgroup.cpu_seconds, cgroup.memory_bytes) == (ID, 2.5, 340)
    (tmp_path / scope / "memory.stat").unlink()
    cgroup.read()
    assert (cgroup.cpu_seconds, cgroup.memory_bytes) == (2.5, 0)


@pytest.mark.parametrize(
    "listing", ["0::/user.slice/session-1.scope\n", f"0::/machine.slice/libpod-conmon-{ID}.scope\n"]
)
def test_other_cgroups_are_no_containers(listing):
    assert Cgroup.of(listing) is None
