"""Sick GPUs. Each check reads a model in tasks/models/health/, and says what its rows mean."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from gpulake.base.text import quantity
from gpulake.base.times import MINUTE, Window
from gpulake.schemas.gpu.nvidia.health import CHECK_CLOCKS, CHECK_COUNTERS, CHECK_LOST_GPU, LIMITS, describe_xid
from gpulake.schemas.records.declaring import record_from
from gpulake.schemas.records.finding import Checkup, FindingName, GpuFinding, Severity
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.models import Models
from gpulake.tasks.models.values import SIGNS_OF_LIFE

_LEAST_SILENCE = 15 * MINUTE
_EVEN_OUT = "Check whether its rank is given more work. If another job lags on it too, check its memory and links."
_SIGNS_OF_LIFE = (*SIGNS_OF_LIFE, "gpu_temperature_celsius", "gpu_sm_clock_hertz")
# XIDs are not among these, since a healthy GPU may have no series for them.
_TOLD_BY = {
    "ECC errors": ("gpu_ecc_uncorrected_count_per_second",),
    "row remaps": ("gpu_remap_failed", "gpu_remapped_uncorrected_count_per_second"),
    "PCIe errors": ("gpu_pcie_replay_count_per_second",),
    "NVLink errors": ("gpu_nvlink_replay_count_per_second", "gpu_nvlink_flit_error_count_per_second"),
    "temperatures": ("gpu_temperature_celsius",),
    "slowdowns": ("gpu_throttle_reasons", "gpu_thermal_throttled_seconds_per_second"),
    "clocks": ("gpu_sm_clock_hertz",),
}


class Board(NamedTuple):
    gpu_uuid: str
    node: str | None
    model: str | None
    first: int
    last: int
    most_watts: float | None


class Symptom(NamedTuple):
    gpu_uuid: str
    finding: FindingName
    severity: Severity
    seen: Window
    detail: str
    next_step: str
    xid: int | None = None
    affected: Window | None = None
    """When it struck the GPU's holders, if that is not all the time in which it was seen."""
    job: str | None = None
    waiting_gpu_hours: float | None = None


def examine(models: Models) -> Checkup:
    """The hours around the period only tell what was there already."""
    models = replace(
        models, values={"signs_of_life": _SIGNS_OF_LIFE, "device_signals": _SIGNS_OF_LIFE, **models.values}
    )
    boards = {board.gpu_uuid: board for board in models.rows(Board, "boards")}
    symptoms = [symptom for check in CHECKS for symptom in check(models)]
    holders = _holders_of(models, {symptom.gpu_uuid for symptom in symptoms})

    findings = []
    for symptom in symptoms:
        board, affected = boards.get(symptom.gpu_uuid), symptom.affected or symptom.seen
        pods = (
            name for name, held in holders[symptom.gpu_uuid] if held.start < affected.end and affected.start < held.end
        )
        place = {"cluster": models.cluster, "node": board and board.node, "model": board and board.model}
        seen = {"first_seen": symptom.seen.start, "last_seen": symptom.seen.end}
        findings.append(record_from(GpuFinding, symptom, **place, **seen, pods=sorted(pods)))
    gpu_count = sum(board.last >= models.period.start for board in boards.values())
    return Checkup(most_urgent_first(findings), gpu_count, _unchecked(models) if gpu_count else [])


def most_urgent_first(findings: Iterable[GpuFinding]) -> list[GpuFinding]:
    def order(own: GpuFinding) -> tuple[int, str, str, str, int]:
        return get_args(Severity).index(own.severity), own.node or "", own.gpu_uuid, own.finding, own.xid or 0

    return sorted(findings, key=order)


def new_xids(models: Models) -> Iterator[Symptom]:
    """An older code counts too, if it is grave and the GPU has done no work since."""
    for shown in models.table("xid_codes", since=models.period.start).to_pylist():
        xid = describe_xid(shown["code"])
        detail, affected = f"XID {shown['code']}: {xid.meaning}.", None
        if shown["first_raised"] is not None:
            affected = _intervals(shown["first_raised"], shown["last_raised"])
            if shown["was_there_from_the_start"]:
                detail += " The GPU showed it already in its first sample, so it may be old."
        elif xid.severity == "critical" and shown["has_stopped_its_work"]:
            detail += " It was raised before this period, and the GPU has done no work since."
        else:
            continue
        finding: FindingName = "application_xid" if xid.severity == "info" else "hardware_xid"
        seen = _intervals(shown["first_raised"] or shown["first"], shown["last"])
        yield Symptom(shown["gpu_uuid"], finding, xid.severity, seen, detail, xid.next_step, shown["code"], affected)


def passed_limits(models: Models) -> Iterable[Symptom]:
    """Of two limits for one finding, the first that is listed stands."""
    symptoms: dict[tuple[str, FindingName], Symptom] = {}
    for passed in sorted(models.table("passed_limits").to_pylist(), key=lambda row: list(LIMITS).index(row["name"])):
        limit, seen = LIMITS[passed["name"]], _intervals(passed["first"], passed["last"])
        detail = limit.detail.format(**passed)
        symptom = Symptom(passed["gpu_uuid"], limit.finding, limit.severity, seen, detail, limit.next_step)
        symptoms.setdefault((symptom.gpu_uuid, symptom.finding), symptom)
    return symptoms.values()


def silent_boards(models: Models) -> Iterator[Symptom]:
    """One whose node has left the cluster is not among them."""
    boards = models.rows(Board, "boards")
    last_on_node = {board.node: board.last for board in sorted(boards, key=lambda board: board.last)}
    last_listed = {row["node"]: row["last"] for row in models.table("listed_nodes").to_pylist()} if boards else {}
    for board in boards:
        severity: Severity
        if board.node and last_on_node[board.node] >= board.last + _LEAST_SILENCE:
            others_last, severity, meanwhile = last_on_node[board.node], "critical", "the node's other GPUs went on"
            step = CHECK_LOST_GPU
        elif board.node in last_listed:
            others_last, severity, meanwhile = last_listed[board.node], "warning", "its node stayed in the cluster"
            step = "Check the exporter and the driver on the node."
        else:
            others_last, severity, meanwhile = max(last_on_node.values()), "info", "other nodes' GPUs went on"
            step = "Nothing, if its node was shut down. Collect `kube-state` so that gpulake can tell."
        start = max(board.last + USAGE_INTERVAL, models.period.start)
        if others_last >= max(board.last + _LEAST_SILENCE, start):
            seen, affected = _intervals(start, others_last), _intervals(board.last, board.last)
            detail = f"It stopped reporting, while {meanwhile}."
            yield Symptom(board.gpu_uuid, "stopped_reporting", severity, seen, detail, step, affected=affected)


def slow_boards(models: Models) -> Iterator[Symptom]:
    """A GPU's peers are its job's other GPUs. Its node's tell only of one that holds no job back."""
    stragglers = models.table("stragglers").to_pylist()
    for lag in stragglers:
        finding: FindingName = "straggler" if lag["cause"] == "load" else "lagging_clocks"
        severity: Severity = "info" if lag["cause"] == "load" else "warning"
        whom = f"job {'/'.join(filter(None, [lag['namespace'], lag['job']]))}" if lag["job"] else "its pod"
        waited = f"{lag['waiting_gpu_hours']:,.2f} GPU-hours"
        detail = f"It held back {whom}, whose other GPUs waited {waited} for it. {_cause_of(lag)}"
        step = _EVEN_OUT if lag["cause"] == "load" else CHECK_CLOCKS
        seen = _intervals(lag["first"], lag["last"])
        yield Symptom(
            lag["gpu_uuid"],
            finding,
            severity,
            seen,
            detail,
            step,
            job=lag["job"],
            waiting_gpu_hours=lag["waiting_gpu_hours"],
        )

    named = {lag["gpu_uuid"] for lag in stragglers}
    for lag in models.table("lagging_clocks").to_pylist():
        if lag["gpu_uuid"] not in named:
            own, siblings = quantity(lag["hertz"], "hertz"), quantity(lag["siblings_hertz"], "hertz")
            detail = f"Its SM clock was {own}, while the node's other GPUs were at {siblings} under the same load."
            seen = _intervals(lag["first"], lag["last"])
            yield Symptom(lag["gpu_uuid"], "lagging_clocks", "warning", seen, detail, CHECK_CLOCKS)


def _cause_of(lag: Mapping[str, Any]) -> str:
    def beside_theirs(name: str, unit: str) -> str:
        return f"{quantity(lag[name], unit)} against their {quantity(lag[f'peers_{name}'], unit)}"

    if lag["cause"] == "load":
        return f"It was busy {lag['load']:.0%} of the time against their {lag['peers_load']:.0%}, at no lower a clock."
    causes = {
        "power_limit": f"Its power limit was {beside_theirs('limit_watts', 'watts')}.",
        "heat": "Heat slowed it" + (f", at {lag['celsius']:.0f} °C." if lag["celsius"] else "."),
        "hardware": "A hardware slowdown or the power brake slowed it.",
        "power_cap": f"A power cap held it at {beside_theirs('watts', 'watts')}.",
        "clock": f"It drew {beside_theirs('watts', 'watts')}, so its power or its clock may be limited."
        if lag["watts"]
        else "",
    }
    return f"Its SM clock was {beside_theirs('hertz', 'hertz')}. {causes[lag['cause']]}".strip()


def stuck_counters(models: Models) -> Iterator[Symptom]:
    for stuck in models.table("stuck_counters").to_pylist():
        signs = [stuck["busy"] and f"was {stuck['busy']:.0%} busy", stuck["watts"] and f"drew {stuck['watts']:,.0f} W"]
        what = "signals of activity" if stuck["is_unknown"] else "profiling counters"
        detail = f"Its exporter's {what} read 0 while it {' and '.join(filter(None, signs))}, so they are not believed."
        seen = _intervals(stuck["first"], stuck["last"])
        yield Symptom(stuck["gpu_uuid"], "stuck_counters", "info", seen, detail, CHECK_COUNTERS)


CHECKS: Sequence[Callable[[Models], Iterable[Symptom]]] = (
    new_xids,
    passed_limits,
    silent_boards,
    slow_boards,
    stuck_counters,
)


def _intervals(first: int, last: int) -> Window:
    """From the starts of the first and the last."""
    return Window(first, last + USAGE_INTERVAL)


def _unchecked(models: Models) -> list[str]:
    signals = [signal for own in _TOLD_BY.values() for signal in own]
    present = set(models.table("signals_present", signals=signals)["signal"].to_pylist())
    return [topic for topic, own in _TOLD_BY.items() if present.isdisjoint(own)]


def _holders_of(models: Models, gpu_uuids: set[str]) -> dict[str, list[tuple[str, Window]]]:
    by_board = defaultdict(list)
    if gpu_uuids:
        for row in models.within(models.around).table("holders_of_boards", gpu_uuids=sorted(gpu_uuids)).to_pylist():
            by_board[row["gpu_uuid"]].append((row["name"], _intervals(row["first"], row["last"])))
    return by_board
