"""The `record` flow: land a run that something else launched."""

import hashlib
from collections.abc import Mapping, Sequence

from gpulake.base.errors import UsageError, option
from gpulake.base.times import Window, from_datetime, now
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import ProfileName, flow
from gpulake.flows.steps.conclude import conclude, failures_of, raise_alert, show_summary
from gpulake.flows.steps.land_run import landed_units
from gpulake.flows.steps.past_run import land_past_run, past_run
from gpulake.flows.steps.recover import land_leftovers
from gpulake.schemas.fields import Name, Time, Value
from gpulake.schemas.records.commits import RunDetails
from gpulake.tasks.engine.artifacts import name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.lake.store import open_store
from gpulake.tasks.report.terminal.progress import conclude_with


@flow("record")
def record(
    name: Name,
    start: Time,
    end: Time,
    profiles: Sequence[ProfileName] = (),
    parameters: Mapping[str, Value] = {},
    tags: Mapping[str, str] = {},
) -> Outcome[RunDetails | None]:
    """Land Prometheus's telemetry for a past window as a run. The same name and window land once.

    Args:
        name: The benchmark to file it under. A configured one supplies its target, profiles and parameters.
        start: When it started, such as 2026-01-31T14:00Z, or 2h for two hours ago.
        end: When it ended.
        profiles: What to ask Prometheus. By default the benchmark's, else those of `collect`, else `node`.
        parameters: Stored with the run, and offered to its queries.
        tags: Stored with the run.
    """
    config = current_config()
    config.need_prometheus()
    window = Window(from_datetime(start), from_datetime(end))
    if window.end <= window.start:
        raise UsageError(f"The window from {window} ends before it starts. Swap {option('start')} and {option('end')}.")
    if window.end > now() + 5000:
        raise UsageError(f"The window from {window} is not over yet. Record it once it is.")
    digest = hashlib.sha256(f"{name}\0{window.start}\0{window.end}".encode()).hexdigest()
    run = past_run(config, name, window, digest, parameters, tags)
    name_flow_run(f"record {run.title} from {window}")
    store = open_store(config.lake)
    if run.unit in landed_units(store, run.unit.rpartition("/")[0]):
        conclude_with(f"Run {run.run_id} of {name} is in the lake already, so nothing was landed.")
        return Outcome(None)

    if not profiles and name in config.benchmarks:
        profiles = config.benchmarks[name].profiles
    landed = land_past_run(config, store, run, profiles or config.collect.profiles or ["node"])
    show_summary(landed)
    set_final_message(f"Landed run {run.run_id} of {name}, from {window}.")
    raise_alert(landed.run)
    backlog = land_leftovers(config, outage=landed.outage)
    return Outcome(landed.details, conclude(config, failures_of([landed]), backlog))
