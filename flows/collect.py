"""The `collect` flow: land the fleet's missing hours."""

from collections.abc import Sequence

from gpulake.base.errors import UsageError
from gpulake.base.times import Window, from_datetime
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import ProfileName, flow
from gpulake.flows.steps.fetch_hour import Harvester, Intent
from gpulake.flows.steps.land_run import Landing
from gpulake.schemas.fields import Time
from gpulake.schemas.records.harvest import HourOutcome
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.engine.parallel import fan_out
from gpulake.tasks.lake.commits import list_hours, sound_hours
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.harvests import hours_of
from gpulake.tasks.report.terminal.collect_summary import CollectSummary
from gpulake.tasks.report.terminal.progress import progress


@flow("collect")
def collect(
    start: Time | None = None,
    end: Time | None = None,
    profiles: Sequence[ProfileName] = (),
    refresh: bool = False,
    force: bool = False,
) -> None:
    """Land each profile's settled UTC hours that the lake does not have yet.

    Args:
        start: The window's start, widened to a whole hour. By default, `collect.horizon` before its end.
        end: The window's end, widened likewise. By default, now.
        profiles: In place of `collect.profiles`.
        refresh: Replace hours that have landed, unless that would lose rows.
        force: With refresh, accept fewer rows. An hour is never emptied.
    """
    config = current_config()
    if force and not refresh:
        raise UsageError("--force only applies to --refresh. Give both, or neither.")
    if not (names := list(dict.fromkeys(profiles or config.collect.profiles))):
        raise UsageError(
            f"Name what to collect with --profile, or in collect.profiles: {', '.join(config.all_profiles)}."
        )
    client = Client(config.need_prometheus())
    present = client.now() if end is None else None
    last = from_datetime(end) if end else present or 0
    hours = hours_of(config, names, Window(from_datetime(start) if start else last - config.collect.horizon, last))

    landing = Landing(config)
    landing.store.prepare()
    landing.land_leftovers()
    landed = sound_hours(landing.store, list_hours(landing.store, {hour.unit.rpartition("/")[0] for hour in hours}))
    outcomes = (
        [] if refresh else [HourOutcome.of_landed(hour, landed[hour.unit].row) for hour in hours if hour.unit in landed]
    )
    wanted = [hour for hour in hours if refresh or hour.unit not in landed]
    summary = CollectSummary(outcomes)
    try:
        present = present or (client.now() if wanted else 0)
        outcomes += [
            HourOutcome(hour, "unsettled") for hour in wanted if hour.window.end + config.collect.settle > present
        ]
        if due := [hour for hour in wanted if hour.window.end + config.collect.settle <= present]:
            harvester = Harvester(
                config,
                Intent(refresh=refresh, force=force),
                client.types(),
                present - config.collect.give_up_after,
            )
            with progress("Collecting", len(due)) as advance:
                for outcome in fan_out(
                    harvester.collect_hour,
                    due,
                    "collect hour",
                    client.settings.concurrency,
                    config.collect.dask,
                ):
                    outcomes.append(outcome)
                    advance()
    finally:
        summary.print()
        attach_markdown("collect", summary.markdown)
    if trouble := summary.trouble():
        landing.fail(trouble)
    landing.conclude()
