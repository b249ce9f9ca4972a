"""The nightly flow and its notifications."""

import re

import pytest

from gpulake.demo import remote_write
from tests.support import browser, http
from tests.support.series import hours_ago

pytestmark = pytest.mark.slow

GOOD, BAD = {"command": ["true"]}, {"command": ["sh", "-c", "exit 7"]}


def test_a_failing_stage_stops_no_other_and_one_message_tells_of_all_the_trouble(user, prometheus, webhook):
    remote_write.write(prometheus, [({"__name__": "up"}, [hours_ago(2) + 1000], [1])])
    user.configure(
        prometheus={"url": prometheus},
        profiles={"mine": {"queries": {"up": "up"}}},
        collect={"profiles": ["mine"], "horizon": "3h"},
        notify={"webhook": webhook.url},
        benchmarks={
            "bad": BAD,
            "lost": GOOD | {"folder": "nowhere"},
            "degraded": GOOD | {"scrape": {"server": "http://127.0.0.1:1/<!channel>"}},
            "by-hand": GOOD | {"nightly": False},
            "pooled": GOOD | {"pool": "elsewhere"},
        },
    )
    finished = user("nightly", code=2)
    assert "Not every stage went well: benchmark bad, benchmark lost." in finished.err
    assert (
        "benchmark pooled: done\ncompare: done\ncollect: done\nmaintain: done\nadvise: done\nreport: done\n"
        in finished.out
    )
    assert user.pairs("SELECT benchmark, status FROM runs") == {
        "bad": "failed",
        "degraded": "succeeded",
        "pooled": "succeeded",
    }
    assert user.one("SELECT count(*) FROM fleet_samples") == 1
    (message,) = webhook.messages
    assert message["text"].count("exited with code 7") == 1
    assert "is degraded" in message["text"] and "<!channel>" not in message["text"]
    assert {one["event"] for one in message["alerts"]} == {
        "gpulake.run.failed",
        "gpulake.run.degraded",
        "gpulake.flow.failed",
    }


def test_a_good_night_and_a_typo_notify_nobody(user, webhook):
    user.configure(benchmarks={"good": {"command": ["sleep", "2"]}}, notify={"webhook": webhook.url})
    assert "benchmark good: done\n" in user("nightly").out
    assert user.pairs("SELECT resource, status FROM latest_recommendations")["memory"] == "ok"
    user("run", "god", code=2)
    assert webhook.messages == []


def test_a_night_on_s3_links_to_its_report_and_no_log_has_the_signature(user, api, s3):
    user.configure(lake=s3.lake, cluster="linked", benchmarks={"good": GOOD})
    said = user("nightly")
    flow_run = api("POST", "flow_runs/filter", {"flow_runs": {"name": {"like_": "nightly linked"}}})[0]["id"]
    (night,) = (artifact["data"] for artifact in api.records("artifacts", flow_run) if artifact["key"] == "nightly")
    with browser.page() as page:  # Not before, since Prefect would take Playwright's event loop for the caller's.
        answer = page.goto(re.search(r"\[Open the report\]\(<(.*?)>\)", night)[1])
        assert (answer.status, answer.headers["content-type"]) == (200, "text/html")
        assert page.title().startswith("gpulake report")
    assert "Needs attention" in night
    assert "Signature" not in said.out + said.err + str(api.records("logs", flow_run))


def test_a_webhook_that_refuses_is_reported_without_its_address(user, stack):
    url = stack.enter_context(http.serve(lambda _: http.Answer("no", 404)))
    user.configure(benchmarks={"bad": BAD}, notify={"webhook": f"{url}/planted-secret"})
    said = user("run", code=1).err
    assert "did not take the notification: HTTP 404" in said and "planted-secret" not in said


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"nightly": {"cron": "0 25 * * *"}}, "Bad hour. Write minute, hour"),
        ({"nightly": {"cron": "nightly"}}, "Expected five fields"),
        ({"nightly": {"timezone": "europe/berln"}}, 'Did you mean "Europe/Berlin"?'),
        ({"notify": {"block": "oncall"}}, "TYPE/NAME"),
        ({"notify": {"webhook": "hooks.example/planted"}}, "starts with http"),
        ({"prefect": {"secrets": {"UNSET_TOKEN": "token"}}}, "Set PREFECT_API_URL, or export UNSET_TOKEN."),
        ({}, "There is nothing to do at night."),
    ],
)
def test_wrong_settings_are_explained(user, config, words):
    user.configure(**config)
    said = user("nightly", code=2).err
    assert words in said and "planted" not in said
