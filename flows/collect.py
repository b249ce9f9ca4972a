"""The `collect` flow: land the fleet's missing hours."""

from collections.abc import Sequence
from itertools import chain

from gpulake.base.errors import StoreError, UsageError, option
from gpulake.base.times import Window, from_datetime, now
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import ProfileName, flow
from gpulake.flows.steps.conclude import conclude
from gpulake.flows.steps.fetch_hour import LateHours, catch_up, collect_hours, find_late_hours
from gpulake.flows.steps.land_hour import Intent
from gpulake.flows.steps.recover import land_leftovers
from gpulake.flows.steps.same_server import check_same_server
from gpulake.flows.steps.slurm_jobs import collect_jobs
from gpulake.schemas.config.settings import Config
from gpulake.schemas.fields import Time
from gpulake.schemas.records.harvest import HourOutcome
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.commits import list_hours, sound_hours
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.launch.slurm.client import SlurmError
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.harvests import hours_of
from gpulake.tasks.report.terminal.collect_summary import CollectSummary


@flow("collect")
def collect(
    start: Time | None = None,
    end: Time | None = None,
    profiles: Sequence[ProfileName] = (),
    refresh: bool = False,
    force: bool = False,
) -> Outcome[list[HourOutcome]]:
    """Land each profile's settled UTC hours that the lake does not have yet, and samples that came late.

    Args:
        start: Such as 2026-01-31, or 6h for six hours ago. It is widened to a whole hour.
            By default, `collect.horizon` before its end.
        end: The window's end, widened likewise. By default, now.
        profiles: In place of `collect.profiles` and `collect.sacct`.
        refresh: Replace hours that have landed, unless that would lose rows.
        force: With refresh, accept fewer rows. An hour is never emptied.
    """
    config = current_config()
    if force and not refresh:
        raise UsageError(f"{option('force')} only applies to {option('refresh')}. Give both, or neither.")
    names = list(dict.fromkeys(profiles or config.collect.profiles))
    if not names:
        choices = ", ".join(config.all_profiles)
        raise UsageError(
            f"Name what to collect with {option('profile', 'profiles')}, or in collect.profiles: {choices}."
        )
    client = Client(config.need_prometheus())
    troubles = _collect_jobs(config, start, end) if config.collect.sacct and not profiles else []
    last = from_datetime(end) if end else client.now()
    window = Window(from_datetime(start) if start else last - config.collect.horizon, last)
    hours = hours_of(config, names, window)
    name_flow_run(f"collect {', '.join(names)} from {window}")

    store = open_store(config.lake)
    store.prepare()
    backlog = land_leftovers(config)
    intent = Intent(refresh, force)
    check_same_server(config, client, store, hours, intent)
    landed = {} if refresh else sound_hours(store, list_hours(store, days=window))
    late = find_late_hours(config, client, store, names, window) if landed else LateHours()
    wanted = [hour for hour in hours if hour.unit not in landed]

    outcomes = {hour.unit: HourOutcome.of_landed(hour, landed[hour.unit]) for hour in hours if hour.unit in landed}
    try:
        for outcome in chain(collect_hours(config, client, wanted, intent), catch_up(config, client, late)):
            outcomes[outcome.hour.unit] = outcome
    finally:
        summary = CollectSummary(list(outcomes.values()), looks_again_from=now() - config.collect.give_up_after)
        summary.print()
        attach_markdown(summary.markdown)
    error = conclude(config, [*filter(None, [summary.trouble()]), *troubles], backlog)
    set_final_message(summary.in_short())
    return Outcome(list(outcomes.values()), error)


def _collect_jobs(config: Config, start: Time | None, end: Time | None) -> list[str]:
    """What went wrong, which keeps no hour from landing."""
    last = from_datetime(end) if end else now()
    try:
        collect_jobs(config, Window(from_datetime(start) if start else last - config.collect.horizon, last))
    except (SlurmError, UsageError, StoreError) as error:
        return [f"Slurm's accounting was not collected, and is asked for again next time. {error}"]
    return []
