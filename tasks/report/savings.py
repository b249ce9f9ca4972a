"""Changes and what came of them, as people read them, and the patches that undo those that hurt."""

from collections.abc import Sequence
from dataclasses import replace

from gpulake.base.text import counted
from gpulake.base.times import format_minute
from gpulake.schemas.gpu.devices import kubernetes_name
from gpulake.schemas.gpu.nvidia import PRODUCT_LABEL, product_label
from gpulake.schemas.gpu.nvidia.mig import WHOLE
from gpulake.schemas.records.change import Change, FollowUp, Setting
from gpulake.schemas.resources import as_quantities
from gpulake.tasks.report.manifests import Amounts, Sizes, can_be_patched, describe_by_hand, patch_of, yaml_comment
from gpulake.tasks.report.sizing import describe_size
from gpulake.tasks.report.tables import Column, written


def with_undo(row: FollowUp) -> Change:
    change = row.change
    if not change.is_harming:
        return change
    replicas = round(row.before.value or 0) if change.resource == "replicas" else None
    sizes = [_sizes_before(row)] if replicas is None else []
    if not can_be_patched(change.subject, row.managed_by):
        return replace(change, undo=yaml_comment(describe_by_hand(change.subject, row.managed_by, sizes, replicas)))
    return replace(
        change, undo=patch_of(change.subject, sizes, [f"Undoes this. {describe_harm(change)}"], replicas).text
    )


def _sizes_before(row: FollowUp) -> Sizes:
    subject, resource, before, after = row.change.subject, row.change.resource, row.before, row.after
    if resource == "gpu":
        amounts = {**dict.fromkeys(_devices(after)), **_devices(before)}
        # Where both are asked for by one name, the node decides what a pod gets.
        selects = before.gpu_resource == after.gpu_resource and before.devices == after.devices and before.gpu_model
        product = product_label(before.gpu_model or "", None if before.profile == WHOLE else before.profile)
        return Sizes(subject, row.is_init, amounts, amounts, {PRODUCT_LABEL: product} if selects else {})

    def restored(was: float | None, now: float | None) -> Amounts:
        return as_quantities({resource: was}) if was else dict.fromkeys([resource] if now else [])

    return Sizes(subject, row.is_init, restored(before.value, after.value), restored(before.limit, after.limit), {})


def _devices(setting: Setting) -> Amounts:
    return {kubernetes_name(setting.gpu_resource): str(setting.devices)} if setting.gpu_resource else {}


def undo_patches(changes: Sequence[Change]) -> str:
    """The newest is undone first, so that two cuts of one thing end at what it had before both."""
    newest_first = sorted(changes, key=lambda change: -change.changed_at)
    return "---\n".join(change.undo for change in newest_first if change.undo)


def describe_move(change: Change) -> str:
    if change.resource == "replicas":
        return f"{change.before_value:g} → {change.after_value:g}"
    before = describe_size(change.resource, change.before_profile, change.before_value, change.before_limit)
    after = describe_size(change.resource, change.after_profile, change.after_value, change.after_limit)
    return f"{before or 'none'} → {after or 'none'}"


def describe_harm(change: Change) -> str:
    when = format_minute(change.changed_at)
    return f"{change.subject.title} changed its {change.resource} at {when} UTC: {describe_move(change)}. {change.harm}"


def describe_totals(changes: Sequence[Change]) -> str:
    advised = [change for change in changes if change.followed_advice]
    words = f"{counted(len(changes), 'change')}, of which {len(advised):,} followed advice."
    if any(change.saved_cost is not None for change in changes):
        of_all, of_advised = (written(sum(own.saved_cost or 0 for own in some), "money") for some in (changes, advised))
        words += f" Those have saved {of_advised}. All changes, with any growth, come to {of_all}."
    if harming := sum(change.is_harming for change in changes):
        words += f" {harming:,} did harm: `gpulake savings --format patches` undoes that."
    return words


def _harm(change: Change) -> str:
    return f"{change.harm}{'' if change.is_in_place else ' It has been changed back since.'}" if change.harm else ""


SAVINGS_COLUMNS: list[Column[Change]] = [
    Column("cluster", "cluster", priority="if_it_varies"),
    Column("workload", lambda change: change.subject.title),
    Column("changed", "changed_at", "minute"),
    Column("resource", "resource"),
    Column("change", describe_move),
    Column("advised", lambda change: "yes" if change.followed_advice else "no"),
    Column("saved", "saved_cost", "money"),
    Column("GPU h", "saved_gpu_hours", "gpu_hours", priority="unless_zero"),
    Column("core h", "saved_core_hours", "gpu_hours", priority="unless_zero"),
    Column("GiB h", "saved_gib_hours", "gpu_hours", priority="unless_zero"),
    Column("hurt", lambda change: "yes" if change.harm else "", tone=lambda own: "bad" if own.is_harming else ""),
    Column("harm", _harm, priority="below"),
]
