"""The `maintain` flow: upkeep of the lake."""

from collections.abc import Mapping

from gpulake.base.quantities import counted, quantity
from gpulake.base.times import now, to_datetime
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.land_run import Landing
from gpulake.schemas.tables import FLEET_SAMPLES, SAMPLES
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.lake.store import Stat
from gpulake.tasks.lake.upkeep import delete_all, find_abandoned, find_expired, roll_up
from gpulake.tasks.report.markdown import markdown_text


@flow("maintain")
def maintain(dry_run: bool = False) -> None:
    """Clear hours that were never committed, expire raw samples if a retention is set, and update the rollups.

    Args:
        dry_run: Only say what would be deleted.
    """
    landing, settings, lines = Landing(current_config()), current_config().maintain, []
    (store := landing.store).insist()

    def remove(objects: Mapping[str, Stat], what: str) -> None:
        if not dry_run:
            delete_all(store, objects)
        size = quantity(sum(stat.size for stat in objects.values()), "bytes")
        lines.append(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(objects), 'object')} ({size}) {what}.")
        print(lines[-1], flush=True)

    if not dry_run:
        landing.land_leftovers()
    remove(find_abandoned(store, now() - settings.keep_uncommitted), "that were never committed")
    for table, kept_for in ((SAMPLES, settings.keep_samples), (FLEET_SAMPLES, settings.keep_fleet_samples)):
        if kept_for:
            expired = find_expired(store, table, before := to_datetime(max(now() - kept_for, 0)).date())
            if expired and not dry_run:
                store.declare_expired(table.name, before)  # first, so that no reader takes them for lost
            remove(expired, f"of {table.name} from before {before}")
    if not dry_run:
        rolled = roll_up(store)
        lines.append(f"Rolled up {counted(rolled.added, 'more object')}.")
        print(lines[-1])
        if rolled.unreadable:
            count = counted(len(rolled.unreadable), "object is", "objects are")
            landing.fail(
                f"{count} missing or damaged, such as {rolled.unreadable[0]}. `gpulake verify` says what to do."
            )
    attach_markdown("maintain", lambda: "".join(f"- {markdown_text(line)}\n" for line in lines))
    landing.conclude()
