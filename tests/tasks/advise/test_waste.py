"""From a day's GPU-hours to what `waste` shows."""

import pytest

from gpulake.schemas.config.prices import PriceList
from gpulake.tasks.advise.waste import FleetHours
from gpulake.tasks.report.fleet import waste_columns, waste_table
from gpulake.tasks.report.tables import blank_where_unmeasured, markdown_table, tabulate
from tests.support.models import at, busy, given, of_gpu, of_pod, with_hours

PRICES = PriceList(gpu_models={"H100": 2})


@pytest.fixture(scope="module")
def hours():
    fleet = given(
        *(busy(f"web{number}", [0.25] * 12, f"web-{number}") for number in range(4)),
        of_pod("web-0", "pod_labels_info", [1], labels={"label_team": "search"}),
        busy("notebook", [0.5] * 3 + [0] * 9, "notebook-0"),
        of_gpu("blind", "gpu_power_watts", [300] * 12, "blind-0"),
        busy("spare", [0] * 12, model="Tesla T4"),
    )
    return with_hours(fleet, ["team"], PRICES)


def add_up(hours, by, target):
    return FleetHours([hours], {}, hours.period).add_up([by], target, ["team"])


def test_the_most_unused_come_first_and_the_unallocated_last(hours):
    rows = add_up(hours, "workload", 0.8)
    assert [(row.name, row.mean_gpus, row.unused_gpu_hours, row.unused_cost) for row in rows] == [
        ("web", 4, 3, 6),
        ("notebook", 1, 0.875, 1.75),
        ("blind", 1, 0, 0),
        (None, 1, 1, None),
    ]


def test_a_service_needs_its_peak_over_the_target_and_what_is_unmeasured_has_no_need(hours):
    needs = [{row.name: row.gpus_needed for row in add_up(hours, "workload", target)} for target in (0.8, 1)]
    assert [(own["web"], own["notebook"], own["blind"]) for own in needs] == [(2, 1, None), (1, 1, None)]


def test_only_what_is_measured_and_still_there_is_idle(hours):
    assert {row.name: row.idle_since for row in add_up(hours, "workload", 0.8) if row.idle_since} == {"notebook": at(3)}
    gone = with_hours(given(busy("notebook", [0] * 6, "notebook-0"), busy("web", [1] * 12, "web-0")))
    assert not any(row.idle_since for row in add_up(gone, "workload", 0.8))


def test_a_label_groups_by_its_value(hours):
    assert [(row.name, row.held_gpu_hours) for row in add_up(hours, "team", 0.8)] == [
        (None, 5),
        ("search", 1),
        (None, 1),
    ]


def test_what_was_not_measured_is_blank_in_cells_markdown_and_csv(hours):
    rows = add_up(hours, "workload", 0.8)
    columns = waste_columns(["workload"], rows)
    drawn = tabulate(columns, rows)
    cells = {cell.heading: cell.text for cell in drawn[2].cells}
    assert [cells[name] for name in ("held h", "busy h", "unused h", "unused cost", "cost")] == [
        "1.00",
        "",
        "",
        "",
        "2.00",
    ]
    assert markdown_table(drawn).splitlines()[4].split(" | ")[2:5] == ["1.00", "", ""]
    for_csv = blank_where_unmeasured(waste_table(rows, ["workload"]), columns, rows)
    assert for_csv["unused_gpu_hours"].to_pylist() == [3, 0.875, None, 1]
