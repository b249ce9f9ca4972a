"""Listings from sacct, as people save them."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from gpulake.base.errors import UsageError
from gpulake.base.text import GIB
from gpulake.base.times import HOUR, parse_time
from gpulake.schemas.records.job import SlurmJob
from gpulake.tasks.results.sacct import is_listing, read_listing

HEADER = (
    "JobIDRaw|JobID|User|Account|Partition|State|Submit|Start|End|ElapsedRaw|TimelimitRaw|NodeList|AllocTRES|JobName"
)
ROW = (
    "12|10_2|007|lab|gpu|CANCELLED by 1001|2026-03-02T09:00:00|2026-03-02T10:00:00|2026-03-02T12:00:00|7200|240|"
    "n[01-02]|billing=8,cpu=8,gres/gpu:h100=2,gres/gpu=2,mem=64G,node=2|train"
)
NINE = parse_time("2026-03-02T09:00")
JOB = SlurmJob(
    job_id="12",
    listed_id="10_2",
    job_name="train",
    user="007",
    account="lab",
    partition="gpu",
    state="CANCELLED",
    submitted_at=NINE,
    started_at=NINE + HOUR,
    ended_at=NINE + 3 * HOUR,
    known_until=NINE + 3 * HOUR,
    wait_seconds=3600,
    elapsed_seconds=7200,
    time_limit_seconds=14400,
    gpus=2,
    gpu_type="h100",
    cpus=8,
    memory_bytes=64 * GIB,
    nodes="n[01-02]",
)
CLEAN = f"{HEADER}\n{ROW}\n"


def read(text, zone=UTC):
    return read_listing(text, "jobs.txt", zone)


def each_line(change):
    return "".join(change(line.split("|")) + "\n" for line in (HEADER, ROW))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        ROW,
        f"{ROW}|",
        ROW.replace("|train", "|cpu=8||train"),
        f"\n{CLEAN}\n\n",
        each_line(lambda fields: "|".join(fields) + "|"),
        each_line("\t".join),
        each_line(";".join),
        each_line("^|^".join),
        each_line(lambda fields: "|".join(reversed(fields))),
        each_line(lambda fields: ",".join(f'"{field}"' if "," in field else field for field in fields)),
        each_line(lambda fields: ";".join(f'"{field}"' for field in fields)),
        f"{HEADER}|ExitCode\n{ROW}|0:0",
        CLEAN.replace("Raw|TimelimitRaw", "|Timelimit").replace("7200|240", "02:00:00|04:00:00"),
        CLEAN.replace("2026-03-02T09:00:00", str(NINE // 1000)),
        CLEAN + ROW.replace("12|10_2", "12.batch|10_2.batch"),
        CLEAN + HEADER,
    ],
)
def test_every_form_gives_the_same_job(text):
    assert is_listing(text)
    assert read(text) == [JOB]


@pytest.mark.parametrize("name", ["a|b||c", "0012", '=1+1 "x"', "two\nlines", "Unknown"])
def test_a_name_stays_text(name):
    assert read(CLEAN.replace("train", name))[0].job_name == name


def test_a_name_can_hold_the_delimiter_in_any_column_or_without_a_header():
    first = each_line(lambda fields: "|".join([fields[-1].replace("train", "a|b"), *fields[:-1]]))
    assert [read(text)[0].job_name for text in (first, ROW.replace("train", "a|b|c"))] == ["a|b", "a|b|c"]


def test_times_are_in_the_zone_that_is_given():
    assert read(CLEAN, ZoneInfo("Europe/Berlin"))[0].submitted_at == NINE - HOUR


def test_jobs_that_run_wait_or_never_ran():
    running, waiting, cancelled = read(
        "JobID|State|Submit|Start|End|Elapsed|Timelimit|NodeList|AllocTRES|ReqTRES\n"
        "1|RUNNING|2026-03-02T09:00:00|2026-03-02T09:00:00|Unknown|1-00:00:00|UNLIMITED|n1|cpu=1|cpu=1\n"
        "2_[1-9:2,12%2]|PENDING|2026-03-02T10:00:00|Unknown|Unknown|00:00:00|Partition_Limit|None assigned||"
        "gres/gpu:a=4\n"
        "3|CANCELLED by 0|2026-03-02T10:00:00|2026-03-02T11:00:00|2026-03-02T11:00:00|00:00:00|10:00|None assigned||"
    )
    assert (running.ended_at, running.known_until, running.gpus, running.time_limit_seconds) == (
        None,
        NINE + 24 * HOUR,
        0,
        None,
    )
    assert (waiting.started_at, waiting.known_until, waiting.task_count, waiting.gpus) == (None, NINE + 24 * HOUR, 6, 4)
    assert (cancelled.started_at, cancelled.wait_seconds, cancelled.gpus) == (None, None, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("JobID    JobName  Partition    Account      State\n----- ----\n1 a b c RUNNING", "no delimiter"),
        ("JobID|JobName|Partition|Account|State\n1|a|b|c|RUNNING", "no column Submit or Start or End"),
        ("1|train|gpu|lab|8|COMPLETED|0:0", "no header"),
        (CLEAN + ROW[:40], "Line 3 .* 7 fields"),
        (CLEAN.replace("2026-03-02T09:00:00", "Mon 09:00"), "SLURM_TIME_FORMAT"),
        (each_line(",".join), "holds the delimiter"),
        (f"{HEADER}|Comment\n{ROW}|a|b", "holds the delimiter"),
        (f"Cluster|{HEADER}\na|{ROW}\nb|{ROW}", "2 clusters"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    assert is_listing(text)
    with pytest.raises(UsageError, match=cause):
        read(text)


@pytest.mark.parametrize("text", ["time,jobid,speed\n2026-03-02,1,5", "2026-03-02,COMPLETED,5", '{"jobid": 1}', ""])
def test_other_files_are_no_listings(text):
    assert not is_listing(text)
