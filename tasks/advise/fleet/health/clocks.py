"""A GPU whose clock lags those of its siblings, the GPUs of its model on its node, under like load."""

from collections.abc import Iterator
from typing import NamedTuple

from gpulake.base.quantities import quantity
from gpulake.base.times import Window
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.fleet.health.symptom import Examination, Symptom

_LEAST_LOAD = 0.3  # A GPU with little to do lowers its clock by itself.
_LIKE_LOAD_WITHIN = 0.15
_MORE_POWER = 1.1  # One that draws more than this times a sibling's power has harder work, and may be at its cap.
_LAGS_BELOW = 0.85
_LEAST_INTERVALS = 3

_SIGNALS = ("gpu_sm_clock_hertz", "gpu_power_watts", "gpu_busy_ratio", "gpu_engine_active_ratio")


class _Lag(NamedTuple):
    gpu_uuid: str
    first: int
    last: int
    hertz: float
    siblings_hertz: float


def lagging_clocks(examination: Examination) -> Iterator[Symptom]:
    """It must lag in most of the intervals that can be compared, from the first in which it does to the last."""
    period = examination.period
    places = [(board.gpu_uuid, board.node, board.model or "") for board in examination.boards]
    period.lend("places", places, gpu_uuid="string", node="string", model="string")
    query = f"""
        WITH loaded AS (
            SELECT gpu_uuid, node, model, start, hertz, watts, load FROM (
                SELECT gpu_uuid, epoch_ms(ts) AS start,
                    avg(mean_value) FILTER (signal = 'gpu_sm_clock_hertz') AS hertz,
                    avg(mean_value) FILTER (signal = 'gpu_power_watts') AS watts,
                    coalesce(
                        avg(mean_value) FILTER (signal = 'gpu_engine_active_ratio'),
                        avg(mean_value) FILTER (signal = 'gpu_busy_ratio')
                    ) AS load
                FROM {period.usage(_SIGNALS)} GROUP BY ALL
            ) JOIN places USING (gpu_uuid) WHERE load >= {_LEAST_LOAD} AND hertz IS NOT NULL
        ),
        compared AS (
            SELECT own.gpu_uuid, start, own.hertz, median(sibling.hertz) AS siblings_hertz
            FROM loaded AS own JOIN loaded AS sibling USING (node, model, start)
            WHERE sibling.gpu_uuid <> own.gpu_uuid AND abs(sibling.load - own.load) <= {_LIKE_LOAD_WITHIN}
                AND coalesce(own.watts <= {_MORE_POWER} * sibling.watts, true)
            GROUP BY ALL
        ),
        lags AS (
            SELECT gpu_uuid, min(start) AS first, max(start) AS last, count(*) AS intervals,
                median(hertz) AS hertz, median(siblings_hertz) AS siblings_hertz
            FROM compared WHERE compared.hertz < {_LAGS_BELOW} * compared.siblings_hertz GROUP BY gpu_uuid
        )
        SELECT * EXCLUDE (intervals) FROM lags WHERE intervals >= {_LEAST_INTERVALS} AND 2 * intervals > (
            SELECT count(*) FROM compared WHERE gpu_uuid = lags.gpu_uuid AND start BETWEEN first AND last
        )"""
    for lag in period.snapshot.rows(_Lag, query):
        own, siblings = quantity(lag.hertz, "hertz"), quantity(lag.siblings_hertz, "hertz")
        yield Symptom(
            gpu_uuid=lag.gpu_uuid,
            finding="lagging_clocks",
            severity="warning",
            seen=Window(lag.first, lag.last + USAGE_INTERVAL),
            detail=f"Its SM clock was {own}, while the node's other GPUs were at {siblings} under the same load.",
            next_step="Compare its limits and throttling with theirs: `nvidia-smi -q -d CLOCK,POWER,PERFORMANCE`.",
        )
