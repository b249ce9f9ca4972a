"""The `maintain` flow: upkeep of the lake."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from gpulake.base.text import counted, quantity
from gpulake.base.times import now, to_datetime
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.conclude import Backlog, conclude
from gpulake.flows.steps.recover import land_leftovers
from gpulake.schemas.tables import FLEET_SAMPLES, SAMPLES
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.daily import KEPT_FOR, find_sums
from gpulake.tasks.lake.scrubbing import Scrubber
from gpulake.tasks.lake.store import Stat, open_store
from gpulake.tasks.lake.store.base import OUTPUT_ARCHIVE
from gpulake.tasks.lake.upkeep import Rolled, delete_all, find_abandoned, find_expired, find_expired_output, roll_up
from gpulake.tasks.report.tables import markdown_text
from gpulake.tasks.report.terminal.progress import say


@dataclass(frozen=True)
class Upkeep:
    deleted: Sequence[str]
    """The keys that went, or that would have in a dry run."""
    rolled_up: int


@flow("maintain")
def maintain(dry_run: bool = False, remove_secrets: bool = False) -> Outcome[Upkeep]:
    """Clear hours that were never committed, expire what is past its retention, and update the rollups.

    Args:
        dry_run: Only say what would be deleted.
        remove_secrets: Also take secrets out of what has landed. It reads every object.
    """
    config = current_config()
    name_flow_run(f"maintain {config.lake}")
    store = open_store(config.lake)
    store.insist()
    backlog = Backlog() if dry_run else land_leftovers(config)
    lines: list[str] = []
    deleted: list[str] = []

    def report(line: str) -> None:
        lines.append(line)
        say(line)

    def remove(objects: Mapping[str, Stat], what: str) -> None:
        if not dry_run:
            delete_all(store, objects)
        deleted.extend(objects)
        size = quantity(sum(stat.size for stat in objects.values()), "bytes")
        report(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(objects), 'object')} ({size}) {what}.")
        if dry_run and objects:
            say("\n".join(f"  {key}" for key in sorted(objects)))

    settings = config.maintain
    remove(find_abandoned(store, now() - settings.keep_uncommitted), "that were never committed")
    retentions: list[tuple[str, int | None, Callable[[date], dict[str, Stat]]]] = [
        (SAMPLES.name, settings.keep_samples, partial(find_expired, store, SAMPLES)),
        (FLEET_SAMPLES.name, settings.keep_fleet_samples, partial(find_expired, store, FLEET_SAMPLES)),
        (OUTPUT_ARCHIVE, settings.keep_output, partial(find_expired_output, store)),
    ]
    for name, kept_for, find in retentions:
        if not kept_for:
            continue
        before = to_datetime(max(now() - kept_for, 0)).date()
        expired = find(before)
        if expired and not dry_run:
            store.declare_expired(name, before)  # first, so that no reader takes them for lost
        remove(expired, f"of {name} from before {before}")

    if outdated := find_sums(store, now() - KEPT_FOR):
        remove(outdated, "of daily sums")

    if remove_secrets:
        scrubber = Scrubber(config, store)
        leaks = list(scrubber.find() if dry_run else scrubber.remove())
        report(f"{'Would take' if dry_run else 'Took'} secrets out of {counted(len(leaks), 'object')}.")
        for leak in leaks:
            say(f"  {leak.outcome}: {leak.key}")

    rolled = Rolled(0, []) if dry_run else roll_up(store)
    if not dry_run:
        report(f"Rolled up {counted(rolled.added, 'more object')}.")
    attach_markdown(lambda: "".join(f"- {markdown_text(line)}\n" for line in lines))
    set_final_message(" ".join(lines))
    failures = []
    if rolled.unreadable:
        count = counted(len(rolled.unreadable), "object is", "objects are")
        failures.append(
            f"{count} missing or damaged, such as {rolled.unreadable[0]}. `gpulake verify` says what to do."
        )
    return Outcome(Upkeep(deleted, rolled.added), conclude(config, failures, backlog))
