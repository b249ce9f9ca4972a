"""What S3 and its imitators answer that MinIO does not. Their answers are injected in front of MinIO."""

import re
from collections import Counter

import botocore.session
import pytest

from gpulake.base.times import DAY, HOUR, Window
from gpulake.tasks.lake.store import open_store
from tests.support.http import Answer
from tests.support.series import T0
from tests.support.servers import ROOT


def s3_error(status, code, message):
    return Answer(f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", status)


def test_a_conflict_between_conditional_writes_is_tried_again(user, store):
    conflicts = Counter()

    def conflict_twice(asked):
        conflicts[asked.target] += asked.method == "PUT"
        if asked.method == "PUT" and conflicts[asked.target] <= 2:
            return s3_error(409, "ConditionalRequestConflict", "A conflicting conditional operation is in progress.")
        return store.forward(asked)

    store.fault = conflict_twice
    user("run", "--name", "x", "--", "true")
    assert user.one("SELECT count(*) FROM runs") == 1
    user("verify")


def test_a_403_for_a_missing_key_names_the_right_that_is_missing(user, store):
    def without_list_bucket(asked):
        answer = store.forward(asked)
        is_hidden = answer.status == 404 or "list-type" in asked.target
        return s3_error(403, "AccessDenied", "Access Denied") if is_hidden else answer

    store.fault = without_list_bucket
    assert "s3:ListBucket: without the second" in user("run", "--name", "x", "--", "true", code=4).err
    assert "s3:ListBucket" in user("doctor", code=1).out


def test_doctor_names_the_setting_for_a_store_that_refuses_checksums(user, store, monkeypatch):
    def like_google(asked):
        if any(name.lower().startswith(("x-amz-checksum-crc", "x-amz-sdk-checksum")) for name in asked.headers):
            return s3_error(403, "SignatureDoesNotMatch", "Invalid argument.")
        return store.forward(asked)

    store.fault = like_google
    said = user("doctor", code=1).out
    settings = dict(re.findall(r"(AWS_\w+)=(\w+)", said))
    assert settings["AWS_REQUEST_CHECKSUM_CALCULATION"] == "when_required"
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    user("doctor")
    user("run", "--name", "x", "--", "true")
    assert user.one("SELECT count(*) FROM runs") == 1


@pytest.mark.real
def test_a_listing_of_some_days_goes_on_past_a_page_and_stops_after_the_last_day(store, s3):
    keys = [f"usage/dt=2026-03-0{day}/{name}" for day in range(1, 6) for name in range(300)]
    s3.pipe({f"{s3.lake}/{key}": b"x" for key in keys})
    listed = open_store(s3.lake).listing("usage", Window(T0 + HOUR, T0 + 3 * DAY))
    assert sorted(listed) == sorted(keys[:1200])


@pytest.mark.slow
def test_the_documented_policy_is_enough(user, s3, minio, monkeypatch):
    policy = re.search(r"```json\n(.*?)```", (ROOT / "docs/s3.md").read_text(), re.DOTALL)[1]
    bucket, _, prefix = s3.lake.removeprefix("s3://").partition("/")
    policy = policy.replace("telemetry/gpulake", f"{bucket}/{prefix}").replace("telemetry", bucket)
    tokens = botocore.session.Session().create_client("sts", endpoint_url=minio)
    granted = tokens.assume_role(RoleArn="arn:aws:iam::0:role/lake", RoleSessionName="lake", Policy=policy)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", granted["Credentials"]["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", granted["Credentials"]["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", granted["Credentials"]["SessionToken"])
    user.configure(lake=s3.lake)
    for words in (["doctor"], ["run", "--name", "x", "--", "true"], ["maintain"], ["verify"]):
        user(*words)
    assert user.one("SELECT status FROM runs") == "succeeded"
    assert "s3:GetObject" in user("runs", "--lake", f"s3://{bucket}/elsewhere", code=1).err
