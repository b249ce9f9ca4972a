"""The views that `gpulake sql` and every warehouse offer beside the tables. Each is written once, for all engines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import CAPACITY, RECOMMENDATIONS, SAVINGS, TABLES
from gpulake.schemas.tables.columns import Table
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.tasks.lake.sql_text import DUCKDB, Dialect
from gpulake.tasks.lake.workload_sql import workload_usage


@dataclass(frozen=True)
class ViewContext:
    config: Config
    dialect: Dialect
    tables: Mapping[str, str]
    """What to write after FROM for the committed rows of each table."""


@dataclass(frozen=True)
class View:
    doc: str
    query: Callable[[ViewContext], str]
    of_newest: Table | None = None
    """A table of which the query sees the newest piece of advice alone."""

    def sql(self, config: Config) -> str:
        """For `gpulake sql`."""
        return self.query(ViewContext(config, DUCKDB, {name: name for name in TABLES}))


def _gpu_snapshots(context: ViewContext) -> str:
    literal, identifier = context.dialect.literal, context.dialect.identifier
    metrics = {
        name: metric
        for name, metric in Catalogue(context.config.metrics).known.items()
        if metric.scope in ("gpu", "gpu_instance") and not metric.per and "{" not in name
    }
    catalogue = ",\n                ".join(
        f"({literal(name)}, {literal(metric.signal)}, {_double(metric.scale)}, {metric.scope == 'gpu'}, "
        f"{metric.may_be_percent})"
        for name, metric in metrics.items()
    )
    # A board's figure goes to the board's row once, however many MIG rows or pods repeat it.
    signals = ",\n            ".join(
        f"max(in_base_unit) FILTER (WHERE signal = {literal(signal)}) AS {identifier(signal)}"
        for signal in sorted({metric.signal for metric in metrics.values()})
    )
    shared = "source, ts, node, gpu_uuid, gpu_instance AS reported_instance, metric, value"
    moment = "dt, benchmark, run_id, phase, cluster, source, ts"
    return f"""
        SELECT {moment}, max(node) AS node, gpu_uuid, gpu_instance,
            {signals}
        FROM (
            SELECT {moment}, node, gpu_uuid, signal,
                CASE WHEN NOT of_board THEN reported_instance END AS gpu_instance,
                if(may_be_percent AND value > 1 AND value = round(value), value / 100, value) * scale AS in_base_unit
            FROM (
                SELECT dt, benchmark, run_id, phase, NULL AS cluster, {shared} FROM {context.tables["samples"]}
                UNION ALL
                SELECT dt, NULL AS benchmark, NULL AS run_id, NULL AS phase, cluster, {shared}
                FROM {context.tables["fleet_samples"]}
            ) AS readings
            JOIN (VALUES
                {catalogue}
            ) AS catalogue (known_metric, signal, scale, of_board, may_be_percent) ON known_metric = metric
            WHERE gpu_uuid IS NOT NULL
        ) AS converted
        GROUP BY {moment}, gpu_uuid, gpu_instance"""


def _double(number: float) -> str:
    """Without an exponent, most engines take it for a decimal."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


def _rejects(context: ViewContext) -> str:
    return f"""
        SELECT 'samples' AS found_in, dt, benchmark, run_id, source, query, ts, metric, labels, flag, raw_value,
            NULL AS cluster, NULL AS profile
        FROM {context.tables["samples"]} WHERE flag IS NOT NULL
        UNION ALL
        SELECT 'fleet_samples', dt, NULL, NULL, source, query, ts, metric, labels, flag, raw_value, cluster, profile
        FROM {context.tables["fleet_samples"]} WHERE flag IS NOT NULL
        UNION ALL
        SELECT 'results', dt, benchmark, run_id, origin, NULL, NULL, metric, NULL, flag, raw_value, NULL, NULL
        FROM {context.tables["results"]} WHERE flag IS NOT NULL"""


def _excluded_runs(context: ViewContext) -> str:
    return f"""
        SELECT run_id, reason, changed_at FROM (
            SELECT run_id, reason, changed_at, is_excluded, max(changed_at) OVER (PARTITION BY run_id) AS last_change
            FROM {context.tables["exclusions"]}
        ) AS changes WHERE changed_at = last_change AND is_excluded"""


def _latest_verdicts(context: ViewContext) -> str:
    against_history = f"{context.tables['verdicts']} WHERE against IS NULL AND pull_request IS NULL"
    return f"""
        SELECT * FROM {against_history}
        AND (benchmark, advice_id) IN (SELECT benchmark, max(advice_id) FROM {against_history} GROUP BY benchmark)"""


VIEWS = {
    "gpu_snapshots": View(
        "One row per GPU or MIG instance, source and time, from runs and the fleet, with a column for each GPU "
        "signal in base units. A board's figures stand on the board's row alone.",
        _gpu_snapshots,
    ),
    "rejects": View("Every flagged row of `samples`, `fleet_samples` and `results`.", _rejects),
    "workload_usage": View(
        "The rows of `usage` that belong to a pod, with its `workload`, `workload_kind` and a column for each "
        "of `owner_labels`. Owners come from the `kube-state` profile; without it the workload is read from "
        "the pod's name, and its kind is null.",
        lambda context: workload_usage(context.tables["usage"], context.config.owner_labels, context.dialect),
    ),
    "excluded_runs": View("The runs that are excluded now, with the reason.", _excluded_runs),
    "latest_recommendations": View(
        "The newest advice, with one term for each subject and resource, and so safe to sum.",
        lambda context: f"SELECT * FROM {context.tables['recommendations']} WHERE is_preferred",
        RECOMMENDATIONS,
    ),
    "latest_capacity": View(
        "The newest capacity. It is safe to sum within one scheduler.",
        lambda context: f"SELECT * FROM {context.tables['capacity']}",
        CAPACITY,
    ),
    "latest_savings": View(
        "The newest follow-up of the changes, and so safe to sum.",
        lambda context: f"SELECT * FROM {context.tables['savings']}",
        SAVINGS,
    ),
    "latest_verdicts": View(
        "Each benchmark's newest verdicts against its history, other than a pull request's.", _latest_verdicts
    ),
}
