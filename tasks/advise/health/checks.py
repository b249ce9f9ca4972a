"""The checks of a GPU's signals: against limits, against its siblings' and its peers', and against each other."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gpulake.base.groups import grouped
from gpulake.base.text import quantity
from gpulake.base.times import MINUTE
from gpulake.schemas.gpu.limits import CHECK_CLOCKS, CHECK_COUNTERS, CHECK_LOST_GPU, LIMITS
from gpulake.schemas.records.finding import FindingName, Severity
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.health.symptoms import Board, Symptom, intervals
from gpulake.tasks.models import Models

_LEAST_SILENCE = 15 * MINUTE
_EVEN_OUT = "Check whether its rank is given more work. If another job lags on it too, check its memory and links."


def passed_limits(models: Models) -> Iterable[Symptom]:
    last_reported = {board.gpu_uuid: board.last for board in models.rows(Board, "boards")}
    broken = grouped(models.table("broken_time").to_pylist(), lambda row: row["gpu_uuid"])
    symptoms: dict[tuple[str, FindingName], Symptom] = {}
    for passed in sorted(models.table("passed_limits").to_pylist(), key=lambda row: list(LIMITS).index(row["name"])):
        gpu_uuid, limit = passed["gpu_uuid"], LIMITS[passed["name"]]
        seen, is_critical = intervals(passed["onsets"][0], passed["last"]), limit.severity == "critical"
        is_open = seen.end >= last_reported.get(gpu_uuid, 0) if limit.is_state else None
        symptom = Symptom(
            gpu_uuid,
            limit.finding,
            limit.severity,
            seen,
            limit.detail.format(**passed),
            "Nothing more: it no longer shows that." if is_open is False else limit.next_step,
            onsets=passed["onsets"],
            lost=[row["start"] for row in broken[gpu_uuid] if limit.is_state and is_critical and not row["code"]],
            can_end_jobs=is_critical and limit.finding != "hardware_slowdown",
            is_open=is_open,
        )
        symptoms.setdefault((gpu_uuid, limit.finding), symptom)
    return symptoms.values()


def silent_boards(models: Models) -> Iterator[Symptom]:
    """One whose node has left the cluster is not among them."""
    boards = models.rows(Board, "boards")
    by_node, newest = grouped(boards, lambda board: board.node), max((board.last for board in boards), default=0)
    replaced_at = {row["gpu_uuid"]: row["replaced_at"] for row in models.table("replacements").to_pylist()}
    last_listed = {row["node"]: row["last"] for row in models.table("listed_nodes").to_pylist()} if boards else {}
    for board in boards:
        severity: Severity
        siblings_last = max(own.last for own in by_node[board.node] if own.first <= board.last) if board.node else 0
        if siblings_last >= board.last + _LEAST_SILENCE:
            others_last, severity, meanwhile = siblings_last, "critical", "the node's other GPUs went on"
            step = CHECK_LOST_GPU
        elif board.node in last_listed:
            others_last, severity, meanwhile = last_listed[board.node], "warning", "its node stayed in the cluster"
            step = "Check the exporter and the driver on the node."
        else:
            others_last, severity, meanwhile = newest, "info", "other nodes' GPUs went on"
            step = "Nothing, if its node was shut down. Collect `kube-state` so that gpulake can tell."
        if is_replaced := board.gpu_uuid in replaced_at:
            others_last, step = replaced_at[board.gpu_uuid] - USAGE_INTERVAL, "Nothing more: another has its place."
        start = max(board.last + USAGE_INTERVAL, models.period.start)
        if others_last >= max(board.last + _LEAST_SILENCE, start):
            seen, affected = intervals(start, others_last), intervals(board.last, board.last)
            detail = f"It stopped reporting, while {meanwhile}."
            symptom = Symptom(board.gpu_uuid, "stopped_reporting", severity, seen, detail, step, affected=affected)
            if severity == "critical":  # Any other GPU may be at work behind a silent exporter.
                lost, onsets = range(seen.start, seen.end, USAGE_INTERVAL), [board.last + USAGE_INTERVAL]
                symptom = symptom._replace(lost=lost, onsets=onsets, can_end_jobs=True, is_open=True)
            yield symptom._replace(is_open=False) if is_replaced else symptom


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
        seen = intervals(lag["first"], lag["last"])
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
            seen = intervals(lag["first"], lag["last"])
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
        seen = intervals(stuck["first"], stuck["last"])
        yield Symptom(stuck["gpu_uuid"], "stuck_counters", "info", seen, detail, CHECK_COUNTERS)
