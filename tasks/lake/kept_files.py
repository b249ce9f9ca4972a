"""The files that land with a run, without its secrets: its `output_dir`, and results that could not be read."""

import shutil
import tarfile
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from gpulake.base.folders import files_in
from gpulake.base.groups import grouped
from gpulake.base.secrets.files import MOST_UNPACKED, FileCleaner, Objection
from gpulake.base.secrets.redaction import Secrets
from gpulake.base.text import counted, quantity
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.lake.store.base import OUTPUT_ARCHIVE

_MOST_NAMED = 3
_MOST_NAMED_OBJECTIONS = 20
_OBJECTIONS: dict[Objection, str] = {
    "secret": "Left out for holding a secret that cannot be taken out",
    "too_large": f"Left out for unpacking to more than {MOST_UNPACKED >> 20} MiB, too much to search for secrets",
    "unreadable": "Left out for being an archive that cannot be opened, and so not searched for secrets",
}


def keep_files(entry: Entry, most_bytes: int, secrets: Secrets) -> list[str]:
    """It returns notes on what was left out."""
    cleaner = FileCleaner(secrets, scratch=entry.folder / "redacted")
    objections = _clean_unread_results(entry, cleaner, secrets)
    kept, too_many = _smallest_first(entry.output, most_bytes)
    notes = [_describe_excess(too_many, entry.output)] if most_bytes and too_many else []
    archive = entry.attachments / OUTPUT_ARCHIVE
    try:
        if most_bytes and kept:
            objections |= write_archive(archive, _copies(entry, kept), cleaner.clean, secrets)
    except OSError as error:
        archive.unlink(missing_ok=True)
        notes = [f"The files of output_dir could not be kept: {error.strerror}."]
    return [*notes, *describe_objections(objections)]


def write_archive(
    target: Path,
    members: Iterable[tuple[tarfile.TarInfo, Path]],
    clean: Callable[[Path], Objection | None],
    secrets: Secrets,
) -> dict[str, Objection]:
    """Each member comes with a copy of its content, which may be changed. It returns those that stay out, by name."""
    objections: dict[str, Objection] = {}
    with tarfile.open(target, "w:gz", compresslevel=3) as archive:
        for member, copy in members:
            member.name = secrets.redact_name(member.name)
            if objection := clean(copy):
                objections[member.name] = objection
                continue
            member.size = copy.stat().st_size
            with copy.open("rb") as file:
                archive.addfile(member, file)
    return objections


def describe_objections(objections: dict[str, Objection]) -> Iterator[str]:
    for objection, own in grouped(objections, objections.__getitem__).items():
        more = f", and {len(own) - _MOST_NAMED_OBJECTIONS:,} more" if len(own) > _MOST_NAMED_OBJECTIONS else ""
        yield f"{_OBJECTIONS[objection]}: {', '.join(own[:_MOST_NAMED_OBJECTIONS])}{more}."


def _clean_unread_results(entry: Entry, cleaner: FileCleaner, secrets: Secrets) -> dict[str, Objection]:
    objections: dict[str, Objection] = {}
    for path in sorted(entry.attachments.glob("result*")):
        if objection := cleaner.clean(path):
            objections[secrets.redact(path.name)] = objection
            path.unlink()
    return objections


def _smallest_first(folder: Path, most_bytes: int) -> tuple[list[Path], list[Path]]:
    """Those that fit, and the others. So one checkpoint costs no results."""
    sizes = {path: path.stat().st_size for path in files_in(folder)}
    by_size = sorted(sizes, key=lambda path: (sizes[path], path))
    fitting = sum(total <= most_bytes for total in accumulate(sizes[path] for path in by_size))
    return sorted(by_size[:fitting]), by_size[fitting:]


def _describe_excess(files: list[Path], folder: Path) -> str:
    names = ", ".join(str(path.relative_to(folder)) for path in files[-_MOST_NAMED:])
    size = quantity(sum(path.stat().st_size for path in files), "bytes")
    return f"{counted(len(files), 'file')} of output_dir ({size}) did not land, such as {names}. Raise keep_output."


def _copies(entry: Entry, files: Iterable[Path]) -> Iterator[tuple[tarfile.TarInfo, Path]]:
    """A file may be a hard link to one of the user's own."""
    copy = entry.folder / "packed-file"
    for path in files:
        shutil.copyfile(path, copy)
        member = tarfile.TarInfo(str(path.relative_to(entry.output)))
        member.mtime = int(path.stat().st_mtime)
        yield member, copy
    copy.unlink()
