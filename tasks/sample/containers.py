"""CPU and memory of the Docker and Podman containers that a tree has started, from their cgroups."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from gpulake.base.containers import ENGINES, Call, call_in, read_calls, running

_CONTAINER = re.compile(r"^\d+:([^:]*):(\S*(?:/|/docker-|/libpod-)([0-9a-f]{64})(?:\.scope)?)(?:/\S*)?$", re.MULTILINE)
_SETTLED_SECONDS = 3  # Until then, a process may still move into a container, or become another program.


class Cgroup:
    """A container's, in either version of the kernel's interface."""

    def __init__(self, container: str, paths: dict[str, str], root: Path) -> None:
        """`paths` are by controller. Version 2 has one, whose name is empty."""
        self.container = container
        self.cpu_seconds = 0.0
        self.memory_bytes = 0
        self.is_readable = False
        """Whether it has ever been read."""
        self._is_unified = "memory" not in paths
        self._cpu, self._memory = (
            Path(f"{root}{paths.get('', '')}" if self._is_unified else f"{root / name}{paths.get(name, '')}")
            for name in ("cpuacct", "memory")
        )

    @classmethod
    def of(cls, listing: str, root: Path = Path("/sys/fs/cgroup")) -> "Cgroup | None":
        """From a process's /proc/PID/cgroup. None unless it is in a container."""
        lines = _CONTAINER.findall(listing)
        paths = {name: path for names, path, _ in lines for name in names.split(",")}
        return cls(lines[0][2], paths, root) if "" in paths or {"cpuacct", "memory"} <= paths.keys() else None

    def read(self) -> None:
        """Memory is what is resident, as for a process. Files that were merely read stay out."""
        try:
            memory = _fields(self._memory / "memory.stat")
            if self._is_unified:
                self.cpu_seconds = _fields(self._cpu / "cpu.stat")["usage_usec"] / 1e6
                self.memory_bytes = memory["anon"] + memory["file_mapped"]
            else:
                self.cpu_seconds = int((self._cpu / "cpuacct.usage").read_text()) / 1e9
                self.memory_bytes = memory["total_rss"] + memory["total_mapped_file"]
            self.is_readable = True
        except (OSError, KeyError, ValueError):
            self.memory_bytes = 0  # It has ended, and keeps the CPU time that it had used.


class TreeContainers:
    def __init__(self, folder: str, warden: int) -> None:
        self._folder, self._warden = folder, warden
        self._calls: list[Call] = []
        self._is_own: dict[str, bool] = {}
        self._cgroups: dict[str, Cgroup] = {}
        self._descendants: set[str] = set()
        self._first_seen: dict[int, float] = {}
        self._has_unwrapped_call = False
        self._peak = 0
        self._cpu_seconds = 0.0
        self._last_cpu_seconds: dict[Cgroup, float] = {}

    @property
    def replaces_tree(self) -> bool:
        """Whether the command is the engine's client itself, whose use is not the job's."""
        return any(call.parent == self._warden for call in self._calls)

    @property
    def unfollowed(self) -> int:
        """How many of those that it has asked for are not being measured."""
        created = sum(call.creates for call in self._calls)
        is_outside = self._has_unwrapped_call or any(call.orchestrates or not created for call in self._calls)
        return max(created - sum(cgroup.is_readable for cgroup in self._cgroups.values()), 0) + is_outside

    def owns(self, pid: int) -> bool | None:
        """None for a process in a container that may be an unfollowed one of the tree's."""
        self._calls = read_calls(self._folder)
        cgroup = _cgroup_of(pid) if self._calls else None
        if cgroup is None:
            return False
        return self._claim(cgroup, pid) or (None if any(not call.creates for call in self._calls) else False)

    def poll_memory(self) -> None:
        self._calls = read_calls(self._folder)
        if sum(call.creates for call in self._calls) > len(self._cgroups):
            for pid in self._unsettled(psutil.pids()):
                if cgroup := _cgroup_of(pid):
                    self._claim(cgroup, pid)
        for cgroup in self._cgroups.values():
            cgroup.read()
        self._peak = max(self._peak, sum(cgroup.memory_bytes for cgroup in self._counted()))

    def notice(self, processes: Iterable[psutil.Process]) -> None:
        """Look for a client that was started by its full path, and so went round the wrappers."""
        for process in processes:
            with suppress(psutil.Error):
                if time.time() - process.create_time() < _SETTLED_SECONDS and process.name().startswith(ENGINES):
                    self._has_unwrapped_call |= self._is_unwrapped(process.cmdline())

    def read(self) -> dict[str, float]:
        """Empty for a tree that has started none."""
        self.poll_memory()
        if not (self._calls or self._has_unwrapped_call):
            return {}
        held = sum(cgroup.memory_bytes for cgroup in self._counted())
        peak, self._peak = self._peak, held
        # By increases: what a container used while it counted with the script's processes must not count again.
        self._cpu_seconds += sum(own.cpu_seconds - self._last_cpu_seconds.get(own, 0) for own in self._counted())
        self._last_cpu_seconds = {own: own.cpu_seconds for own in self._cgroups.values()}
        return {
            "tree_cpu_seconds": round(self._cpu_seconds, 3),
            "tree_memory_bytes": held,
            "tree_memory_peak_bytes": peak,
            "tree_container_count": len(self._cgroups),
            "tree_unfollowed_count": self.unfollowed,
        }

    def _is_unwrapped(self, words: list[str]) -> bool:
        """A wrapper has the label in its path, and the client that it becomes has it as an option."""
        if any(os.path.basename(self._folder) in word for word in words):
            return False
        call = call_in(words)
        is_work = call is not None or "".join(words[:1]).endswith("-compose")
        return bool(call and call.creates) or (is_work and not read_calls(self._folder))

    def _counted(self) -> list[Cgroup]:
        """Podman's processes descend from a script that runs it, and so count with that script's."""
        return [own for name, own in self._cgroups.items() if self.replaces_tree or name not in self._descendants]

    def _claim(self, cgroup: Cgroup, pid: int) -> bool:
        name = cgroup.container
        if name not in self._is_own:
            # The process, and the container, may be gone by the time that the engine answers.
            try:
                is_descendant = _descends(pid, self._warden)
            except psutil.NoSuchProcess:
                return False  # Another of the container's processes will tell.
            cgroup.read()
            if any(name in ids for _, ids in running(self._folder)):
                self._is_own[name], self._cgroups[name] = True, cgroup
                if is_descendant:
                    self._descendants.add(name)
            elif _age_seconds(pid) > _SETTLED_SECONDS:  # An engine lists a container only once it has started.
                self._is_own[name] = False
        return self._is_own.get(name, False)

    def _unsettled(self, pids: Iterable[int]) -> list[int]:
        now = time.monotonic()
        self._first_seen = {pid: self._first_seen.get(pid, now) for pid in pids}
        return [pid for pid, seen in self._first_seen.items() if seen == now or _is_young(pid, now - seen)]


def _descends(pid: int, ancestor: int) -> bool:
    """It looks twice, since `parents` stops in silence at one that has just ended."""
    process = psutil.Process(pid)
    with suppress(psutil.AccessDenied):  # /proc may hide an engine's daemon.
        return any(parent.pid == ancestor for _ in range(2) for parent in process.parents())
    return False


def _is_young(pid: int, known_for: float) -> bool:
    return known_for < _SETTLED_SECONDS and _age_seconds(pid) < _SETTLED_SECONDS


def _age_seconds(pid: int) -> float:
    with suppress(psutil.Error):
        return time.time() - psutil.Process(pid).create_time()
    return 0


def _cgroup_of(pid: int) -> Cgroup | None:
    with suppress(OSError):
        return Cgroup.of(Path(f"/proc/{pid}/cgroup").read_text())
    return None


def _fields(file: Path) -> dict[str, int]:
    return {name: int(number) for name, number in map(str.split, file.read_text().splitlines())}
