"""A synthetic fleet on the page: each figure is its command's, and no row is dropped or clipped."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import GIB
from gpulake.base.times import HOUR, MINUTE, now
from gpulake.demo.synthetic import H100, Deployment, Gpu, deployment_series, free_gpu_series, gpu_series, node_series
from gpulake.flows.steps.adviser import read_advice, read_fleet, report_snapshot
from gpulake.schemas.config.file import load_config
from gpulake.schemas.records.advice import HourlyUse, Whose
from gpulake.tasks.report.html.fleet.overview import draw_hourly_use
from gpulake.tasks.report.html.page import lake_page
from tests.support.fleet import collect, gpu, pod_state
from tests.support.report import below_the_first_screen, clipped, follow_line, opened, rows_of, table_box, tiles_of

pytestmark = pytest.mark.slow

END = (now() - 10 * MINUTE) // HOUR * HOUR
START = END - 2 * HOUR
TS = np.arange(START - 5 * MINUTE, END + 5 * MINUTE, MINUTE) + 7000
L4 = "NVIDIA L4"
HOSTILE_TEAM = '"><script>alert(1)</script>'
WORKLOADS = 110
PRICES = {"cpu": 0.03, "memory": 0.004, "gpu_models": {"H100": 2, "L4": 0.5}}
SETTINGS = {"cluster": "synthetic", "owner_labels": ["team"], "advise": {"prices": PRICES}}


def deployments():
    """Of every five, one uses more CPU than it asks for, and one has only just started. Six have a GPU."""
    for number in range(WORKLOADS):
        is_on_l4 = number % 2 == 1
        yield Deployment(
            f"a-workload-whose-name-is-nearly-as-long-as-kubernetes-allows-{number}" if number == 5 else f"w{number}",
            cores=3 + number / 100 if number % 5 == 0 else 0.5,
            starts=[END - 20 * MINUTE] if number % 5 == 1 and number > 6 else (),
            gpu=Gpu(10, 0.4 if is_on_l4 else 0.2, L4 if is_on_l4 else H100) if number < 6 else None,
            node="small" if is_on_l4 else "big",
            team=HOSTILE_TEAM if is_on_l4 else "search",
        )


def fleet():
    for node in ("big", "small"):
        yield from node_series(node, {"cpu": 256, "memory": 1024 * GIB, "nvidia_com_gpu": 4}, TS)
    yield from free_gpu_series("spare", H100, "big", TS)
    yield from pod_state("synthetic/unreported", "small", TS, team="dark")
    yield from gpu("without-activity", "small", TS, None, "synthetic/unreported", model=L4)
    yield from deployment_series(Deployment("waiting", gpu=Gpu(0, 0, count=4), node=""), TS)
    for deployment in deployments():
        yield from deployment_series(deployment, TS)
    yield gpu_series("DCGM_FI_DEV_GPU_TEMP", next(deployments()), 0, TS, 95)


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    collect(folder, list(fleet()), START, END, ("cadvisor", "kube-state", "dcgm"), **SETTINGS)
    return folder / "lake"


@pytest.fixture
def owner(user, collected):
    shutil.copytree(collected, "lake")
    user.configure(**SETTINGS)
    return user


def number(text):
    return float(text.replace(",", "").split()[0])


def test_the_fleets_figures_are_those_of_its_commands_and_its_tables_sort_filter_and_fit(owner, browser):
    sizes = owner("recommend", "--land", "--format", "json").json()
    owner("report")
    page = opened(browser, Path("report.html").absolute())

    teams = owner("waste", "--by", "team", "--format", "json").json()
    shown = rows_of(page, "By team")
    assert [row["team"] for row in shown] == [row["team"] or "(unallocated)" for row in teams]
    assert [number(row["held h"]) for row in shown] == pytest.approx([row["held_gpu_hours"] for row in teams], abs=0.01)
    by_team = {row["team"]: (row["busy"], row["unused h"], row["unused cost"]) for row in shown}
    assert by_team["search"] == ("30%", "4.20", "8.40")
    assert by_team[HOSTILE_TEAM] == ("60%", "2.40", "1.20")
    assert by_team["dark"] == ("", "", "")
    findings = owner("health", "--format", "json").json()
    assert [row["finding"] for row in rows_of(page, "Findings of the past week")] == [f["finding"] for f in findings]
    assert tiles_of(page, "fleet-synthetic") == {
        "Busy": "39%",
        "Unused GPU-hours": f"{sum(row['unused_gpu_hours'] for row in teams):.2f}",
        "Cost of the unused hours": f"{sum(row['unused_cost'] for row in teams):.2f}",
        "GPUs with findings": str(len({found["gpu_uuid"] for found in findings})),
    }
    rooms = [row for row in owner("capacity", "--format", "json").json() if row["scheduler"] == "kubernetes-models"]
    by_model = {row["model"]: number(row["requested"]) for row in rows_of(page, "GPUs by model")}
    assert by_model == {room["pool"]: room["requested"] for room in rooms} == {H100: 3, L4: 4}
    assert "gpu on synthetic (all) has 4 pending and 1 free." in page.locator("#attention").text_content()

    counts = tiles_of(page, "sizing")
    assert int(counts["Must grow"]) == sum((row["saving"] or 0) < 0 for row in sizes) == 22
    assert int(counts["Declined"]) == sum(row["status"] == "declined" for row in sizes) > 40
    assert page.locator("#sizing tbody").count() == len(sizes) > 200

    savings = table_box(page, "Can shrink")
    assert len(rows_of(page, "Can shrink")) == 12
    savings.get_by_role("searchbox").fill("W109/ cpu")
    assert [(row["workload"], row["resource"]) for row in rows_of(page, "Can shrink")] == [
        ("synthetic/w109/main", "cpu")
    ]
    savings.get_by_role("searchbox").fill("")
    savings.get_by_role("button", name="Show all").click()
    for _ in range(2):
        savings.get_by_role("button", name="saves").click()
    expected = sorted(row["saving_per_month"] for row in sizes if (row["saving"] or 0) > 0)
    assert [number(row["saves"]) for row in rows_of(page, "Can shrink")] == pytest.approx(expected, abs=0.006)
    assert clipped(page) == []

    by_workload = Counter()
    for row in sizes:
        by_workload[row["workload"]] += row["saving_per_month"] or 0
    assert below_the_first_screen(page) == []
    assert number(page.locator("#can-be-saved h2 b").inner_text()) == pytest.approx((+by_workload).total(), abs=0.01)
    ((_, amount),) = by_workload.most_common(1)
    assert number(page.locator("#can-be-saved li strong").first.inner_text()) == pytest.approx(amount, abs=0.01)
    row = follow_line(page, "synthetic/w105/main: CPU")
    assert "use up to 4.05 cores" in row.inner_text() and "name: w105" in row.locator("pre").inner_text()


def test_the_hours_of_the_plot_add_up_to_the_waste_and_those_without_a_price_are_named(owner, s3):
    s3.put("lake", s3.lake, recursive=True)
    owner.configure(lake=s3.lake, **SETTINGS | {"advise": {"prices": {"gpu_models": {"H100": 2}}}})
    config = load_config()
    snapshot = report_snapshot(config, now())
    use = read_fleet(snapshot, config, now())
    hourly = use.hourly[Whose("synthetic")]
    assert [(hour.start, hour.end) for hour in hourly] == [(START, START + HOUR), (START + HOUR, END)]
    waste = owner("waste", "--format", "json").json()
    for kind in ("busy_gpu_hours", "unmeasured_gpu_hours"):
        assert sum(getattr(hour, kind) for hour in hourly) == pytest.approx(sum(row[kind] for row in waste))
    for kind, is_unallocated in (("unused_gpu_hours", False), ("unallocated_gpu_hours", True)):
        unused = sum(row["unused_gpu_hours"] for row in waste if row["is_unallocated"] == is_unallocated)
        assert sum(getattr(hour, kind) for hour in hourly) == pytest.approx(unused)

    tiles = lake_page(snapshot, config, now(), [], use, []).sections[0].tiles
    assert [(tile.value, tile.note) for tile in tiles if "Cost" in tile.label] == [
        ("12.40", "and 2.40 GPU-hours that have no price")
    ]


def test_the_plot_shows_gpus_in_a_part_of_an_hour_and_leaves_an_unknown_hour_blank():
    hourly = [HourlyUse(30 * MINUTE, HOUR, 1, 2, 0.5, 0.5), HourlyUse(2 * HOUR, 3 * HOUR, 3, 5, 0, 0)]
    draw_hourly_use(hourly, canvas := Canvas())
    busy, *_, top = canvas.axes[0].collections
    assert [path.vertices[:, 1].max() for path in busy.get_paths()] == [2, 3]
    assert [path.vertices[:, 1].max() for path in top.get_paths()] == [8, 8]


def test_landed_advice_is_used_only_while_the_settings_and_the_lake_are_as_they_were(owner, monkeypatch):
    owner("recommend", "--land")
    monkeypatch.setattr("gpulake.flows.steps.adviser.Adviser.advice", lambda _: "worked out again")
    assert len(read_advice(load_config(), now()).preferred) > 200
    with monkeypatch.context() as later:
        later.setattr("gpulake.base.times.now", lambda: now() + 25 * HOUR)
        assert read_advice(load_config(), now() + 25 * HOUR) == "worked out again"
    owner.configure(**SETTINGS | {"advise": {"policy": "performance"}})
    assert read_advice(load_config(), now()) == "worked out again"
    owner.configure(**SETTINGS)
    owner("run", "--name", "new", "--", "true")
    assert read_advice(load_config(), now()) == "worked out again"
