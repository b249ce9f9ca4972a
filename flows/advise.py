"""The `advise` flow: recommendations, capacity, savings, GPU-hours and sick GPUs, from the lake alone."""

from gpulake.base.logging import log
from gpulake.base.times import format_minute
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.adviser import Adviser, past_week
from gpulake.flows.steps.checkups import examine_week, land_gpu_health
from gpulake.flows.steps.fleet_days import land_gpu_hours, land_stalled_jobs, read_gpu_hours
from gpulake.flows.steps.savings import land_savings
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.fields import Time
from gpulake.schemas.records.advice import Advice
from gpulake.tasks.advise.statement import draw_up
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run, set_final_message
from gpulake.tasks.engine.flow import Outcome
from gpulake.tasks.notify import alert
from gpulake.tasks.report.advice import AdviceSummary
from gpulake.tasks.report.fleet import describe_finding
from gpulake.tasks.report.job import describe_stall
from gpulake.tasks.report.savings import describe_harm


@flow("advise")
def advise(as_of: Time | None = None, policy: PolicyName | None = None) -> Outcome[Advice]:
    """Land what each workload and benchmark should request, what each scheduler has room for, and what changes have
    saved. Then bring each day's GPU-hours and sick GPUs up to date.

    Args:
        as_of: Use only the data from before this time. By default, now.
        policy: In place of `advise.policy`.
    """
    config = current_config()
    adviser = Adviser(config, as_of, policy)
    name_flow_run(f"advise {adviser.policy} as of {format_minute(adviser.stamp.as_of)} UTC")
    adviser.land()
    advice = adviser.advice()

    changes, newly_harming = land_savings(config, adviser.stamp.as_of)
    for change in newly_harming:
        text = f"{describe_harm(change)} `gpulake savings --format patches` undoes it."
        log.warning(text)
        alert("gpulake.change.hurt", f"gpulake.workload.{change.cluster}.{change.namespace}.{change.workload}", text)

    land_gpu_hours(config)
    for job in land_stalled_jobs(config):
        log.warning(describe_stall(job))
        alert("gpulake.job.stalled", f"gpulake.job.{'.'.join(filter(None, job.key))}", describe_stall(job))
    for finding in land_gpu_health(config):
        if finding.is_of_hardware:
            log.warning(describe_finding(finding))
            alert("gpulake.gpu.sick", f"gpulake.gpu.{finding.gpu_uuid}", describe_finding(finding))

    week = past_week(adviser.stamp.as_of)
    hours = read_gpu_hours(config, week)
    waste = draw_up(hours, None, ["workload"], config).rows
    summary = AdviceSummary(advice, changes, hours.totals(), waste, examine_week(config, week, keeps=True))
    log.info(summary.in_short())
    set_final_message(summary.in_short())
    attach_markdown(summary.markdown)
    return Outcome(advice)
