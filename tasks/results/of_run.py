"""The results of a run that gpulake launched, and the measured phase that follows from them."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpulake.base.times import SECOND, Window, format_duration
from gpulake.schemas.config.benchmark import Benchmark, Results
from gpulake.schemas.records.run import Health, Run
from gpulake.schemas.templates import Parameters, fill
from gpulake.tasks.engine import task
from gpulake.tasks.results.document import LARGEST_FILE, Document, Parsed, UnreadableError
from gpulake.tasks.results.read import READERS, candidates, choose, judge_errors, parse

_CLOCK_SLACK = 2 * SECOND
_LARGEST_UNASKED = 32 << 20
_MOST_KEPT_FILES = 20
_TAIL_BYTES = 4096


@dataclass(frozen=True)
class _Stamp:
    modified: int
    size: int
    tail: bytes


class ResultFiles:
    """Made before the command starts, so that what an earlier run left at the path is never read as this one's."""

    def __init__(self, benchmark: Benchmark, values: Parameters, attachments: Path, is_late: bool = False) -> None:
        """One that `is_late` is made after a crash, and can trust only what is in the run's own `output_dir`."""
        self._benchmark, self._settings, self._attachments = (
            benchmark,
            benchmark.results or Results(),
            attachments,
        )
        self._path = benchmark.folder / fill(self._settings.path or "{{ output_dir }}", values)
        is_trusted = is_late and self._path.is_relative_to(str(values["output_dir"]))
        self._before = {path: stamp for path in self._files() if not is_trusted and (stamp := _stamp(path))}

    @task
    def read_results(self, run: Run) -> None:
        parsed, run.has_read_results = self._read(run), True
        if parsed:
            run.results, run.notes = parsed.results, run.notes + parsed.notes
            judge_errors(run, self._settings.max_error_ratio)
        _set_window(run, parsed, self._benchmark.warmup)

    def _read(self, run: Run) -> Parsed | None:
        settings = self._settings
        files = self._new_documents()
        printed = self._attachments / "command.log"
        log = [Document(printed, figures=settings.metrics)] if printed.exists() and not settings.path else []
        health = Health(source="results", query=settings.reader or "detected", status="failed")
        try:
            places = [log] if settings.reader == "regex" and log else [files, log]
            if self._benchmark.results is None:  # Nothing was asked for, so the look is a quick one.
                places = [[one for one in place if one.path.stat().st_size < _LARGEST_UNASKED] for place in places]
            if not (chosen := next(filter(None, (choose(place, settings.reader) for place in places)), None)):
                if self._benchmark.results is None:
                    return None
                raise UnreadableError(self._why_nothing(files))
            health.query = chosen[0]
            parsed = parse(*chosen)
        except UnreadableError as error:
            health.detail = f"{error} {self._keep(files)}".strip()
            run.sources.append(health)
            return None
        health.row_count, health.flagged = len(parsed.results), sum(bool(one.flag) for one in parsed.results)
        odd = next((one for one in parsed.results if one.flag == "not_a_number"), None)
        health.status, health.detail = (
            ("partial", f'{odd.metric} is "{odd.raw_value}", which is no number.') if odd else ("ok", None)
        )
        run.sources.append(health)
        return parsed

    def _files(self) -> list[Path]:
        if "*" in self._path.name and not self._path.exists():
            return sorted(self._path.parent.glob(self._path.name))
        return candidates(self._path)

    def _new_documents(self) -> list[Document]:
        found = []
        for path in self._files():
            before, now = self._before.get(path), _stamp(path)
            if now and now != before:
                # Tools such as SGLang's append to their file.
                has_grown = before and now.size > before.size and before.tail == _tail(path, before.size)
                found.append(
                    Document(path, figures=self._settings.metrics, skip=before.size if before and has_grown else 0)
                )
        return found

    def _why_nothing(self, files: list[Document]) -> str:
        if not files:
            return f"No new result file is at {self._settings.path or '{{ output_dir }}'}. Check results.path."
        names = ", ".join(document.path.name for document in files[:5])
        return f"None of {names} is a whole result of {self._settings.reader or ', '.join(list(READERS)[:-2])}."

    def _keep(self, files: list[Document]) -> str:
        kept = []
        for index, document in enumerate(files[:_MOST_KEPT_FILES]):
            with suppress(OSError):
                if document.path.stat().st_size <= LARGEST_FILE:
                    # Never as .parquet, which a glob over the lake would pick up.
                    name = "".join(
                        c if c.isascii() and (c.isalnum() or c in "._-") else "_" for c in document.path.name
                    )
                    kept.append(f"result{index or ''}-{name}".replace(".parquet", "_parquet"))
                    shutil.copyfile(document.path, self._attachments / kept[-1])
        return f"Kept beside the run's log: {', '.join(kept)}." if kept else ""


def _set_window(run: Run, parsed: Parsed | None, warmup: int) -> None:
    lifetime = run.lifetime
    if parsed and (told := parsed.window):
        inside = Window(max(told.start, lifetime.start), min(told.end, lifetime.end + run.resolution - 1))
        if inside.seconds > 0 and max(inside.start - told.start, told.end - inside.end) <= _CLOCK_SLACK:
            run.measured, run.window_from, run.warmed_up = inside, "tool", parsed.warmed_up
            run.ended_at = max(lifetime.end, inside.end)
            return
        run.notes.append(
            f"The tool says that it measured from {told}, when the command was not running. That is ignored."
        )
    if warmup and lifetime.start + warmup < lifetime.end:
        run.measured, run.window_from, run.warmed_up = (
            Window(lifetime.start + warmup, lifetime.end),
            "warmup",
            True,
        )
    elif warmup:
        run.notes.append(f"The command ended within its warmup of {format_duration(warmup)}, so all of it is measured.")


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
        return _Stamp(status.st_mtime_ns, status.st_size, _tail(path, status.st_size))
    except OSError:
        return None


def _tail(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        return file.read(min(size, _TAIL_BYTES))
