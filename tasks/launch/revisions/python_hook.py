"""Makes Python import a worktree's modules, where it would import the checkout's or an installed copy of them.

It is copied to a folder on PYTHONPATH as `sitecustomize.py`, beside `settings.json`. It runs in the benchmark's own
Python, which may be old, so it uses the standard library alone. Files that git does not track, such as a generated
version file, are still found where they were.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder

TYPE_CHECKING = False  # Importing `typing` would add to the start-up that is being measured.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

_INSTALLED = ("/site-packages/", "/dist-packages/")


class OwnRevision:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "settings.json")) as file:
            settings = json.load(file)
        self._strays = os.path.join(folder, "strays")
        self._own: str = settings["own"]
        self._copies: dict[str, str] = dict.fromkeys(settings["others"], self._own)
        self._packages: dict[str, str] = settings["packages"]
        self._changed = {os.path.join(self._own, name) for name in settings["changed"]}
        self._stale_before: float = settings["stale_before"]

    def counterpart(self, path: str) -> str | None:
        """Where the worktree would have it."""
        for copy, own in self._copies.items():
            rest = path[len(copy) :]
            if (path + "/").startswith(copy + "/") and not any(name in rest for name in _INSTALLED):
                return own + rest
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        if name in self._packages and any(folder in spec.origin for folder in _INSTALLED):
            self._note_installed_copy(spec, self._packages[name])
        own = self.counterpart(spec.origin if path else os.path.realpath(spec.origin))
        if own is None:
            return spec
        if not os.path.exists(own):
            if own in self._changed:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            self._note_if_stale(spec.origin)
            return spec
        moved = importlib.util.spec_from_file_location(name, own)
        if moved and moved.submodule_search_locations:
            moved.submodule_search_locations.extend(spec.submodule_search_locations or ())
        return moved

    def _note_installed_copy(self, spec: ModuleSpec, own: str) -> None:
        """Another project's package can have the same name, but not most of the same files."""
        installed = next(iter(spec.submodule_search_locations or [spec.origin or ""]))
        if os.path.isdir(own) and os.path.isdir(installed):
            names = {name for name in os.listdir(own) if name.endswith(".py")}
            if 2 * len(names & set(os.listdir(installed))) < len(names):
                return
        self._copies[installed] = own

    def _note_if_stale(self, origin: str) -> None:
        if origin.endswith(tuple(EXTENSION_SUFFIXES)) and os.stat(origin).st_ctime < self._stale_before:
            with open(self._strays, "a") as file:
                print(origin, file=file)


def _install() -> None:
    folder = os.path.dirname(__file__)
    finder = OwnRevision(folder)
    sys.meta_path.insert(0, finder)
    # For modules that only this revision has.
    sys.path.extend([own for own in (finder.counterpart(os.path.realpath(entry)) for entry in sys.path) if own])
    hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != folder])
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    _install()
