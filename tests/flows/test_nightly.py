"""The nightly flow and its notifications."""

import re

import pytest
from starlette.requests import Request

from gpulake.demo import remote_write
from gpulake.tasks.engine.server import reports_route
from tests.support import http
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


def test_a_night_on_s3_says_where_its_report_is_and_hands_out_no_signed_address(user, api, s3):
    user.configure(lake=s3.lake, cluster="linked", benchmarks={"good": GOOD})
    user("nightly")
    flow_run = api("POST", "flow_runs/filter", {"flow_runs": {"name": {"like_": "nightly linked"}}})[0]["id"]
    (night,) = (artifact["data"] for artifact in api.records("artifacts", flow_run) if artifact["key"] == "nightly")
    assert b"<title>gpulake report" in s3.cat_file(re.search(r"aws s3 cp (\S+) \.", night)[1])
    assert "Needs attention" in night
    assert "Signature" not in str(api("POST", "artifacts/filter", {}))


def test_the_server_that_serve_starts_offers_the_reports_of_a_lake_in_s3_and_nothing_else_of_it(s3):
    s3.pipe_file(f"{s3.lake}/reports/dt=2026-03-01/a.html", b"<p>night</p>")
    s3.pipe_file(f"{s3.lake}/other.html", b"private")
    route = reports_route(f"{s3.lake}/reports")
    names = ("dt=2026-03-01/a.html", "b.html", "../other.html")
    page, *others = (route.endpoint(Request({"type": "http", "path_params": {"name": name}})) for name in names)
    assert (page.body, page.media_type) == (b"<p>night</p>", "text/html")
    assert [other.status_code for other in others] == [404, 404]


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
