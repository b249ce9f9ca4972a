"""CPU, memory and I/O of all the descendants of a warden."""

import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

# Telling shared memory from private walks a process's page tables. It may take this share of a core, after
# an allowance that keeps short jobs exact.
_EXACT_SHARE = 0.003
_EXACT_ALLOWANCE_SECONDS = 0.05

_THREADS_AT_A_TIME = 64  # A server can have hundreds, which then take turns.
_NANOSECONDS = 1e9


@dataclass
class _Member:
    process: psutil.Process
    parent: int
    resident: int = 0
    shared: int | None = None
    """The part of `resident` that other members count."""
    high_water: int = 0


class _RisingTotal:
    """A total that keeps what it had counted when a process goes without its parent collecting it."""

    def __init__(self, baseline: float) -> None:
        self._raw, self.total = baseline, 0.0

    def update(self, raw: float) -> float:
        self.total += max(raw - self._raw, 0)
        self._raw = raw
        return self.total


class TreeMeter:
    """The kernel adds a reaped process's totals to its parent's, so short-lived children are never missed."""

    def __init__(self, warden: int, has_begun: bool = False) -> None:
        """For a tree that `has_begun` already, what it has used so far counts too."""
        self._has_begun = has_begun
        self._warden = psutil.Process(warden)
        self._members: dict[int, _Member] = {}  # parents before their children
        self._known: set[int] = set()
        self._newest_pid = b""
        self._allowance, self._topped_up = _EXACT_ALLOWANCE_SECONDS, time.monotonic()
        self._peak = 0
        self._counters: dict[str, _RisingTotal] = {}
        self._waits = WaitMeter()

    @property
    def is_over(self) -> bool:
        return not self._warden.is_running()

    @property
    def processes(self) -> list[psutil.Process]:
        return [member.process for member in self._members.values()]

    def poll_memory(self, exact: bool = False) -> int:
        """The memory that the tree holds now, with what its processes share counted once."""
        changed = self._discover()
        changed |= self._read_resident()
        if len(self._members) == 1:
            next(iter(self._members.values())).shared = 0
        elif self._members and (changed or exact):
            self._read_shared()
        held = sum(max(m.resident - m.shared, 0) for m in self._members.values() if m.shared is not None)
        self._peak = max(self._peak, held)
        return held

    def read(self) -> dict[str, float]:
        held = self.poll_memory(exact=True)
        readings: dict[str, float] = {"tree_process_count": len(self._members)}
        if self._peak or not self._counters:  # Having seen no process says nothing about its peak.
            readings["tree_memory_peak_bytes"] = max(self._peak, self._new_high_water())
        readings["tree_memory_bytes"] = self._peak = held
        for _ in range(3):
            with suppress(psutil.NoSuchProcess):  # A process that ends during the reading would be miscounted.
                for name, raw in self._totals().items():
                    baseline = 0 if self._has_begun else raw
                    readings[name] = self._counters.setdefault(name, _RisingTotal(baseline)).update(raw)
                break
            self.poll_memory()
        waited = self._waits.read(self._members)
        if waited is not None:
            readings["tree_cpu_wait_seconds"] = waited
        return readings

    def _totals(self) -> dict[str, float]:
        own = self._warden.cpu_times()
        processes = self.processes
        cpu = own.children_user + own.children_system + sum(sum(process.cpu_times()[:4]) for process in processes)
        totals = {"tree_cpu_seconds": round(cpu, 3)}
        with suppress(psutil.AccessDenied, AttributeError, ValueError):
            counters = [process.io_counters() for process in (self._warden, *processes)]
            totals["tree_disk_read_bytes"] = sum(counter.read_bytes for counter in counters)
            totals["tree_disk_written_bytes"] = sum(counter.write_bytes for counter in counters)
        return totals

    def _discover(self) -> bool:
        """Look only at new process ids, and only if the kernel has handed any out."""
        with suppress(OSError), open("/proc/loadavg", "rb", buffering=0) as file:
            newest = file.read().split()[-1]
            if newest == self._newest_pid:
                return False
            self._newest_pid = newest
        pids = set(psutil.pids())
        strangers = {}
        for pid in pids - self._known:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                strangers[pid] = _Member(process, process.ppid())
        ended = pids - self._known - strangers.keys()
        for orphan in (stranger for stranger in strangers.values() if stranger.parent in ended):
            with suppress(psutil.Error):
                orphan.parent = orphan.process.ppid()  # It was read before its parent's end, and has another now.
        self._known = pids
        before = len(self._members)
        while kin := [pid for pid, m in strangers.items() if m.parent == self._warden.pid or m.parent in self._members]:
            self._members |= {pid: strangers.pop(pid) for pid in kin}
        return len(self._members) > before

    def _read_resident(self) -> bool:
        """Says whether a process has ended, or has begun to count."""
        changed = False
        sizes: dict[int, tuple[int, int]] = {}
        for pid, member in list(self._members.items()):
            try:
                memory = member.process.memory_info()
            except psutil.Error:
                del self._members[pid]
                changed = True
                continue
            sizes[pid], member.resident = (memory.rss, memory.vms), memory.rss
            # Between vfork and exec a child shows its parent's memory as its own.
            if member.shared is None and sizes[pid] != sizes.get(member.parent):
                member.shared = min(memory.rss, sizes.get(member.parent, (0, 0))[0])  # the most that it can be
                changed = True
        return changed

    def _read_shared(self) -> None:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._topped_up) * _EXACT_SHARE, _EXACT_ALLOWANCE_SECONDS)
        self._topped_up = now
        if self._allowance <= 0:
            return
        began = time.thread_time()
        counted = [member for member in self._members.values() if member.shared is not None and member.resident]
        with suppress(psutil.Error, AttributeError):
            memories = [member.process.memory_full_info() for member in counted]
            # If one let go of memory meanwhile, the later ones were given its share a second time.
            if all(m.process.memory_info().rss >= 0.95 * m.resident for m in counted):
                for member, memory in zip(counted, memories, strict=True):
                    member.resident, member.shared = memory.rss, max(memory.rss - memory.pss, 0)
        self._allowance -= time.thread_time() - began

    def _new_high_water(self) -> int:
        """The highest peak that the kernel has recorded for one process since the last reading."""
        highest = 0
        for pid, member in self._members.items():
            with suppress(OSError, IndexError), open(f"/proc/{pid}/status", "rb", buffering=0) as file:
                mark = int(file.read().partition(b"VmHWM:")[2].split(maxsplit=1)[0]) * 1024
                if mark > member.high_water:
                    member.high_water, highest = mark, max(highest, mark)
        return highest


class WaitMeter:
    """A thread's wait since it was last read is lost when it ends, so the total is a lower bound."""

    def __init__(self) -> None:
        self._is_offered = bool(_waited("/proc/self") is not None)
        self._is_first = True
        self._seen: dict[str, int] = {}
        self._turns: deque[str] = deque()
        self._total = 0

    def read(self, pids: Iterable[int]) -> float | None:
        """Seconds since the first reading."""
        if not self._is_offered:
            return None
        if len(self._turns) < _THREADS_AT_A_TIME:
            self._list_threads(pids)
        count = len(self._turns) if self._is_first else min(len(self._turns), _THREADS_AT_A_TIME)
        for _ in range(count):
            thread = self._turns.popleft()
            waited = _waited(thread)
            if waited is None:
                continue
            if not self._is_first:
                self._total += max(waited - self._seen.get(thread, 0), 0)
            self._seen[thread] = waited
        self._is_first = False
        return self._total / _NANOSECONDS

    def _list_threads(self, pids: Iterable[int]) -> None:
        threads = []
        for pid in pids:
            with suppress(OSError):
                threads += [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
        self._seen = {thread: self._seen[thread] for thread in threads if thread in self._seen}
        self._turns.extend(set(threads) - set(self._turns))


def _waited(folder: str) -> int | None:
    """Nanoseconds. A kernel that keeps no count has no such file, or counts no turns on a CPU."""
    try:
        with open(f"{folder}/schedstat", "rb", buffering=0) as file:
            _, waited, turns = map(int, file.read(100).split())
    except (OSError, ValueError):
        return None
    return waited if turns else None
