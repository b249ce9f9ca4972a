"""The Docker and Podman containers that a command starts. An engine runs them outside the command's process tree.

Each tree has a folder, whose name is a label. Wrappers on PATH put that label on every container, and note each call
in the folder. This file is also their script and the warden's, so it uses the standard library alone:

    containers.py call FOLDER PROGRAM ARGUMENT...
    containers.py stop FOLDER SECONDS
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

ENGINES = ("docker", "podman")
WRAPPED = (*ENGINES, "sudo")
CALLS = "calls"
LABEL = "gpulake.tree"

_CREATING = ("run", "create")
_ENTERING = ("start", "restart", "exec", "attach")
_ORCHESTRATING = ("compose", "stack", "service", "kube", "play")
_ENGINE_VARIABLES = ("DOCKER_", "CONTAINER", "XDG_", "HOME", "PATH", "LD_LIBRARY_PATH")
_ANSWER_SECONDS = 10


class Call(NamedTuple):
    """A command line that makes an engine do work."""

    engine: list[str]
    """The words before the verb, such as `sudo docker --context gpu`."""
    verb: str
    place: int
    """Of the word after the verb."""
    env: dict[str, str]
    parent: int

    @property
    def creates(self) -> bool:
        return self.verb in _CREATING

    @property
    def orchestrates(self) -> bool:
        """Its containers take no label."""
        return self.verb in _ORCHESTRATING


def call_in(words: Sequence[str]) -> Call | None:
    """None for another program, and for a verb such as `pull` or `logs`."""
    program = next((place for place, word in enumerate(words) if os.path.basename(word) in ENGINES), len(words))
    for place in range(program + 1, len(words)):
        word, before = words[place], words[place - 1]
        if word in (*_CREATING, *_ENTERING, *_ORCHESTRATING):
            env = {name: text for name, text in os.environ.items() if name.startswith(_ENGINE_VARIABLES)}
            return Call(list(words[: place - (before == "container")]), word, place + 1, env, os.getppid())
        is_options_value = before.startswith("-") and "=" not in before
        if not (word.startswith("-") or word == "container" or is_options_value):
            return None
    return None


def read_calls(folder: str) -> list[Call]:
    with suppress(FileNotFoundError), open(os.path.join(folder, CALLS)) as file:
        return [Call(*json.loads(line)) for line in file if line.endswith("\n")]
    return []


def running(folder: str) -> Iterator[tuple[Call, list[str]]]:
    """For each engine that answers, the ids of the tree's containers."""
    for call in {str((own.engine, own.env)): own for own in read_calls(folder) if own.creates}.values():
        label = f"label={LABEL}={os.path.basename(folder)}"
        if (listed := _ask(call, "ps", "--quiet", "--no-trunc", "--filter", label)) is not None:
            yield call, listed.split()


def _ask(call: Call, *words: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command, env, nothing = [*call.engine, *words], os.environ | call.env, subprocess.DEVNULL
        return subprocess.check_output(
            command, env=env, stdin=nothing, stderr=nothing, timeout=_ANSWER_SECONDS, text=True
        )
    return None


def _call(folder: str, words: list[str]) -> None:
    # A wrapper must not find itself again, as it would under `sudo -E` or through Podman's `docker` script.
    if any(os.path.basename(word) in ENGINES for word in words):
        os.environ["PATH"] = os.pathsep.join(entry for entry in os.get_exec_path() if entry != folder)
    if call := call_in(words):
        with open(os.path.join(folder, CALLS), "a") as file:
            file.write(json.dumps(call) + "\n")
        if call.creates:
            words.insert(call.place, f"--label={LABEL}={os.path.basename(folder)}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    try:
        os.execvp(words[0], words)
    except OSError as error:
        print(f"{words[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _stop(folder: str, seconds: str) -> None:
    for call, ids in running(folder):
        if ids:
            _ask(call, "stop", "-t", seconds, *ids)


if __name__ == "__main__":
    if sys.argv[1] == "call":
        _call(sys.argv[2], sys.argv[3:])
    else:
        _stop(*sys.argv[2:])
