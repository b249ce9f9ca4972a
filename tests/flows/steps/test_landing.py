"""The spool, and a store that is down."""

import signal

import pytest

from gpulake.tasks.lake.store import s3 as s3_store
from tests.support.http import Answer


@pytest.mark.parametrize("then", [("flush",), ("run", "--name", "next", "--", "true")])
def test_a_run_waits_in_the_spool_until_the_store_is_back(user, store, monkeypatch, then):
    monkeypatch.setattr(s3_store, "BOTOCORE_TRIES", 1)  # Its pauses between tries would be most of the test.
    store.fault = lambda _: None
    finished = user("run", "--name", "first", "--", "sh", "-c", "exit 5", code=4)
    assert "gpulake flush" in finished.err
    assert "duration_seconds" in finished.out
    assert "waits in the spool" in user("flush", code=4).err
    store.fault = None
    user(*then)
    assert user.one("SELECT exit_code FROM runs WHERE benchmark = 'first'") == 5
    assert user.spooled() == []


@pytest.mark.slow
def test_a_store_that_comes_back_within_a_batch_gets_every_run(user):
    (user.folder / "lake").touch()
    user.configure(benchmarks={"b": {"command": ["rm", "-f", "{{ file }}"], "matrix": {"file": ["nothing", "lake"]}}})
    user("run")
    assert (user.one("SELECT count(*) FROM runs"), user.spooled()) == (2, [])


def test_a_run_is_invisible_until_its_commit_and_is_not_doubled_by_the_retry(user, store, s3):
    store.fault = lambda asked: (
        Answer("", 403) if asked.method == "PUT" and "/runs/" in asked.target else store.forward(asked)
    )
    user("run", "--name", "x", "--", "true", code=4)
    assert len(s3.glob(f"{s3.lake}/samples/**/*.parquet")) == 1
    assert user.one("SELECT count(*) FROM samples") == 0
    store.fault = None
    user("flush")
    assert user.one("SELECT count(*) FROM samples") == user.one("SELECT sum(row_count) FROM sources") > 0
    assert len(s3.glob(f"{s3.lake}/**/*.parquet")) == 6
    puts = [asked.target.split("/")[3] for asked in store.asked if asked.method == "PUT"]
    assert (puts[1], puts[-1]) == ("samples", "runs")


def test_a_lost_reply_to_a_successful_write_is_harmless(user, store):
    answered = set()

    def lose_first_replies(asked):
        answer = store.forward(asked)
        is_first = asked.method == "PUT" and asked.target not in answered
        answered.add(asked.target)
        return None if is_first else answer

    store.fault = lose_first_replies
    user("run", "--name", "x", "--", "true")
    assert user.one("SELECT count(*) FROM runs") == 1


def test_an_entry_lands_in_its_own_lake_unless_it_is_sent_elsewhere(user, s3):
    typo = "s3://no-such-bucket/lake"
    assert "Create the bucket" in user("run", "--lake", typo, "--name", "x", "--", "true", code=4).err
    user("run", "--name", "other", "--", "true")
    user("flush", code=4)
    assert user.one("SELECT benchmark FROM runs") == "other"
    user("flush", "--from", typo, "--lake", s3.lake)
    assert user.rows("SELECT benchmark FROM runs", lake=s3.lake) == [{"benchmark": "x"}]


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_is_a_store_that_is_down(user):
    (user.folder / "lake").write_text("a file in the way")
    assert "Not a directory" in user("run", "--name", "x", "--", "true", code=4).err
    (user.folder / "lake").unlink()
    user("flush")
    assert user.one("SELECT status FROM runs") == "succeeded"


def test_a_lake_of_a_newer_format_is_refused_before_anything_runs(user):
    (user.folder / "lake").mkdir()
    (user.folder / "lake/gpulake.json").write_text('{"format_version": 99}')
    for words in (["runs"], ["run", "--name", "x", "--", "touch", "ran"]):
        assert "Upgrade gpulake" in user(*words, code=2).err
    assert not (user.folder / "ran").exists()


@pytest.mark.slow
def test_a_damaged_entry_is_named_and_kept_while_the_others_land(user):
    (user.folder / "lake").touch()
    for name in ("damaged", "whole"):
        user("run", "--name", name, "--", "true", code=4)
    (user.folder / "lake").unlink()
    (min(user.spooled()) / "samples.parquet").write_text("zeros")
    assert f"{min(user.spooled())} is damaged" in user("flush", code=1).err
    assert (user.one("SELECT benchmark FROM runs"), len(user.spooled())) == ("whole", 1)
    assert "is damaged" in user("run", "--name", "next", "--", "true").err


@pytest.mark.slow
@pytest.mark.real
def test_an_entry_that_kills_whoever_lands_it_is_soon_left_to_flush(user, store):
    store.fault = lambda _: Answer("", 403)
    user("run", "--name", "deadly", "--", "true", code=4)
    store.fault = lambda asked: process.kill() if "deadly" in asked.target else store.forward(asked)
    for _ in range(2):
        process = user.start("run", "--name", "victim", "--", "true")
        user.finish(process, code=-signal.SIGKILL)
    store.fault = None
    assert "`gpulake flush` tries again" in user("run", "--name", "next", "--", "true").err
    assert user.one("SELECT count(*) FROM runs WHERE benchmark = 'deadly'") == 0
    user("flush")
    assert user.one("SELECT count(*) FROM runs WHERE benchmark = 'deadly'") == 1
