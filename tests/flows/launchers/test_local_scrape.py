"""Reading /metrics directly during a run."""

import time

import pytest

from gpulake.base.times import MINUTE, now
from tests.support.http import Answer, serve

pytestmark = pytest.mark.slow

PAGE = """\
# TYPE jobs counter
jobs 5
this line is no sample
DCGM_FI_DEV_GPU_TEMP{UUID="GPU-a"} 9223372036854775794
DCGM_FI_DEV_POWER_USAGE{UUID="GPU-a"} ERROR - FAILED TO CONVERT TO STRING

# EOF
"""


def run(user, seconds, **urls):
    user.configure(
        benchmarks={
            "b": {"command": ["sh", "-c", f"touch started; sleep {seconds}"], "interval": "200ms", "scrape": urls}
        }
    )
    return user("run")


def test_names_stay_as_exposed_and_a_bad_line_costs_only_itself(user):
    with serve(lambda _: Answer(PAGE)) as url:
        assert "this line is no sample" in run(user, 2, app=url).out
    assert user.pairs(
        "SELECT DISTINCT metric, [value::VARCHAR, flag, raw_value] FROM samples WHERE source = 'app'"
    ) == {
        "jobs": ["5.0", None, None],
        "DCGM_FI_DEV_GPU_TEMP": [None, "sentinel", "9223372036854775794"],
        "DCGM_FI_DEV_POWER_USAGE": [None, "not_a_number", "ERROR - FAILED TO CONVERT TO STRING"],
    }

    assert user.one("SELECT kind, increase FROM summaries WHERE metric = 'jobs'") == {"kind": "counter", "increase": 0}
    assert user.one("SELECT quality FROM runs") == "complete"


def test_a_page_whose_own_timestamps_are_behind_keeps_them_and_degrades_the_run(user):
    stamp = now() - 10 * MINUTE
    with serve(lambda _: Answer(f'DCGM_FI_DEV_POWER_USAGE{{UUID="GPU-a"}} 300 {stamp}\n')) as url:
        assert "behind" in run(user, 2, dcgm=url).out
    assert user.one("SELECT list(epoch_ms(ts)) FROM samples WHERE source = 'dcgm'") == [stamp]
    assert user.one("SELECT quality FROM runs") == "degraded"


def test_a_slow_endpoint_delays_no_other_and_a_dead_one_is_named_without_its_secret(user):
    with serve(lambda _: Answer("m 1")) as quick, serve(lambda _: time.sleep(1) or Answer("m 1")) as slow:
        finished = run(user, 4, quick=quick, slow=slow, dead="http://me:planted@127.0.0.1:1/metrics?key=planted")
    sources = {row["source"]: row for row in user.rows("FROM sources")}
    assert [sources[name]["status"] for name in ("quick", "slow", "dead")] == ["ok", "partial", "failed"]
    assert sources["slow"]["gaps"] >= 14
    assert sources["dead"]["detail"] == "http://127.0.0.1:1/metrics: connection refused."
    assert "planted" not in finished.out


def test_an_exporter_that_fails_8_parts_into_21_gives_under_40_percent_coverage(user):
    def page(_):
        started = user.folder / "started"
        is_down = started.exists() and time.time() - started.stat().st_mtime > 8 / 3
        return Answer("", 500) if is_down else Answer('DCGM_FI_DEV_POWER_USAGE{UUID="GPU-a"} 300')

    with serve(page) as url:
        assert "HTTP 500" in run(user, 21 / 3, dcgm=url).out
    assert 0.25 < user.one("SELECT coverage FROM summaries WHERE source = 'dcgm'") < 0.4
    assert user.one("SELECT quality FROM runs") == "degraded"
    assert user.pairs("SELECT metric, [value::VARCHAR, flag] FROM results WHERE metric LIKE 'gpu%'") == {
        "gpu_power_mean_watts": ["300.0", "low_coverage"],
        "gpu_energy_joules": [None, "low_coverage"],
    }


def test_a_users_catalogue_entry_gives_a_metric_its_signal_unit_and_rules(user):
    entry = {"signal": "cache_used_bytes", "scale": 1024, "sentinels": [-1], "refresh": "1h"}
    with serve(lambda _: Answer('cache_kib{disk="a"} 3\ncache_kib{disk="b"} -1')) as url:
        benchmark = {"command": ["sleep", "2"], "interval": "200ms", "scrape": {"app": url}}
        user.configure(metrics={"cache_kib": entry}, benchmarks={"b": benchmark})
        user("run")
    assert user.pairs("SELECT mean_value, [signal, unit, flag] FROM summaries WHERE source = 'app'") == {
        3072: ["cache_used_bytes", "bytes", "few_refreshes"],
        None: ["cache_used_bytes", "bytes", "no_samples"],
    }
