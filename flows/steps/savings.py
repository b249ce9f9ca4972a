"""A fleet's changes, and what came of them: when that is asked, and each night."""

from gpulake.base.times import DAY, Window, to_datetime
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.run import run_id
from gpulake.schemas.tables import SAVINGS
from gpulake.tasks.advise.savings import follow_up, harm_first
from gpulake.tasks.advise.savings.harm import BASELINE
from gpulake.tasks.engine import task
from gpulake.tasks.lake.advice import AdviceStamp, land_advice
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.savings import with_undo

FOLLOWED_FOR = 30 * DAY

_FRESH = DAY


def read_changes(config: Config, period: Window) -> list[Change]:
    snapshot = Snapshot(config, Window(period.start - BASELINE, period.end))
    return [with_undo(row) for row in follow_up(snapshot, config.advise, period)]


@task
def land_savings(config: Config, as_of: int) -> tuple[list[Change], list[Change]]:
    """Returns the changes, and those of them that do harm which had not landed before."""
    period, snapshot = Window(as_of - FOLLOWED_FOR, as_of), Snapshot(config)
    changes = read_changes(config, period)
    earlier = snapshot.rows(
        SAVINGS, "FROM savings WHERE harm IS NOT NULL AND dt >= $1", [to_datetime(period.start).date()]
    )
    known = {change.key for change in earlier}
    land_advice(snapshot.store, SAVINGS, changes, AdviceStamp.of(as_of, config.advise.model_dump(mode="json")))
    return changes, [change for change in changes if change.is_harming and change.key not in known]


def landed_or_read_changes(snapshot: Snapshot, config: Config, as_of: int) -> list[Change]:
    """For the report. A large fleet's take minutes to work out, so what has landed within a day is used."""
    newest = list(snapshot.inventory.units(SAVINGS))[-1:]  # It may have no rows.
    if any(run_id(as_of - _FRESH, "") <= unit.rpartition("/")[2] <= run_id(as_of, "~") for unit in newest):
        return sorted(snapshot.rows(SAVINGS, "FROM latest_savings"), key=harm_first)
    return read_changes(config, Window(as_of - FOLLOWED_FOR, as_of))
