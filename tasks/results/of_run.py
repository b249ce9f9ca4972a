"""The results of a run that gpulake launched, and the measured phase that follows from them."""

import re
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import dateutil.tz

from gpulake.base.secrets.redaction import Secrets
from gpulake.base.times import SECOND, Window, format_duration
from gpulake.schemas.choices import ReaderName
from gpulake.schemas.config.benchmark import LARGEST_RESULT_BYTES, Benchmark, Results
from gpulake.schemas.records.declaring import adapter_of
from gpulake.schemas.records.measurements import Health
from gpulake.schemas.records.steps import Launch, ToolResults
from gpulake.schemas.records.training import StepRow
from gpulake.schemas.templates import Parameters, fill
from gpulake.tasks.engine import task
from gpulake.tasks.lake.arrivals import ARRIVALS
from gpulake.tasks.lake.spool import Entry
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, varying
from gpulake.tasks.results.read import DETECTED_READERS, candidates, choose, for_tools, parse, tool_results
from gpulake.tasks.results.training import TRAINING, joined, read_training
from gpulake.tasks.results.training.phases import Occasion

_CLOCK_SLACK = 2 * SECOND
_LARGEST_UNASKED = 32 << 20
_MOST_KEPT_FILES = 20
_TAIL_BYTES = 4096


@dataclass(frozen=True)
class _Stamp:
    modified: int
    size: int
    tail_checksum: int


class ResultFiles:
    """Made before the command starts, so that what an earlier run left at the path is never read as this one's."""

    def __init__(
        self, benchmark: Benchmark, values: Parameters, entry: Entry, secrets: Secrets, is_late: bool = False
    ) -> None:
        """One that `is_late` is made after a crash, and can trust only what is in the run's own `output_dir`."""
        self._benchmark = benchmark
        self._settings = benchmark.results or Results()
        self._attachments, self._journals, self._secrets = entry.attachments, entry.journals, secrets
        self._output = Path(str(values["output_dir"]))
        self._path = benchmark.folder / fill(self._settings.path or "{{ output_dir }}", values)
        is_trusted = is_late and self._path.is_relative_to(str(values["output_dir"]))
        self._before = {} if is_trusted else {path: _stamp(path) for path in self._files()}

    def remember_in(self, folder: Path) -> None:
        """For a run that may outlive its gpulake. The next one takes from there what the files were like at first."""
        file, stamps = folder / "result-stamps.json", adapter_of(dict[Path, _Stamp | None])
        if file.exists():
            self._before = stamps.validate_json(file.read_bytes())
        else:
            file.write_bytes(stamps.dump_json(self._before))

    @task
    def read_results(self, launch: Launch) -> list[ToolResults]:
        """One for each run that the tool reports, and at least one."""
        if not launch.has_run:
            return [ToolResults()]
        zone = dateutil.tz.gettz(launch.time_zone) if launch.time_zone else None
        like = Document(self._path, zone, self._settings.metrics, 0, launch.lifetime, self._benchmark.warmup)
        files = self._new_documents(like)
        log = replace(like, path=self._attachments / "command.log", arrival_journal=self._journals / ARRIVALS)
        logs = [log] if log.path.exists() and log.path.stat().st_size > 0 else []
        reader: str = self._settings.reader or "detected"
        runs, problem = [], None
        try:
            if chosen := self._choose(for_tools(files, self._path), [] if self._settings.path else logs):
                reader = chosen[0]
                runs = [source.parsed for source in parse(*chosen)]
        except UnreadableError as error:
            problem = str(error)
        if len(runs) > 1:
            return self._of_several(reader, runs, launch)

        others = [replace(like, path=path) for path in candidates(self._output) if path.is_file()]
        everything = {document.path: document for document in (*others, *files, *logs)}
        has_steps = any(isinstance(row, StepRow) for run in runs for row in run.tool_rows[:1])
        training = read_training(list(everything.values()), Occasion(launch.lifetime, like.warmup), not has_steps)
        if training.parsed and not (runs or self._settings.reader):
            reader, problem = TRAINING, None
        parts = [*runs, *([replace(training.parsed, window=None)] if training.parsed else [])]
        tool = self._with_window(reader, joined(parts), launch) if parts else ToolResults()
        if problem or training.problems:
            detail = " ".join(
                filter(
                    None, [problem, *training.problems[:1], self._keep(for_tools(files, self._path)) if problem else ""]
                )
            )
            health = tool.health or Health(source="results", query=reader, status="failed")
            tool = replace(
                tool, health=replace(health, status="partial" if parts and not problem else "failed", detail=detail)
            )
        tool = replace(tool, is_profiled=training.is_profiled)
        return [tool if tool.measured else _after_warmup(tool, launch, self._benchmark.warmup)]

    def _of_several(self, reader: str, runs: list[Parsed], launch: Launch) -> list[ToolResults]:
        names = varying(runs)
        return [
            replace(
                self._with_window(reader, parsed, launch),
                params={name: value for name, value in parsed.params.items() if name in names},
            )
            for parsed in runs
        ]

    def _with_window(self, reader: str, parsed: Parsed, launch: Launch) -> ToolResults:
        tool = tool_results(reader, parsed, self._settings.max_error_ratio)
        if parsed.window:
            if measured := _within_launch(parsed.window, launch):
                return replace(tool, measured=measured, window_from="tool", warmed_up=parsed.warmed_up)
            said = f"The tool says that it measured from {parsed.window}"
            tool = replace(tool, notes=[*tool.notes, f"{said}, when the command was not running. That is ignored."])
        return tool

    def _choose(self, files: list[Document], log: list[Document]) -> tuple[ReaderName, list[Document]] | None:
        """Among the new files, or else in the command's log. None if nothing was asked for, and nothing is found."""
        settings, is_asked_for = self._settings, self._benchmark.results is not None
        places = [log] if settings.reader == "regex" and log else [files, log]
        for documents in places:
            if not is_asked_for:  # Then the look is a quick one.
                documents = [document for document in documents if document.path.stat().st_size < _LARGEST_UNASKED]
            if chosen := choose(documents, settings.reader):
                return chosen
        if is_asked_for:
            raise UnreadableError(self._why_nothing(files))
        return None

    def _files(self) -> list[Path]:
        if "*" in self._path.name and not self._path.exists():
            return sorted(self._path.parent.glob(self._path.name))
        return candidates(self._path)

    def _new_documents(self, like: Document) -> list[Document]:
        paths = []
        for path in self._files():
            before, after = self._before.get(path), _stamp(path)
            if after is None or after == before:
                continue
            skip = 0
            if before and after.size > before.size and before.tail_checksum == _tail_checksum(path, before.size):
                skip = before.size  # Tools such as SGLang's append to their file.
            paths.append(replace(like, path=path, skip=skip))
        return paths

    def _why_nothing(self, files: list[Document]) -> str:
        if not files:
            return f"No new result file is at {self._settings.path or '{{ output_dir }}'}. Check results.path."
        names = ", ".join(document.path.name for document in files[:5])
        return f"None of {names} is a whole result of {self._settings.reader or ', '.join(DETECTED_READERS)}."

    def _keep(self, files: list[Document]) -> str:
        kept = []
        for index, document in enumerate(files[:_MOST_KEPT_FILES]):
            with suppress(OSError):
                if document.path.stat().st_size <= LARGEST_RESULT_BYTES:
                    # Never as .parquet, which a glob over the lake would pick up.
                    name = re.sub(r"[^A-Za-z0-9._-]", "_", self._secrets.redact(document.path.name))
                    kept.append(f"result{index or ''}-{name}".replace(".parquet", "_parquet"))
                    shutil.copyfile(document.path, self._attachments / kept[-1])
        return f"Kept beside the run's log: {', '.join(kept)}." if kept else ""


def _within_launch(told: Window, launch: Launch) -> Window | None:
    """The phase that the tool says it measured, cut to the command's life. None if the two disagree."""
    lifetime = launch.lifetime
    inside = Window(max(told.start, lifetime.start), min(told.end, lifetime.end + launch.resolution - 1))
    overhang = max(inside.start - told.start, told.end - inside.end)
    return inside if inside.seconds > 0 and overhang <= _CLOCK_SLACK else None


def _after_warmup(tool: ToolResults, launch: Launch, warmup: int) -> ToolResults:
    """For a tool that gives no measured phase of its own."""
    if not warmup:
        return tool
    measured = Window(launch.lifetime.start + warmup, launch.lifetime.end)
    if measured.seconds > 0:
        return replace(tool, measured=measured, window_from="warmup", warmed_up=True)
    note = f"The command ended within its warmup of {format_duration(warmup)}, so all of it is measured."
    return replace(tool, notes=[*tool.notes, note])


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
        return _Stamp(status.st_mtime_ns, status.st_size, _tail_checksum(path, status.st_size))
    except OSError:
        return None


def _tail_checksum(path: Path, size: int) -> int:
    with path.open("rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        return zlib.crc32(file.read(min(size, _TAIL_BYTES)))
