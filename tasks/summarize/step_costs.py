"""What a training run's step, and its token, take in energy and in money."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.records.training import ENDING, STARTUP, STEADY_STEPS, TOKENS_PER_SECOND
from gpulake.tasks.summarize.cost import COST
from gpulake.tasks.summarize.gpu_energy import gpu_energy_figures
from gpulake.tasks.summarize.readings import Reading, figure

_METHOD = "from the end of start-up to the last step"


def step_cost_figures(run: Run, readings: Sequence[Reading], costs: Sequence[Result]) -> Iterator[Result]:
    """They only repeat time and power, so they are not judged."""
    told = {own.metric: own.value for own in run.results if own.value is not None and not own.case_name}
    if not (told.get(STEADY_STEPS) and ENDING in told and STARTUP in told):
        return
    window = Window(run.started_at + round(told[STARTUP] * SECOND), run.lifetime.end - round(told[ENDING] * SECOND))
    if window.seconds <= 0:
        return
    step_seconds, token_rate = window.seconds / told[STEADY_STEPS], told.get(TOKENS_PER_SECOND)
    power = next(gpu_energy_figures(replace(run, measured=window), readings, []), None)
    if power and power.value:
        yield figure("gpu_joules_per_step", power.value * step_seconds, "joules", "gpu", _METHOD, power.flag, None)
        if token_rate:
            yield figure("gpu_joules_per_token", power.value / token_rate, "joules", "gpu", _METHOD, power.flag, None)
    if cost := next((own.value for own in costs if own.metric == COST), None):
        a_second = cost / run.lifetime.seconds
        yield figure("cost_per_step", a_second * step_seconds, "currency", None, _METHOD, better=None)
        if token_rate:
            yield figure("cost_per_million_tokens", a_second / token_rate * 1e6, "currency", None, _METHOD, better=None)
