"""The `advise` flow: recommendations and capacity, from the lake alone."""

from gpulake.base.times import format_minute
from gpulake.flows.runtime.configuration import current_config
from gpulake.flows.runtime.decorator import flow
from gpulake.flows.steps.adviser import Adviser
from gpulake.schemas.choices import PolicyName
from gpulake.schemas.fields import Time
from gpulake.schemas.records.advice import Advice
from gpulake.tasks.engine.artifacts import attach_markdown, name_flow_run
from gpulake.tasks.report.capacity import capacity_cells
from gpulake.tasks.report.markdown import markdown_table
from gpulake.tasks.report.sizing import recommendations_markdown


@flow("advise")
def advise(as_of: Time | None = None, policy: PolicyName | None = None) -> Advice:
    """Land what each workload and benchmark should request, and what each scheduler has room for.

    Args:
        as_of: Look at nothing later than this. By default, now.
        policy: In place of `advise.policy`.
    """
    adviser = Adviser(current_config(), as_of, policy)
    name_flow_run(f"advise {adviser.policy} as of {format_minute(adviser.stamp.as_of)} UTC")
    adviser.land()
    advice = adviser.advice()
    attach_markdown("recommendations", lambda: recommendations_markdown(advice.preferred))
    attach_markdown("capacity", lambda: markdown_table(capacity_cells(advice.capacity)))
    return advice
