"""A small process that stands between gpulake and a command, and answers for all that the command starts.

It adopts orphans, so nothing escapes by forking twice or leaving the session, and it reaps them, so the kernel
charges their CPU time to it. It ends them all when the command exits, when asked, or when its input closes,
which happens however gpulake dies. Containers that the command started are stopped too.

Input: a line of JSON that describes the command; then any line, to stop it. Output: a line of JSON an event.
It runs as a script, on the standard library alone.
"""

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 5
_ORPHANED_GRACE_SECONDS = 1


class Tree:
    def __init__(self, root: int) -> None:
        self.root = root
        self.exit_code: int | None = None
        self.ended = 0.0

    def reap(self) -> bool:
        """Collect the processes that have ended, and say whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self.root:
                self.exit_code, self.ended = os.waitstatus_to_exitcode(status), time.monotonic()

    def end(self, grace: float) -> None:
        deadline = time.monotonic() + grace
        asked: set[int] = set()
        while self.reap():
            overdue = time.monotonic() > deadline
            for pid in self._members() - (set() if overdue else asked):
                asked.add(pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
            time.sleep(0.02)

    def _members(self) -> set[int]:
        if not os.path.isdir("/proc/self"):
            return {-self.root}  # the process group is all that can be found
        children: dict[int, list[int]] = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                children.setdefault(int(stat.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        below = children.pop(os.getpid(), [])
        for pid in below:
            below.extend(children.pop(pid, []))
        return set(below)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _tell(**event: object) -> None:
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(event).encode() + b"\n")


def _own_peak_bytes() -> int:
    with suppress(OSError), open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
    return 0


def main() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    _tell(ready=True)
    line = sys.stdin.buffer.readline()
    if not line:
        return
    order = json.loads(line)
    try:
        _watch(order, signals)
    finally:
        shutil.rmtree(os.path.dirname(order["containers"]["calls"]), ignore_errors=True)


def _stop_containers(containers: dict[str, Any], grace: int) -> None:
    if os.path.exists(containers["calls"]):
        subprocess.run([*containers["stop"], str(grace)], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def _watch(order: dict[str, Any], signals: int) -> None:
    started = time.monotonic()
    try:
        with open(order["log"], "ab") as log:
            command = subprocess.Popen(
                order["command"],
                cwd=order["folder"],
                env=order["env"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
    except (OSError, ValueError) as error:
        _tell(error=getattr(error, "strerror", None) or str(error))
        return
    _tell(pid=command.pid, at=started)

    tree, grace = Tree(command.pid), _GRACE_SECONDS
    while tree.reap() and tree.exit_code is None:
        if 0 in select.select([0, signals], [], [])[0]:
            grace = _GRACE_SECONDS if os.read(0, 64) else _ORPHANED_GRACE_SECONDS
            break
        if set(os.read(signals, 4096)) - {signal.SIGCHLD}:
            break
    # Podman's helpers are in the tree, and are needed to stop its containers. A client may start one more meanwhile.
    _stop_containers(order["containers"], grace)
    tree.end(grace)
    _stop_containers(order["containers"], 0)

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    largest = usage.ru_maxrss * (1024 if sys.platform == "linux" else 1)
    _tell(
        exit_code=tree.exit_code,
        at=tree.ended,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        # A command starts as a copy of this process, and the kernel counts that in its peak.
        largest_process_bytes=largest if largest > _own_peak_bytes() else None,
    )
    sys.stdin.buffer.read()  # Stay until gpulake has taken its last sample.


if __name__ == "__main__":
    main()
