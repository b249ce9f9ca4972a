"""Following up on a fleet's changes: whether each was advised, what it has saved, and whether it hurt."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.times import Window
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.records.change import Change, FollowUp
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Subject
from gpulake.schemas.telemetry.series import Floats
from gpulake.schemas.telemetry.workloads import LEADER_WORKER_SET_KIND, OUTPUT_SIDECAR
from gpulake.tasks.advise.savings.changes import OLDEST_ADVICE, Advised, History, Move, history_of
from gpulake.tasks.advise.savings.harm import BASELINE, STRAIN_COLUMNS, Signs, harm_of
from gpulake.tasks.advise.savings.ledger import Ledger, Saved
from gpulake.tasks.advise.savings.timelines import Timelines
from gpulake.tasks.advise.sizing.history import Rows
from gpulake.tasks.advise.sizing.pods import ContainerKey, Pods, numbered
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models, table_of

_KINDS_THAT_RUN_ONCE = ("Job", "Pod", "Workflow")
_STATED_HOURS = """
    SELECT cluster, epoch_ms(min(slot_start)) AS first, epoch_ms(max(slot_end)) AS last FROM harvests
    WHERE row_count > 0 AND epoch_ms(slot_end) > $1 AND epoch_ms(slot_start) < $2
    GROUP BY ALL ORDER BY ALL"""


def follow_up(snapshot: Snapshot, settings: Advise, period: Window) -> list[FollowUp]:
    """Of the changes within the period. Harm comes first, and then the largest saving."""
    rows: list[FollowUp] = []
    start, end = period.start - BASELINE, period.end // USAGE_INTERVAL * USAGE_INTERVAL
    for hours in snapshot.sql(_STATED_HOURS, [start, end]).to_pylist():
        window = Window(max(hours["first"], start), min(hours["last"], end))
        rows += follow_up_cluster(Models(snapshot, hours["cluster"], window, window), settings, period.start)
    return sorted(rows, key=lambda row: harm_first(row.change))


def harm_first(change: Change) -> tuple[object, ...]:
    return not change.is_harming, not change.harm, -(change.saved_cost or 0), -change.saved_gpu_hours, change.changed_at


def follow_up_cluster(models: Models, settings: Advise, since: int) -> Iterator[FollowUp]:
    pods = Pods(models, set())
    members = grouped(sorted(key for key in pods.containers if key.container != OUTPUT_SIDECAR), pods.subject)
    workloads = {
        workload: subjects
        for workload, subjects in grouped(members, _workload_of).items()
        if workload.workload_kind not in _KINDS_THAT_RUN_ONCE
        and not all(pods.is_unchanged(key) for subject in subjects for key in members[subject])
    }
    if not workloads:
        return
    timelines = Timelines(models, {own: members[own] for subjects in workloads.values() for own in subjects}, pods)
    names = table_of({(own.namespace, own.workload) for own in workloads}, namespace="string", workload="string")
    landed = models.rows(Advised, "landed_advice", workloads=names, since=models.period.start - OLDEST_ADVICE)
    advice = grouped(landed, lambda row: (row.namespace, row.workload))

    histories = {}
    for workload, subjects in workloads.items():
        if own := timelines.of(subjects):
            history = history_of(
                own, timelines.times, advice.get((workload.namespace or "", workload.workload or ""), ())
            )
            if any(move.at >= since for move in history.moves):
                histories[workload] = history
    signs = _read_signs(models, pods, members, list(histories.values()), timelines.times)

    ledger = Ledger(timelines.times, models.cluster, settings.prices)
    for workload, history in histories.items():
        for move, saved in zip(history.moves, ledger.savings_of(history), strict=True):
            touched = [own.subject for own in ([move.timeline] if move.timeline else history.timelines)]
            harm = harm_of(
                move, history.moves, [signs[own] for own in touched], models.period.end, settings.max_slowdown
            )
            change = _change(touched[0] if move.timeline else workload, move, history, saved, harm)
            key = members[touched[0]][-1]
            if move.at >= since:
                yield FollowUp(change, move.before, move.after, pods.is_init(key), pods.manager(key))


def _workload_of(subject: Subject) -> Subject:
    """What has one count of replicas. A LeaderWorkerSet's leaders and workers do, and a RayCluster's groups do not."""
    is_one = subject.workload_kind == LEADER_WORKER_SET_KIND
    return replace(subject, container=None, pod_group=None if is_one else subject.pod_group)


def _read_signs(
    models: Models,
    pods: Pods,
    members: Mapping[Subject, Sequence[ContainerKey]],
    histories: Sequence[History],
    times: Floats,
) -> dict[Subject, Signs]:
    timelines = [timeline for history in histories for timeline in history.timelines]
    if not timelines:
        return {}
    containers = numbered([members[timeline.subject] for timeline in timelines])
    days = []
    for day in models.days():
        rows = day.table("strain", containers=containers)
        offsets = rows["number"].to_numpy().searchsorted(np.arange(len(timelines) + 1))
        days.append((offsets, np.stack([rows[name].to_numpy() for name in STRAIN_COLUMNS])))
    kills = defaultdict(list)
    for key, kill in pods.oom_kills:
        kills[pods.subject(key)].append(kill.at)
    return {
        timeline.subject: Signs(
            Rows(
                STRAIN_COLUMNS,
                np.hstack([values[:, offsets[number] : offsets[number + 1]] for offsets, values in days]),
            ),
            np.sort(np.array(kills[timeline.subject], float)),
            times[timeline.has_waiting_pod] + USAGE_INTERVAL,
        )
        for number, timeline in enumerate(timelines)
    }


def _change(subject: Subject, move: Move, history: History, saved: Saved, harm: str | None) -> Change:
    later = [other for other in history.moves if other.at > move.at and other.is_of_the_same(move)]
    return Change(
        cluster=subject.cluster,
        namespace=subject.namespace,
        workload=subject.workload,
        workload_kind=subject.workload_kind,
        pod_group=subject.pod_group,
        container=subject.container,
        resource=move.resource,
        changed_at=move.at,
        before_value=move.before.value,
        after_value=move.after.value,
        before_limit=move.before.limit,
        after_limit=move.after.limit,
        before_profile=move.before.profile,
        after_profile=move.after.profile,
        followed_advice=move.advice_id is not None,
        followed_advice_id=move.advice_id,
        saved_core_hours=round(saved.hours["cpu"], 6),
        saved_gib_hours=round(saved.hours["memory"], 6),
        saved_gpu_hours=round(saved.hours["gpu"], 6),
        saved_cost=None if saved.cost is None else round(saved.cost, 2) + 0.0,
        harm=harm,
        is_in_place=not any(other.is_raise if move.is_cut else other.is_cut for other in later),
    )
