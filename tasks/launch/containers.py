"""The wrappers through which a command's containers become known. `gpulake.base.containers` says how."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpulake.base import containers

_SCRIPT = [sys.executable, "-I", "-S", containers.__file__]


def wrapped(command: Sequence[str], env: Mapping[str, str], folder: Path) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. They stay as they are on a machine that has no engine."""
    search_path = env.get("PATH", os.defpath)
    programs = {name: path for name in containers.WRAPPED if (path := shutil.which(name, path=search_path))}
    is_by_full_path = "/" in command[0] and Path(command[0]).name in containers.WRAPPED
    if not is_by_full_path and not programs.keys() & set(containers.ENGINES):
        return list(command), dict(env)
    folder.mkdir(mode=0o700)
    call = [*_SCRIPT, "call", str(folder)]
    for name, path in programs.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([*call, path])} "$@"\n')
        (folder / name).chmod(0o700)
    return [*call, *command] if is_by_full_path else list(command), {
        **env,
        "PATH": f"{folder}{os.pathsep}{search_path}",
    }


def stop_command(folder: Path) -> list[str]:
    """It takes one more word: the seconds that a container has to end before it is killed."""
    return [*_SCRIPT, "stop", str(folder)]
