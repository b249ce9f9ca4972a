"""The digests that say which run an import is, and which of those the lake has already."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from gpulake.base.groups import grouped
from gpulake.base.text import compact_json
from gpulake.base.times import DAY, MINUTE, SECOND, from_datetime
from gpulake.schemas.records.run import Run
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.history import ImportedRun
from gpulake.tasks.results.read import Found

_DIGITS = 16
_HALF = 8  # The digest of a run from CSV has this many digits for which run it is, and as many for its figures.
_ZONES_APART = 15 * MINUTE


@dataclass(frozen=True)
class Candidate:
    run: Run
    former_digests: Collection[str] = ()
    """Those under which an earlier release would have landed it, as a part of its whole file or folder."""
    is_dated: bool = True
    row: ImportedRun | None = None
    """If it is from CSV."""
    tool_rows: Sequence[object] = ()
    repeats_within: str | None = None
    """The file or folder of a tool that repeats a setting within one launch."""


@dataclass(frozen=True)
class SortedRuns:
    new: Sequence[Candidate]
    changed: Sequence[Run]
    """Those for which the lake has other figures."""
    moved: Sequence[Run]
    """Those that the lake has at the time that another zone would give them."""
    known: int


def digest_of_result(source: Found) -> str:
    """A record has the digest that a file of it alone has."""
    return _digest([source.parsed.source]) if source.parsed.source else digest_of_files(source.documents)


def digest_of_files(documents: Sequence[Document]) -> str:
    return _digest([document.text.strip() for document in documents])


def digest_of_row(row: ImportedRun) -> str:
    figures = [
        [result.case_name, result.metric, result.stat, result.value] for _, result in sorted(row.results.items())
    ]
    return _digest_of_slot(row, row.at) + _digest(figures)[:_HALF]


def sort_out(candidates: Sequence[Candidate], landed: Sequence[str]) -> SortedRuns:
    """`landed` has the lake's units. A run's time can be its file's, so its digest alone says which it is."""
    times = dict(_digests_and_times(landed))
    by_digest = {candidate.run.run_id.rpartition("-")[2]: candidate for candidate in candidates}
    unclaimed = grouped(times.keys() - by_digest.keys(), lambda digest: digest[_HALF:])
    slots = {unit[:-_HALF] for unit in landed}

    new, changed, moved = [], [], []
    for digest, candidate in by_digest.items():
        run, slot = candidate.run, candidate.run.unit[:-_HALF]
        if digest in times:
            if candidate.is_dated and _is_another_zone(run.started_at, times[digest]):
                moved.append(run)
        elif any(former in times for former in candidate.former_digests):
            continue
        elif slot in slots:
            changed.append(run)
        elif candidate.row and any(_is_moved(candidate.row, twin, times[twin]) for twin in unclaimed[digest[_HALF:]]):
            moved.append(run)
        else:
            new.append(candidate)
            slots.add(slot)
    return SortedRuns(new, changed, moved, known=len(candidates) - len(new) - len(changed) - len(moved))


def _digests_and_times(units: Sequence[str]) -> Iterator[tuple[str, int]]:
    for unit in units:
        stamp, _, digest = unit.rpartition("/")[2].partition("-")
        if len(digest) == _DIGITS:
            yield digest, from_datetime(datetime.strptime(stamp, "%Y%m%dT%H%M%S").replace(tzinfo=UTC))


def _is_another_zone(at: int, landed_at: int) -> bool:
    """An id has its time to the second."""
    distance = abs(at // SECOND * SECOND - landed_at)
    return 0 < distance < DAY and distance % _ZONES_APART == 0


def _is_moved(row: ImportedRun, twin: str, twin_at: int) -> bool:
    """`twin` is the digest of a landed run with the same figures."""
    if not row.is_local_time or not _is_another_zone(row.at, twin_at):
        return False
    return _digest_of_slot(row, twin_at + row.at % SECOND) == twin[:_HALF]


def _digest_of_slot(row: ImportedRun, at: int) -> str:
    return _digest([row.benchmark, at, row.params_as_first_read])[:_HALF]


def _digest(content: object) -> str:
    return hashlib.sha256(compact_json(content).encode(errors="replace")).hexdigest()[:_DIGITS]
