"""Why a run was made, and so which answers it counts for. This is the one place that says."""

from typing import Literal

Purpose = Literal["regular", "confirmation", "proof", "probe", "ab"]

ORDINARY: tuple[Purpose, ...] = ("regular", "confirmation")
"""Runs at the benchmark's usual size. Sizing, the report and the exporter look at these alone."""

BASELINE: tuple[Purpose, ...] = ("regular",)
"""Those of them that are judged, and that make a baseline. A confirmation was picked for looking bad."""

RANKED: tuple[Purpose, ...] = ("regular", "probe")
"""Those among which the best setting is chosen."""

IS_NOT_EXCLUDED_SQL = "run_id NOT IN (SELECT run_id FROM excluded_runs)"
"""A run that somebody has excluded counts for no answer."""

IS_ORDINARY_SQL = f"purpose IN {ORDINARY} AND {IS_NOT_EXCLUDED_SQL}"
IS_RANKED_SQL = f"purpose IN {RANKED} AND {IS_NOT_EXCLUDED_SQL}"


def is_merged_or_own_sql(asking_pull_request: str) -> str:
    """A pull request's runs count only for what its own CI asks. The argument is a placeholder, such as `$2`."""
    return f"(pull_request IS NULL OR pull_request = {asking_pull_request})"
