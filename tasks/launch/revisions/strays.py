"""Files that a side must not open, since they are another revision's code."""

import filecmp
import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_PROSE = (".md", ".rst", ".adoc", ".png", ".jpg", ".svg", ".gitignore", "LICENSE")
_NOT_THE_PROJECTS = {".git", "node_modules", "site-packages", "__pycache__"}
_MARKS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_LIBRARIES = (".so", ".jar", ".class", ".cubin", ".ptx", ".wasm")


def code_among(changed: Iterable[str]) -> list[str]:
    return [name for name in changed if not name.endswith(_PROSE)]


def needs_compiling(changed: Iterable[str]) -> bool:
    return not all(name.endswith(".py") for name in changed)


def changed_copies(changed: Sequence[str], trees: Iterable[Path]) -> Iterator[Path]:
    """Python reads a module's bytecode in its place."""
    for tree in trees:
        for path in (tree / name for name in changed):
            yield from _files_in(path) if path.is_dir() else [path]  # A submodule is one entry.
            if path.suffix == ".py":
                yield from path.with_name("__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc")


def built_files(tree: Path, tracked: set[str], with_libraries: bool) -> Iterator[Path]:
    """The programs that git does not track, and so were built from whatever was checked out then."""
    for path in _files_in(tree):
        if str(path.relative_to(tree)) not in tracked and path.is_file():
            is_library = any(suffix in _LIBRARIES for suffix in path.suffixes)
            if with_libraries if is_library else _is_compiled_program(path):
                yield path


def copies_on_path(changed: Sequence[str], own: Path, others: Sequence[Path], search_path: str) -> Iterator[Path]:
    """Scripts that were installed by copying."""
    for name in changed:
        for program in filter(
            None, (shutil.which(word, path=search_path) for word in (Path(name).name, Path(name).stem))
        ):
            if not _is_same(Path(program), own / name) and any(_is_same(Path(program), tree / name) for tree in others):
                yield Path(program)


def folders_in(tree: Path) -> Iterator[Path]:
    return (Path(folder) for folder, _, _ in os.walk(tree))


def _files_in(tree: Path) -> Iterator[Path]:
    """Without virtual environments, which hold other people's code."""
    for folder, subfolders, names in os.walk(tree):
        if _MARKS_OF_AN_ENVIRONMENT & {*subfolders, *names}:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if name not in _NOT_THE_PROJECTS]
        yield from (Path(folder, name) for name in names)


def _is_compiled_program(path: Path) -> bool:
    if os.access(path, os.X_OK) and not path.is_symlink():
        with suppress(OSError), path.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    return False


def _is_same(file: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(file, other, shallow=False)
