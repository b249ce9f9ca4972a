"""A sweep ends with an answer: the batch's table, `best`, `compare --across`, `search` and cost."""

import json
import signal

import pytest

from gpulake.schemas.config.prices import Prices
from gpulake.schemas.records.measurements import Device, Result
from tests.support.history import land_run
from tests.support.repository import ONLY_THE_TOOLS
from tests.support.user import until

pytestmark = pytest.mark.slow

SLO = "latency_seconds < 1s"
FIGURES = {
    "latency_seconds": {"at": r"latency (\S+)", "unit": "ms"},
    "output_tokens_per_second": {"at": r"speed (\S+)", "unit": "tok/s"},
}
# Latency rises by 200 ms with each user of a slot. The file `room` has the most users that it does not die of.
SERVER = 'test "$0" -le "$(cat room)" && echo "latency $(($0 * 200 / $1 - 1)) speed $(($0 * 100))"'


def served(user, room=99, config=None, **settings):
    (user.folder / "room").write_text(str(room))
    benchmark = {"command": ["sh", "-c", SERVER, "{{ users }}", "{{ slots }}"], "slo": [SLO]}
    benchmark |= {"results": {"reader": "regex", "metrics": FIGURES}}
    user.configure(benchmarks={"b": benchmark | settings}, **config or {})


def searching(user, highest=16, **settings):
    served(user, **{"search": {"users": {"lowest": 1, "highest": highest}}, "params": {"slots": 1}} | settings)


def land_sweep(speeds, repeats=3):
    for place, ((slots, users), speed) in enumerate(speeds.items()):
        for repeat, error in enumerate((1, 1.01, 0.99)[:repeats]):
            figures = {"output_tokens_per_second": speed * error, "latency_seconds": users / slots / 5}
            land_run(0.3 - (place * 3 + repeat) / 100, figures, params={"slots": slots, "users": users})


def best(user, *flags):
    rows = user("best", "serving", "--format", "json", *flags).json()
    return {tuple(json.loads(row["params"]).values()): row for row in rows}


def test_a_dry_run_lists_the_commands_and_starts_nothing(user):
    command = ["serve", "--users", "{{ users }}", "--api-key", "hunter2hunter2", "{{ output_dir }}"]
    user.configure(benchmarks={"b": {"command": command, "matrix": {"users": [1, 2]}, "repeats": 3}})
    assert user("run", "--dry-run").out.splitlines()[2:] == [
        "b users=2: 3 runs",
        "  command: serve --users 2 --api-key '[redacted]' '{{ output_dir }}'",
        "That would be 6 runs. Nothing was started.",
    ]
    assert not (user.folder / "lake").exists()


def test_a_batch_counts_its_runs_and_ends_with_one_table_and_the_winner(user):
    served(user, matrix={"users": [2, 4, 8]}, params={"slots": 1})
    finished = user("run")
    assert "Running b slots=1 users=4 (2 of 3)" in finished.err
    lines = finished.out.splitlines()
    assert lines[0] == "b: 3 of 3 runs succeeded"
    rows = [line.split() for line in lines if line.startswith("20")]
    assert {cells[1]: cells[-1] for cells in rows} == {"2": "met", "4": "met", "8": "missed"}
    assert f"users=4. It has the highest output_tokens_per_second of those that meet {SLO}" in finished.out


def test_best_names_the_winner_within_the_target_and_says_whether_the_runner_up_is_within_noise(user):
    land_run(3, {"output_tokens_per_second": 9999, "latency_seconds": 0.1}, params={"slots": 1, "users": 4})
    land_sweep({(1, 4): 400, (1, 8): 900, (2, 4): 500, (2, 8): 503})
    rows = best(user, "--slo", SLO)
    assert {key: (row["meets_slo"], row["is_best"], row["is_within_noise"]) for key, row in rows.items()} == {
        (2, 8): (True, True, None),
        (2, 4): (True, False, True),
        (1, 4): (True, False, False),
        (1, 8): (False, False, None),
    }
    assert (rows[1, 8]["latency_seconds"], rows[1, 8]["output_tokens_per_second"]) == (1.6, 900)
    assert "The runner-up, slots=2 users=4, is within noise" in user("best", "serving", "--slo", SLO).out

    def winners(*flags):
        return [key for key, row in best(user, *flags).items() if row["is_best"]]

    assert winners() == [(1, 8)]
    assert winners("--slo", SLO, "--by", "slots") == [(1, 4), (2, 8)]
    assert winners("--minimize", "latency_seconds") == [(2, 4)]
    assert winners("--slo", "output_tokens_per_second > 450", "--minimize", "users") == [(2, 4)]
    assert "No setting meets" in user("best", "serving", "--slo", "latency_seconds < 1ms").out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--slo", "latency_second < 1s"], 'Did you mean "latency_seconds"?'),
        (["--slo", "latency_seconds < 1GiB"], "is in bytes, and the figure in seconds"),
        (["--slo", "fast"], "is not a target"),
        (["--by", "slot"], 'Did you mean "slots"?'),
        (["--minimize", "cost"], "Set advise.prices"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(user, flags, words):
    land_sweep({(1, 4): 400}, repeats=1)
    assert words in user("best", "serving", *flags, code=2).err


def test_settings_are_judged_against_each_other(user):
    land_sweep({(1, 4): 400, (2, 4): 500, (1, 8): 900, (2, 8): 901})
    rows = user("compare", "serving", "--across", "slots", "--format", "json").json()
    assert {row["params"]: (row["against"], row["verdict"]) for row in rows if row["unit"] == "tokens_per_second"} == {
        '{"slots":2,"users":4}': ("slots=1", "improvement"),
        '{"slots":2,"users":8}': ("slots=1", "no_change"),
    }
    assert 'Did you mean "slots"?' in user("compare", "serving", "--across", "slot", code=2).err


def limits(user):
    return user.pairs("SELECT params, value FROM results JOIN runs USING (run_id) WHERE metric = 'highest_users'")


def test_a_search_finds_each_points_limit_takes_a_failure_as_a_miss_and_disturbs_no_other_answer(user):
    searching(user, room=7, params={}, matrix={"slots": [1, 2]}, config={"advise": {"prices": {"cpu": 0.04}}})
    said = user("run").out
    assert limits(user) == {'{"slots":1}': 5, '{"slots":2}': 7}
    assert "slots=1: The highest users that meets the slo is 5. 6 is too high. With 1.199 s, it misses" in said
    assert "8 is too high. It did not succeed." in said and "At 7, a million output tokens cost" in said
    assert user.one("SELECT count(*) FROM runs WHERE purpose = 'probe'") <= 2 * 10
    assert {row["metric"] for row in user("compare", "--format", "json").json()} == {"highest_users"}
    assert user("recommend", "--format", "json").json() == []
    ranked = user("best", "b", "--maximize", "users", "--by", "slots", "--format", "json").json()
    assert [row["params"] for row in ranked if row["is_best"]] == ['{"slots":1,"users":5}', '{"slots":2,"users":7}']


def test_a_search_says_when_every_value_or_none_passes_and_a_set_value_is_just_run(user):
    searching(user, highest=2)
    assert "Every users meets the slo, up to 2" in user("run").out
    searching(user, highest=2, room=0)
    assert "No users meets the slo. 1 is too high. It did not succeed" in user("run", code=1).err
    searching(user, highest=2)
    user("run", "--set", "users=9")
    assert user.one("SELECT purpose FROM runs WHERE params ->> 'users' = '9'") == "regular"
    searching(user, slo=["latency < 1s"])
    assert 'Did you mean "latency_seconds"?' in user("run", code=2).err


def test_a_lower_limit_is_a_regression_and_is_confirmed_by_searching_again(user):
    searching(user, highest=4, config={"compare": ONLY_THE_TOOLS})
    user("run")
    found = user.one("SELECT hardware, params FROM runs WHERE purpose = 'regular'")
    for days_ago in range(2, 8):
        results = [Result(metric="highest_users", value=4, better="higher")]
        land_run(days_ago, {}, "b", results=results, params={"slots": 1}, stated_hardware=found["hardware"])
    (user.folder / "room").write_text("2")
    user("run")
    assert "confirmed by reruns: highest_users -50.0%" in user("compare", "--confirm", code=3).err


def test_a_search_that_was_cut_short_goes_on_from_what_has_landed(user):
    waits_at_6 = f'test "$0" != 6 || test -e go || {{ touch waiting; sleep 200; }}; {SERVER}'
    searching(user, command=["sh", "-c", waits_at_6, "{{ users }}", "{{ slots }}"])
    process = user.start("run")
    until((user.folder / "waiting").exists)
    process.send_signal(signal.SIGINT)
    user.finish(process, code=1)
    before = user.one("SELECT count(*) FROM runs WHERE status = 'succeeded'")
    (user.folder / "go").touch()
    assert f"Going on from the {before + 1} probes" in user("run").err
    assert (limits(user), user.one("SELECT count(DISTINCT batch_id) FROM runs")) == ({'{"slots":1}': 5}, 1)
    assert user.one("SELECT count(*) FROM runs WHERE params ->> 'users' = '4'") == 1


@pytest.mark.parametrize(
    ("profile", "prices", "hourly"),
    [(None, {"gpu": 9, "gpu_models": {"H100": 3.6}}, 3.6), ("3g.40gb", {"gpu": 3.6}, 1.8), (None, {"cpu": 1}, None)],
)
def test_a_runs_cost_is_that_of_the_hardware_that_it_held(user, profile, prices, hourly):
    device = Device(gpu_uuid="GPU-0", model="NVIDIA H100 80GB HBM3", mig_profile=profile, assigned=True)
    land_run(0, {"output_tokens_per_second": 1000}, devices=[device], prices=Prices(**prices))
    costs = user.pairs("SELECT metric, value FROM results WHERE metric LIKE 'cost%'")
    expected = {"cost": hourly / 30, "cost_per_million_output_tokens": hourly / 3.6} if hourly else {"cost": None}
    assert costs == pytest.approx(expected)
    assert not [row for row in user("compare", "--format", "json").json() if "cost" in row["metric"]]


def test_a_sweep_of_a_jobs_device_names_the_cheapest_that_meets_the_target(user, cluster):
    script = 'case "$0" in *1g*) echo latency 1500 speed 300;; *) echo latency 400 speed 1000;; esac'
    job = {"image": "runs", "resources": {"nvidia.com/{{ device }}": "1"}}
    served(
        user,
        command=["sh", "-c", script, "{{ device }}"],
        kubernetes=job,
        matrix={"device": ["mig-1g.10gb", "gpu"]},
        config={"advise": {"prices": {"gpu": 3.6}}},
    )
    user("run")
    asked = [pod["spec"]["containers"][0]["resources"]["limits"] for pod in cluster.kubelet.started[-2:]]
    assert asked == [{"nvidia.com/mig-1g.10gb": "1"}, {"nvidia.com/gpu": "1"}]

    def cheapest(*flags):
        row = user("best", "b", "--minimize", "cost_per_million_output_tokens", "--format", "json", *flags).json()[0]
        return json.loads(row["params"])["device"], row["cost_per_million_output_tokens"]

    assert cheapest() == ("gpu", pytest.approx(1))
    assert cheapest("--slo", "latency_seconds < 2s") == ("mig-1g.10gb", pytest.approx(1000 / 300 / 7))
