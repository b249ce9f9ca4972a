"""One revision's worktree, and all that keeps its benchmark on that revision's code."""

import ctypes
import json
import os
import re
import shutil
import struct
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from errno import ENOSPC
from pathlib import Path

from gpulake.base.errors import CancelledError, LaunchError, UsageError
from gpulake.tasks.lake.logs import log_tail
from gpulake.tasks.launch.cancel import Cancellation
from gpulake.tasks.launch.git import tracked_files
from gpulake.tasks.launch.local import ProcessTree, await_command
from gpulake.tasks.launch.revisions import python_hook, strays
from gpulake.tasks.launch.revisions.worktrees import Worktrees

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_REDIRECTED = ("PWD", "OLDPWD", "_", "HOME", "TMPDIR")

_IN_OPEN, _IN_ISDIR, _IN_ONESHOT = 0x20, 0x40000000, 0x80000000
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name that follows


class RevisionTree:
    def __init__(self, worktrees: Worktrees, side: str, other_side: str, commit: str, changed: Sequence[str]) -> None:
        """`changed` names the code that differs between the two revisions."""
        self.root = worktrees.add(side, commit)
        self.has_read_itself = False
        """Whether a run was seen to open any file in it."""
        self.has_read_its_build = False
        """Whether one of those was made by the build."""
        self._worktrees, self._changed = worktrees, changed
        self._others = [worktrees.repository, worktrees.path_of(other_side)]
        self._tracked = tracked_files(self.root)
        self._built: set[Path] = set()
        self._built_at = time.time()
        self._hook = worktrees.folder / f"{side}-python"
        self._hook.mkdir()
        shutil.copyfile(python_hook.__file__, self._hook / "sitecustomize.py")
        self._write_hook_settings()

    def redirected(self, text: str) -> str:
        """With each path into the user's checkout leading here, if this has it too. Untracked data stays put."""

        def moved(path: re.Match[str]) -> str:
            real = Path(os.path.realpath(path[0]))
            if not real.is_relative_to(self._worktrees.repository) or ".git" in real.parts:
                return path[0]
            own = self.root / real.relative_to(self._worktrees.repository)
            return f"{own}{'/' * path[0].endswith('/')}" if os.path.lexists(own) else path[0]

        # The checkout's own path may have spaces, so it is tried first. Any other may be a link into it.
        start = rf"(?:{re.escape(str(self._worktrees.repository))}|(?:(?<![\w./~}}])|(?<=-[IL]))/)"
        return re.sub(rf"""{start}[^\s:;,='"`$(){{}}<>|&*\0]*""", moved, text)

    def environment(self, configured: Mapping[str, str]) -> dict[str, str]:
        """The variables to set: the configured ones, and the inherited ones that lead into the checkout."""
        inherited = {name: self.redirected(text) for name, text in os.environ.items() if name not in _NOT_REDIRECTED}
        env = {
            name: text for name, text in inherited.items() if text != os.environ[name] and not name.startswith("GIT_")
        }
        env |= {name: self.redirected(text) for name, text in configured.items()}
        python_path = env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        return env | {"PYTHONPATH": os.pathsep.join(filter(None, [str(self._hook), python_path]))}

    def build(self, command: Sequence[str], folder: Path, cancelled: Cancellation) -> str | None:
        """The rest of a sentence that says what went wrong."""
        self._built_at = time.time()
        self._write_hook_settings()
        with tempfile.NamedTemporaryFile() as output, closing(ProcessTree(self._worktrees.lock)) as build:
            try:
                words = [self.redirected(word) for word in command]
                build.start(words, os.environ | self.environment({}), folder, Path(output.name))
            except LaunchError:
                return f"could not start {command[0]}. Correct `build`; it runs without a shell."
            ending, exited = await_command(build, None, cancelled, lambda: None)
            if ending.status == "cancelled":
                raise CancelledError(f"Cancelled by {cancelled.by}.")
            if ending.status != "succeeded":
                return "\n".join([f"{exited}. It ended with:", *log_tail(Path(output.name)).lines])
        (self._hook / "strays").unlink(missing_ok=True)
        self._built = {path for path in self.root.rglob("*") if str(path.relative_to(self.root)) not in self._tracked}
        return None

    @contextmanager
    def watched(self, revision: str, search_path: str) -> Iterator[None]:
        """Raises afterwards if another revision's code was opened meanwhile."""
        with (
            closing(OpenWatch(list(self._foreign_files(search_path)))) as foreign,
            closing(OpenWatch(list(strays.folders_in(self.root)))) as own,
        ):
            if not foreign.is_complete and os.path.isdir("/proc/sys/fs/inotify"):
                raise UsageError(
                    "gpulake cannot watch which files each side opens. Raise the sysctls fs.inotify.max_user_watches "
                    "and fs.inotify.max_user_instances."
                )
            yield
            opened, read = sorted(foreign.opened()), own.opened()
        self.has_read_itself |= bool(read) or not own.is_complete
        self.has_read_its_build |= any(path.suffix != ".pyc" for path in read & self._built)
        noted = self._hook / "strays"
        if stray := next(iter(opened or (noted.read_text().splitlines() if noted.exists() else ())), None):
            raise UsageError(
                f"While {revision} ran, {stray} was opened, which is not of that revision. Both sides would measure "
                "the same code. Reach the project's files by paths relative to the benchmark's `folder`, and have "
                "`build` make or install whatever is compiled."
            )

    def _foreign_files(self, search_path: str) -> Iterator[Path]:
        if not self._changed:
            return
        yield from strays.changed_copies(self._changed, self._others)
        yield from strays.copies_on_path(self._changed, self.root, self._others, search_path)
        for tree in self._others:
            built = strays.built_files(tree, tracked_files(tree), strays.needs_compiling(self._changed))
            yield from (path for path in built if path.stat().st_ctime < self._built_at)

    def _write_hook_settings(self) -> None:
        settings = {
            "own": str(self.root),
            "others": list(map(str, self._others)),
            "changed": self._changed,
            "packages": dict(self._packages()),
            "stale_before": self._built_at if strays.needs_compiling(self._changed) else 0,
        }
        (self._hook / "settings.json").write_text(json.dumps(settings))

    def _packages(self) -> Iterator[tuple[str, str]]:
        """The packages and modules that installing the repository's Python projects could provide."""
        projects = {Path(name).parent for name in self._tracked if Path(name).name in _PACKAGING_FILES}
        homes = {project / within for project in projects for within in ("", "src", "python", "lib")}
        for file in (Path(name) for name in sorted(self._tracked) if name.endswith(".py")):
            source = file.parent if file.name == "__init__.py" else file
            if source.parent in homes:
                yield source.name.removesuffix(".py"), str(self.root / source)


class OpenWatch:
    """Of files, and of the files directly in folders."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._watched: dict[int, Path] = {}
        library = ctypes.CDLL(None, use_errno=True)
        self._events = library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self.is_complete = self._events >= 0
        """False where the system's limits leave some unwatched."""
        for path in paths if self.is_complete else ():
            mask = _IN_OPEN if path.is_dir() else _IN_OPEN | _IN_ONESHOT
            watch = library.inotify_add_watch(self._events, os.fsencode(path), ctypes.c_uint32(mask))
            if watch >= 0:
                self._watched[watch] = path
            elif ctypes.get_errno() == ENOSPC:
                self.is_complete = False
                break

    def opened(self) -> set[Path]:
        """Since the last call."""
        paths = set()
        with suppress(BlockingIOError):
            while self._events >= 0:
                data, place = os.read(self._events, 1 << 20), 0
                while place < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, place)
                    place += _EVENT.size + length
                    if mask & _IN_OPEN and not mask & _IN_ISDIR:
                        paths.add(self._watched[watch] / os.fsdecode(data[place - length : place].rstrip(b"\0")))
        return paths

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
