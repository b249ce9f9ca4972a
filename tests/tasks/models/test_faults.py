"""From XIDs and states to findings, their cost, and the hours that are not called idle."""

import pyarrow as pa
import pytest

from gpulake.schemas.gpu.nvidia.xids import XIDS
from gpulake.tasks.advise.health import examine
from gpulake.tasks.advise.health.offenders import offenders
from gpulake.tasks.models.values import EARLIER_FAULTS
from tests.support.models import H100, at, busy, given, of_gpu, read, spinning, under_slurm


def codes(text):
    spans = [[int(end) for end in part.split("-")] for part in text.split()]
    return [code for span in spans for code in range(span[0], span[-1] + 1)]


# NVIDIA's immediate actions, with the severity that each gives and whether an idle GPU's hours stay waste.
ACTIONS = {
    "reset the GPU": ("46 62 64 95 109 110 119 120 136 140 143 155 156 158", "critical", False),
    "restart the node or its virtual machine": ("79 151", "critical", False),
    "a procedure that ends in a reset or a repair": ("48 54 74 171 172", "critical", False),
    "NVLink 5, which may be fatal": ("144-150", "warning", False),
    "another procedure, or none given, and it may have stopped": ("78 159 166-170", "warning", False),
    "the same, and it goes on": ("142 162-165", "warning", True),
    "what comes with another": ("45 154", "info", True),
    "restart the application": (
        "8 11 13 25 31 32 39-41 60 68-72 75-77 80 82-86 88 89 94 96-105 126-135 139",
        "info",
        True,
    ),
    "ignore": ("37 38 43 44 63 66 67 92 93 106 107 121 137 141 152 153 157 160 161", "info", True),
}


def xid(uuid, values, **options):
    return of_gpu(uuid, "gpu_xid_code", values, **options)


def counted(uuid, code, values, signal="gpu_xid_window_count", **options):
    return of_gpu(uuid, signal, values, labels={"xid": str(code)}, **options)


def findings(*series, **options):
    return examine(given(*series, **options)).findings


@pytest.mark.parametrize("action", ACTIONS)
def test_an_action_gives_its_codes_their_severity_and_says_whether_idle_hours_are_waste(action):
    listed, severity, is_waste = ACTIONS[action]
    fleet = given(
        *(xid(f"g{code}", [0, *[code] * 11]) + busy(f"g{code}", [1, *[0] * 11], "web-0") for code in codes(listed))
    )
    assert {own.xid: own.severity for own in examine(fleet).findings} == dict.fromkeys(codes(listed), severity)
    assert set(read(fleet, "held_hours", "unused_gpu_hours")) == {(round(11 / 12 * is_waste, 4),)}


def test_the_table_has_the_109_codes_in_use_and_one_of_old_drivers():
    in_use = [code for listed, *_ in ACTIONS.values() for code in codes(listed)]
    assert (len(in_use), XIDS.keys() - set(in_use)) == (109, {61})


def test_an_xid_is_raised_where_it_begins_or_its_count_rises():
    fleet = given(
        xid("gauge", [0, (0, 40, 79), 79]),
        xid("old", [31] * 2, first=-1),
        xid("cleared", [13, None, 13]) + busy("cleared", [1] * 3),
        xid("outage", [13, None, 13]),
        counted("window", 31, [None, 1, 1, 2, 1]) + busy("window", [1] * 5),
        counted("total", 31, [0, 0, 0.1, 0], "gpu_xid_code_count_per_second"),
        counted("new", 48, [None, 0, 0], "gpu_xid_code_count_per_second") + busy("new", [1] * 3),
    )
    raised = [row[:3] for row in read(fleet, "xid_sightings", "gpu_uuid, start, may_be_old, is_raised") if row[3]]
    assert raised == [
        ("cleared", at(0), True),
        ("cleared", at(2), False),
        ("gauge", at(1), False),
        ("new", at(1), False),
        ("old", at(-1), True),
        ("outage", at(0), True),
        ("total", at(2), False),
        ("window", at(1), False),
        ("window", at(3), False),
    ]


def test_a_fault_lasts_until_the_gpu_works_whatever_its_exporter_shows():
    idle = [1, *[0] * 11]
    fleet = given(
        xid("restarted", [0, 79, 79, *[0] * 9]) + busy("restarted", idle),
        xid("trailing", [0, 62, *[45] * 10]) + busy("trailing", idle),
        xid("mended", [0, *[79] * 11]) + busy("mended", [1, 1, *[0] * 6, 1, 0, 0, 0]),
        xid("pinned", [0, *[119] * 11]) + spinning("pinned"),
    )
    assert read(fleet, "gpu_faults", "count(*)") == [(4,)]
    assert read(fleet, "work_after_faults", "gpu_uuid, start")[:3] == [("mended", at(step)) for step in (0, 1, 8)]
    assert read(fleet, "broken_boards", "gpu_uuid, code, until") == [
        ("mended", 79, at(8)),
        ("pinned", 119, None),
        ("restarted", 79, None),
        ("trailing", 62, None),
    ]
    assert [start for uuid, start in read(fleet, "broken_time", "gpu_uuid, start") if uuid == "mended"] == list(
        map(at, range(2, 8))
    )
    cost = {
        own.gpu_uuid: (own.is_open, round(own.lost_gpu_hours * 12))
        for own in examine(fleet).findings
        if own.is_of_hardware
    }
    assert cost == {"mended": (False, 6), "pinned": (True, 11), "restarted": (True, 11), "trailing": (True, 11)}


def test_a_gpu_that_is_gone_is_lost_until_another_takes_its_place():
    def node(name, *more):
        return (
            xid(f"{name}-dead", [0, 79], node=name)
            + busy(f"{name}-dead", [1, 0], node=name)
            + busy(name, [1] * 12, node=name)
            + list(more)
        )

    fleet = given(node("waits"), node("swapped", *busy("new", [0] * 6, node="swapped", first=6)))
    assert read(fleet, "broken_boards", "node, until, last_there") == [
        ("swapped", at(6), at(11)),
        ("waits", None, at(11)),
    ]
    waits = [own for own in examine(fleet).findings if own.node == "waits"]
    assert [(own.finding, round(own.lost_gpu_hours * 12)) for own in waits] == [
        ("hardware_xid", 11),
        ("stopped_reporting", 0),
    ]


def test_an_earlier_fault_is_taken_over_and_an_old_code_that_was_mended_is_not():
    earlier = {
        "gpu_uuid": "dead",
        "code": 79,
        "first": at(-900),
        "node": "n1",
        "model": H100,
        "node_gpus": 2,
        "last_there": at(-1),
        "until": None,
    }
    both = busy("dead", [0] * 14, first=-2), busy("mended", [0] * 14, first=-2), xid("mended", [48] * 14, first=-2)
    (finding,) = findings(
        *both, earlier_faults=pa.Table.from_pylist([earlier], EARLIER_FAULTS), faults_known_until=at(0)
    )
    assert (finding.gpu_uuid, finding.first_seen, finding.is_open, finding.lost_gpu_hours) == (
        "dead",
        at(-900),
        True,
        1,
    )


def test_a_state_that_needs_action_is_a_finding_whenever_it_began():
    found = findings(
        *(busy(name, [0] * 12) for name in ("pending", "done", "old", "unhealthy")),
        of_gpu("pending", "gpu_remap_pending", [1] * 14, first=-2),
        of_gpu("done", "gpu_remap_pending", [1] * 3 + [0] * 9),
        of_gpu("old", "gpu_remap_pending", [0] * 12)
        + of_gpu("old", "gpu_remapped_uncorrected_count_per_second", [0] * 12),
        of_gpu("unhealthy", "gpu_healthy", [1] * 6 + [0] * 6),
    )
    assert [(own.gpu_uuid, own.finding, own.is_open, own.lost_gpu_hours) for own in found] == [
        ("unhealthy", "failed_health_check", True, 0.5),
        ("pending", "row_remap", True, 0),
        ("done", "row_remap", False, 0),
    ]


@pytest.mark.parametrize(
    ("second", "peer", "severity"),
    [
        (None, None, "info"),
        (2, None, "info"),
        (8, None, "warning"),
        (8, "7", "info"),
        (8, "other", "warning"),
        (300, None, "info"),
    ],
)
def test_an_applications_xid_that_recurs_on_one_gpu_alone_points_to_hardware(second, peer, severity):
    def raising(uuid, job, steps):
        return under_slurm(uuid, job, [1] * 302) + counted(
            uuid, 31, [1 if step in steps else None for step in range(302)], "gpu_xid_raised"
        )

    found = findings(raising("a", "7", {1, second}), raising("b", peer or "7", {8} if peer else ()), intervals=302)
    assert [(own.finding, own.severity) for own in found if own.gpu_uuid == "a"] == [
        ("hardware_xid" if severity == "warning" else "application_xid", severity)
    ]


def test_findings_name_the_jobs_that_ended_on_them_and_add_up_by_gpu_and_node():
    ecc = "gpu_ecc_uncorrected_count_per_second"
    found = findings(
        under_slurm("a", "1", [1] * 4)
        + under_slurm("a", "2", [1] * 20, first=10)
        + under_slurm("a", "3", [1] * 18, first=30),
        counted("a", 48, [1], "gpu_xid_raised", first=3) + counted("a", 48, [1], "gpu_xid_raised", first=29),
        of_gpu("a", ecc, [0.01], first=3),
        under_slurm("b", "4", [1] * 48) + of_gpu("b", ecc, [0.01], first=44),
        intervals=48,
    )
    assert [(own.gpu_uuid, own.xid, own.incidents, own.ended_jobs) for own in found] == [
        ("b", None, 1, [])
        if own.gpu_uuid == "b"
        else ("a", 48, 2, ["slurm:1", "slurm:2"])
        if own.xid
        else ("a", None, 1, ["slurm:1"])
        for own in found
    ]
    assert [(row.gpu_uuid, row.incidents, row.lost_gpu_hours, row.findings) for row in offenders(found, "gpu")] == [
        ("a", 2, 0.5, ["XID 48", "uncorrectable_ecc"]),
        ("b", 1, 0, ["uncorrectable_ecc"]),
    ]
    assert [(row.sick_gpus, row.incidents, row.ended_jobs) for row in offenders(found, "node")] == [
        (2, 3, ["slurm:1", "slurm:2"])
    ]
