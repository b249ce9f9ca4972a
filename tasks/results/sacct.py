"""What `sacct --parsable2` prints, as jobs."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo

from gpulake.base.errors import UsageError
from gpulake.base.times import SECOND, from_datetime, is_plausible
from gpulake.schemas.records.job import SlurmJob

FIELDS = (
    *("JobIDRaw", "JobID", "User", "Account", "Partition", "State", "Submit", "Start", "End", "ElapsedRaw"),
    *("TimelimitRaw", "NodeList", "AllocTRES", "ReqTRES", "Eligible", "JobName"),
)
COMMAND = ("sacct", "--allusers", "--allocations", "--duplicates", "--parsable2", f"--format={','.join(FIELDS)}")

_WITHOUT_A_HEADER = (FIELDS, tuple(name for name in FIELDS if name not in ("ReqTRES", "Eligible")))
_JOB_ID = r"\d+(?:_\d+|_\[[\d,:%.-]*\]?|\+\d+)?(?:\.[\w+-]+)?"
_DELIMITER = r"[^\w \"]+?"
_FREE_TEXT = {"comment", "admincomment", "systemcomment", "constraints", "submitline", "workdir", "extra"}
_NO_TIME = ("", "Unknown", "None")
_NO_LIMIT = ("", "UNLIMITED", "Partition_Limit", "INVALID")
_LIST_AGAIN = f"List the jobs with `{' '.join(COMMAND)}`."


def is_listing(opening: str) -> bool:
    """A history of results can have a column JobID too, but it has none of Slurm's others."""
    first_line = opening.lstrip().partition("\n")[0]
    words = set(re.findall(r"\w+", first_line.lower()))
    if words & {"jobid", "jobidraw"}:
        return len(words & {name.lower() for name in (*FIELDS, "AllocCPUS", "ExitCode")}) >= 4
    has_state = re.search(
        r"\b(COMPLETED|RUNNING|PENDING|CANCELLED|FAILED|TIMEOUT|REQUEUED|NODE_FAIL|PREEMPTED)\b", first_line
    )
    return bool(re.match(rf"{_JOB_ID}[^\w .:/-]", first_line) and has_state and len(words) >= 6)


def read_listing(text: str, source: str, zone: tzinfo, listed_at: int | None = None) -> list[SlurmJob]:
    """Steps are left out. Without `listed_at`, the listing is as old as the last moment that it tells of."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        return []
    header, delimiter = _columns_of(lines[0][1], source, zone)
    has_header = not re.match(r"\d", lines[0][1].lstrip(' "'))
    if not has_header and all(line.endswith(delimiter) for _, line in lines):  # --parsable, not --parsable2
        header = [*header, ""]
    jobs, clusters = [], set()
    for number, line in _with_names_rejoined(lines[has_header:], header, delimiter):
        if has_header and line == lines[0][1]:  # Listings were put end to end.
            continue
        try:
            fields = _split(line, header, delimiter)
            if "." not in (fields.get("jobid") or fields["jobidraw"]).partition("[")[0]:
                jobs.append(_job_of(fields, zone))
                clusters.add(fields.get("cluster"))
        except ValueError as error:
            raise UsageError(f"Line {number:,} of {source} is no job of sacct's: {error}. {_LIST_AGAIN}") from None
    if len(clusters) > 1:
        raise UsageError(f"{source} has the jobs of {len(clusters)} clusters, whose ids can clash. List one at a time.")
    listed_at = listed_at or max((job.known_until for job in jobs), default=0)
    return [job if job.ended_at else replace(job, known_until=listed_at) for job in jobs]


def _columns_of(line: str, source: str, zone: tzinfo) -> tuple[Sequence[str], str]:
    """In lower case, and their delimiter."""
    between = re.match(rf'"?\w+"?({_DELIMITER})"?\w', line.strip())
    if not between:
        raise UsageError(f"{source} has no delimiter between its columns, and sacct cuts those short. {_LIST_AGAIN}")
    delimiter = between[1]
    if not line.lstrip(' "')[0].isdigit():
        header = [name.strip(' "').lower() for name in line.split(delimiter)]
        missing = [name for name in ("Submit", "Start", "End") if name.lower() not in header]
        if missing := missing + ["JobIDRaw"] * {"jobid", "jobidraw"}.isdisjoint(header):
            raise UsageError(f"{source} has no column {' or '.join(missing)}. {_LIST_AGAIN}")
        return header, delimiter
    for layout in _WITHOUT_A_HEADER:
        header = [name.lower() for name in layout]
        try:
            _job_of(_split(line, header, delimiter), zone)
        except ValueError:
            continue
        return header, delimiter
    raise UsageError(f"{source} has no header, and its columns are not in the usual order. {_LIST_AGAIN}")


def _with_names_rejoined(
    lines: Sequence[tuple[int, str]], header: Sequence[str], delimiter: str
) -> Iterator[tuple[int, str]]:
    """A job's name can have a line break."""
    start, record = lines[0] if lines else (0, "")
    for number, line in lines[1:]:
        if header[-1] == "jobname" and delimiter not in line and not line.isdigit():
            record += f"\n{line}"
            continue
        yield start, record
        start, record = number, line
    if record:
        yield start, record


def _split(line: str, header: Sequence[str], delimiter: str) -> dict[str, str]:
    """sacct quotes nothing, so the fields that are left over are parts of the job's name. A spreadsheet does quote."""
    is_quoted = delimiter == "," or (line.startswith('"') and len(delimiter) == 1)
    values = next(csv.reader([line], delimiter=delimiter)) if is_quoted else line.split(delimiter)
    spare = len(values) - len(header)
    if spare > 0 and "jobname" in header and not is_quoted and _FREE_TEXT.isdisjoint(header):
        place = header.index("jobname")
        values[place : place + spare + 1] = [delimiter.join(values[place : place + spare + 1])]
    if len(values) != len(header):
        why = ", since a field holds the delimiter" if spare > 0 else ""
        raise ValueError(f"it has {len(values)} fields where there are {len(header)} columns{why}")
    return dict(zip(header, values, strict=True))


def _job_of(fields: Mapping[str, str], zone: tzinfo) -> SlurmJob:
    listed_id = fields.get("jobid") or fields["jobidraw"]
    state = fields.get("state", "").partition(" ")[0]
    if not re.fullmatch(_JOB_ID, listed_id):
        raise ValueError(f'"{listed_id}" is not the id of a job')
    if not re.fullmatch("[A-Z_]*", state):
        raise ValueError(f'"{state}" is not the state of a job')
    submitted, eligible, started, ended = (
        _time(fields.get(name, ""), zone) for name in ("submit", "eligible", "start", "end")
    )
    if submitted is None:
        raise ValueError("it has no time of submission")
    nodes = fields.get("nodelist") or None
    if nodes == "None assigned" or state == "PENDING":  # One that was cancelled as it waited has a start.
        started = nodes = None
    elapsed = _seconds(fields.get("elapsedraw"), 1, fields.get("elapsed"))
    if started and ended and elapsed is None:
        elapsed = (ended - started) / SECOND
    resources = resources_in(fields.get("alloctres") or fields.get("reqtres") or "")
    typed = {name.removeprefix("gres/gpu:"): count for name, count in resources.items() if name.startswith("gres/gpu:")}
    return SlurmJob(
        job_id=fields.get("jobidraw") or listed_id,
        listed_id=listed_id,
        job_name=fields.get("jobname"),
        user=fields.get("user") or None,
        account=fields.get("account") or None,
        partition=fields.get("partition") or None,
        state=state or None,
        submitted_at=submitted,
        started_at=started,
        ended_at=ended,
        known_until=ended or (started + round((elapsed or 0) * SECOND) if started else submitted),
        wait_seconds=max(started - (eligible or submitted), 0) / SECOND if started else None,
        elapsed_seconds=elapsed if started else None,
        time_limit_seconds=_seconds(fields.get("timelimitraw"), 60, fields.get("timelimit")),
        task_count=_task_count(listed_id),
        gpus=resources.get("gres/gpu", sum(typed.values())) if resources else None,
        gpu_type=next(iter(typed)) if len(typed) == 1 else None,
        cpus=resources.get("cpu"),
        memory_bytes=resources.get("mem"),
        nodes=nodes,
    )


def _time(text: str, zone: tzinfo) -> int | None:
    if text in _NO_TIME:
        return None
    try:
        at = int(text) * SECOND if re.fullmatch(r"\d{9,}", text) else from_datetime(datetime.fromisoformat(text), zone)
    except ValueError:
        at = -1
    if not is_plausible(at):
        raise ValueError(f'"{text}" is not a time. Unset SLURM_TIME_FORMAT')
    return at


def _seconds(raw: str | None, unit_seconds: int, written: str | None) -> float | None:
    """From a count of units, or else from `[DAYS-][HOURS:]MINUTES:SECONDS`."""
    text = raw or written or ""
    if text in _NO_LIMIT:
        return None
    if raw and raw.isdigit():
        return int(raw) * unit_seconds
    parts = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    if not parts:
        raise ValueError(f'"{text}" is not a length of time')
    return sum(int(count or 0) * size for count, size in zip(parts.groups(), (86400, 3600, 60, 1), strict=True))


def resources_in(text: str) -> dict[str, float]:
    """From such as `cpu=8,gres/gpu=2,mem=64G`. Memory without a letter is in MiB."""
    resources = {}
    for item in filter(None, text.split(",")):
        parts = re.fullmatch(r"([^=]+)=(\d+(?:\.\d+)?)([KMGTP]?)", item)
        if not parts:
            raise ValueError(f'"{text}" is not a list of resources')
        letter = parts[3] or ("M" if parts[1] == "mem" else " ")
        resources[parts[1]] = float(parts[2]) * 1024 ** " KMGTP".index(letter)
    return resources


def _task_count(listed_id: str) -> int:
    """`7_[1-9:2,12%2]` is six tasks, of which two may run at once."""
    ranges = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", listed_id.partition("[")[2].partition("%")[0])
    return sum(len(range(int(first), int(last or first) + 1, int(step or 1))) for first, last, step in ranges) or 1
