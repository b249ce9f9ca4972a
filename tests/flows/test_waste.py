"""A synthetic fleet whose hours are known, from a real Prometheus to `gpulake waste`."""

import shutil
from collections import Counter
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pytest

from gpulake.base.times import DAY, HOUR, MINUTE, month_of, now, to_datetime
from gpulake.demo.synthetic import node_series
from gpulake.flows.steps import fleet_days
from gpulake.schemas.config.file import load_config
from gpulake.tasks.exporter.advice import landed_days
from tests.support.fleet import collect, gpu, pod_state, series
from tests.support.series import iso

pytestmark = pytest.mark.slow

MIDNIGHT = (now() - 4 * HOUR) // DAY * DAY
START, END = MIDNIGHT - 3 * HOUR, MIDNIGHT + 3 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, 30_000) + 4000
# The exporter of `big` is down for an hour.
REPORTED = TS[(TS < MIDNIGHT - 23 * MINUTE) | (TS > MIDNIGHT + 37 * MINUTE)]
A100, T4 = "NVIDIA A100-SXM4-80GB", "Tesla T4"
SETTINGS = {"owner_labels": ["team"], "advise": {"prices": {"gpu": 2, "gpu_models": {"T4": 0.5}}}}
PERIOD = ["--since", iso(START), "--as-of", iso(END)]
KINDS = ("held", "busy", "unused", "unmeasured")


def churn():
    """Seeded lives of the pods that take turns on one GPU, with pauses between them."""
    chance, at = np.random.default_rng(7), START + 4 * MINUTE
    while True:
        end = at + chance.integers(8, 40) * MINUTE
        if end > END:
            return
        yield at, end
        at = end + chance.integers(1, 9) * MINUTE


def held(name, uuid, node, ts, busy, team=None, **labels):
    yield from pod_state(name, node, TS, team=team)
    yield from gpu(uuid, node, ts, busy, name, **labels)


def big_node():
    yield from node_series("big", {"nvidia_com_gpu": 8}, TS)
    for replica in range(4):  # Each has its own hour at 60%, so their summed peak is far below the sum of their peaks.
        busy = np.where((0, 1, 4, 5)[replica] == (REPORTED - START) // HOUR, 0.6, 0.1)
        yield from held(f"serving/chat-{replica}", f"chat-{replica}", "big", REPORTED, busy, team="ml")
    yield from held("lab/notebook-0", "notebook", "big", REPORTED, (REPORTED < START + HOUR) * 0.5)
    yield series("kube_namespace_labels", TS, 1, namespace="lab", label_team="research")
    yield from held("lab/blind-0", "blind", "big", REPORTED, None)
    yield from gpu("spare", "big", REPORTED, 0)
    is_free = np.ones(len(REPORTED), bool)
    for number, (start, end) in enumerate(churn()):
        is_running = (start <= REPORTED) & (end > REPORTED)
        is_free &= ~is_running
        yield from pod_state(f"batch/job-{number}", "big", TS[(start <= TS) & (end > TS)])
        yield from gpu("churn", "big", REPORTED[is_running], 1, f"batch/job-{number}")
    yield from gpu("churn", "big", REPORTED[is_free], 0)


def other_nodes():
    yield from node_series("sliced", {"nvidia_com_mig_1g_10gb": 2, "nvidia_com_mig_3g_40gb": 1}, TS)
    for instance, profile, holder in (
        (1, "3g.40gb", "lab/half-0"),
        (7, "1g.10gb", "lab/small-0"),
        (8, "1g.10gb", None),
    ):
        labels = {"GPU_I_ID": str(instance), "GPU_I_PROFILE": profile}
        yield from gpu("sliced", "sliced", TS, 0.4 if holder else 0, holder, A100, **labels)
    yield from node_series("shared", {"nvidia_com_gpu": 4}, TS)
    for number, name in enumerate(("left", "right")):
        yield from held(f"lab/{name}-0", "shared", "shared", TS, 0.5, model=T4, vgpu=str(number))
    yield from node_series("broken", {"nvidia_com_gpu": 1}, TS)
    yield from held("lab/stuck-0", "broken", "broken", TS, (TS < MIDNIGHT) * 1.0)
    yield series("DCGM_FI_DEV_XID_ERRORS", TS, (TS >= MIDNIGHT) * 79, UUID="GPU-broken", Hostname="broken")
    yield from node_series("nameless", {"nvidia_com_gpu": 2}, TS)  # Its exporter knows no pods.
    yield from pod_state("lab/hidden-0", "nameless", TS)
    yield from gpu("hidden", "nameless", TS, 0.9)
    yield from gpu("beside-hidden", "nameless", TS, 0)
    yield from node_series("silent", {"nvidia_com_gpu": 2}, TS)
    yield from pod_state("lab/unreported-0", "silent", TS)
    for ts in (TS[TS < START + HOUR], TS[TS > END - HOUR]):  # It is scaled down for four hours.
        yield from node_series("elastic", {"nvidia_com_gpu": 1}, ts)
        yield from gpu("elastic", "elastic", ts, 0)


FLEET_HOURS = 6 * (8 + 1 + 1 + 1 + 2 + 2) + 2


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    written = sorted([*big_node(), *other_nodes()], key=lambda found: found[1][:1].tolist())
    return collect(tmp_path_factory.mktemp("waste"), written, START, END, **SETTINGS)


@pytest.fixture
def owner(collected, user):
    """With a copy of the lake."""
    shutil.copytree(collected.folder / "lake", user.folder / "lake")
    user.configure(**SETTINGS)
    return user


@pytest.fixture(scope="module")
def by_workload(collected):
    rows = collected("waste", *PERIOD, "--config", collected.folder / "gpulake.yaml", "--format", "json").json()
    return {row["workload"]: row for row in rows}


def hours_of(row):
    return [row[f"{kind}_gpu_hours"] for kind in KINDS]


@pytest.mark.parametrize(
    ("workload", "held", "busy", "unmeasured"),
    [
        ("chat", 24, 20 * 0.1 + 4 * 0.5, 4),
        ("notebook", 6, 0.5, 1),
        ("blind", 6, 0, 6),
        ("half", 3, 1.2, 0),
        ("small", 6 / 7, 0.4 * 6 / 7, 0),
        ("left", 3, 1.5, 0),
        ("right", 3, 1.5, 0),
        ("stuck", 6, 3, 3),
        ("hidden", 6, 0, 6),
        ("unreported", 6, 0, 6),
    ],
)
def test_each_workload_has_its_known_hours(by_workload, workload, held, busy, unmeasured):
    expected = [held, busy, held - busy - unmeasured, unmeasured]
    assert hours_of(by_workload[workload]) == pytest.approx(expected, abs=held / 100)


def test_pods_that_come_and_go_keep_their_time_through_an_outage(by_workload):
    lived = sum(end - start for start, end in churn()) / HOUR
    assert by_workload["job"]["held_gpu_hours"] == pytest.approx(lived, rel=0.01)
    assert by_workload["job"]["unused_gpu_hours"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("by", ["workload", "namespace", "node", "model", "team"])
def test_the_rows_add_up_to_the_fleet_however_they_are_grouped(owner, by):
    rows = owner("waste", *PERIOD, "--by", by, "--format", "json").json()
    assert sum(row["held_gpu_hours"] for row in rows) == pytest.approx(FLEET_HOURS, rel=0.002)
    assert all(row["held_gpu_hours"] == pytest.approx(sum(hours_of(row)[1:])) for row in rows)
    held = {row[by]: row["held_gpu_hours"] for row in rows if not row["is_unallocated"]}
    name, hours = {"workload": ("chat", 24), "namespace": ("serving", 24), "node": ("shared", 6)}.get(by, (None, None))
    name, hours = {"model": (T4, 6), "team": ("research", 39 + 6 / 7)}.get(by, (name, hours))
    assert held[name] == pytest.approx(hours, rel=0.01)


def test_unallocated_gpus_are_a_row_of_their_own(by_workload):
    between_jobs = 6 - sum(end - start for start, end in churn()) / HOUR
    unallocated = 6 + between_jobs + 6 * (1 - 1 / 2 - 1 / 7) + 6 + 6 + 2
    row = by_workload[None]
    assert (row["is_unallocated"], row["held_gpu_hours"]) == (True, pytest.approx(unallocated, rel=0.01))
    assert row["busy_gpu_hours"] == pytest.approx(0, abs=0.02)


def test_replicas_need_what_their_summed_peak_needs(by_workload):
    chat = by_workload["chat"]
    assert (chat["peak_busy_gpus"], chat["gpus_needed"]) == (pytest.approx(0.9, abs=0.01), 2)
    assert (chat["activity_signal"], chat["unused_cost"]) == ("gpu_busy_ratio", pytest.approx(32, rel=0.01))
    assert by_workload["left"]["unused_cost"] == pytest.approx(0.75, rel=0.01)
    assert by_workload["blind"]["gpus_needed"] is None


def test_only_what_is_measured_sound_and_still_there_is_called_idle(by_workload):
    idle = {name: row["idle_since"] for name, row in by_workload.items() if row["idle_since"]}
    assert idle == {"notebook": iso(START + HOUR).replace("+00:00", ".000Z")}


def test_without_kube_state_an_outage_over_midnight_still_counts_for_the_holder(owner):
    for table in ("harvests", "usage", "fleet_samples"):
        for folder in owner.folder.glob(f"lake/{table}/*/*/profile=kube-state"):
            shutil.rmtree(folder)
    rows = {row["workload"]: row for row in owner("waste", *PERIOD, "--format", "json").json()}
    assert hours_of(rows["chat"]) == pytest.approx([24, 4, 16, 4], abs=0.24)


def test_a_part_of_a_day_is_counted_alone(owner):
    owner("waste", "--land")
    rows = owner("waste", "--since", iso(START + HOUR), "--as-of", iso(START + 2 * HOUR), "--format", "json").json()
    assert hours_of(next(row for row in rows if row["workload"] == "chat")) == pytest.approx([4, 0.9, 3.1, 0], abs=0.02)


def test_landed_days_give_the_same_answer_without_being_worked_out(owner, by_workload, monkeypatch):
    assert "Landed 2 days of gpu_hours" in owner("waste", "--land").err
    monkeypatch.delattr(fleet_days, "count_gpu_hours")
    rows = owner("waste", *PERIOD, "--land", "--format", "json").json()
    assert {row["workload"]: hours_of(row) for row in rows} == {
        name: pytest.approx(hours_of(row)) for name, row in by_workload.items()
    }
    owner("verify")


def test_a_day_that_is_worked_out_again_counts_once_even_for_a_glob(owner):
    def total():
        return duckdb.sql("SELECT sum(held_gpu_hours), sum(held_cost) FROM 'lake/gpu_hours/*/*/*.parquet'").fetchall()[
            0
        ]

    last_hours = list(owner.folder.glob(f"lake/harvests/dt={iso(MIDNIGHT)[:10]}/*/*/02.parquet"))
    for path in last_hours:
        path.rename(path.with_suffix(".away"))
    owner("waste", "--land")
    assert total()[0] == pytest.approx(FLEET_HOURS - 16, rel=0.002)
    for path in last_hours:
        path.with_suffix(".away").rename(path)
    owner.configure(advise={"prices": {"overrides": [{"since": "2020-01-01", "gpu": 1}]}})
    owner("waste", "--land")
    assert total() == pytest.approx((FLEET_HOURS, FLEET_HOURS), rel=0.002)


def test_a_day_keeps_its_price_even_when_it_is_worked_out_again(owner):
    def costs(*flags):
        rows = owner("waste", *flags, "--by", "model", "--land", "--format", "json").json()
        return {row["model"]: row["held_cost"] for row in rows if not row["is_unallocated"] and row["model"]}

    owner.configure(advise={"prices": {"gpu_models": {"T4": 0.5}}})
    assert (costs()[T4], costs()[A100]) == (3, None)
    owner.configure(owner_labels=["team"], advise={"prices": {"gpu": 7}})
    assert (costs()[T4], costs()[A100]) == (3, 27)
    assert costs("--since", iso(MIDNIGHT + HOUR))[T4] == 1
    overrides = [{"since": iso(MIDNIGHT)[:10], "gpu_models": {"T4": 1}}, {"cluster": "other", "gpu": 9}]
    owner.configure(owner_labels=["team"], advise={"prices": {"gpu": 14, "overrides": overrides}})
    assert (costs()[T4], costs()[A100]) == (1.5 + 3, 27)
    assert owner.one("SELECT sum(held_cost) FROM gpu_hours WHERE model = $1", T4) == pytest.approx(4.5)


def test_a_month_says_in_every_format_how_much_of_it_the_lake_has(owner):
    zone = ZoneInfo("Asia/Kolkata")
    month = month_of(END - 1, zone)
    flags = ["--month", f"{to_datetime(month.start).astimezone(zone):%Y-%m}", "--timezone", zone, "--by", "team"]
    share = (END - max(START, month.start)) / (month.end - month.start)
    *rows, total = owner("waste", *flags, "--by", "model", "--total", "--format", "json").json()
    assert {(row["period_start"][-14:], row["coverage"]) for row in rows} == {("T18:30:00.000Z", share)}
    assert {("research", T4), ("research", A100)} < {(row["team"], row["model"]) for row in rows}
    assert sum(round(row["held_cost"] * 100) for row in rows) == round(total["held_cost"] * 100)
    assert f",{share}," in owner("waste", *flags, "--format", "csv").out
    table = owner("waste", *flags, "--previous", "--spread-unallocated", "--across-clusters").out
    assert f"00:00 Asia/Kolkata. The lake has {int(share * 1000) / 10:g}% of it for default." in table
    assert "Leave out --since" in owner("waste", *flags, "--since", "1d", code=2).err
    assert "a --month that has begun" in owner("waste", "--month", "2199-01", code=2).err


def test_the_exporter_has_the_last_whole_days_hours(owner, monkeypatch):
    owner("waste", "--land")
    monkeypatch.setattr("gpulake.tasks.exporter.advice.now", lambda: MIDNIGHT + HOUR)
    hours = Counter()
    for point in landed_days(load_config()):
        if point.labels.get("workload") == "notebook":
            hours[point.labels["kind"]] += point.value
    assert hours == pytest.approx({"busy": 0.5, "unused": 2.5 - 23 / 60, "unmeasured": 23 / 60}, abs=0.03)


def test_mistakes_and_an_empty_period_are_explained(owner):
    assert 'Did you mean "team"' in owner("waste", "--by", "taem", code=2).err
    assert "at least five minutes before" in owner("waste", "--since", "1h", "--as-of", "2h", code=2).err
    finished = owner("waste", "--as-of", "30d", "--format", "json")
    assert (finished.json(), "The lake has no GPU's metrics from" in finished.err) == ([], True)
    assert "(unallocated)" in owner("waste").out
