"""Telling people how a run went."""

from gpulake.flows.steps.land_run import LandedRun
from gpulake.schemas.records.run import Run
from gpulake.tasks.engine.artifacts import attach_markdown
from gpulake.tasks.notify.alerts import alert
from gpulake.tasks.report.terminal.run_summary import RunSummary


def show_summary(landed: LandedRun) -> None:
    run, summary = landed.run, RunSummary(landed.details)
    summary.print(landed.log_tails)
    attach_markdown(f"run-{run.benchmark}", summary.markdown, f"Run {run.run_id} of {run.benchmark}")


def failure_of(run: Run) -> str | None:
    """Words for what a command has to fail on."""
    if run.status != "succeeded":
        return f"Run {run.run_id} of {run.benchmark} did not succeed. {run.reason}"
    if run.unmet:
        return f"Run {run.run_id} of {run.benchmark} lacks a required source: {', '.join(run.unmet)}."
    return None


def raise_alert(run: Run) -> None:
    """For a run that failed or is degraded. Whoever cancelled one knows of it already."""
    if run.status == "cancelled":
        return
    resource = f"gpulake.run.{run.run_id}"
    troubled = [health for health in run.sources if health.is_trouble]
    if failure := failure_of(run):
        alert("gpulake.run.failed", resource, failure)
    elif troubled:
        cause = f"{troubled[0].source} {troubled[0].query}: {troubled[0].detail}"
        alert("gpulake.run.degraded", resource, f"Run {run.run_id} of {run.benchmark} is degraded. {cause}")
