"""Why a run was made, and so which answers it counts for. This is the one place that says."""

from typing import Literal

Purpose = Literal["regular", "confirmation", "proof"]

ORDINARY: tuple[Purpose, ...] = ("regular", "confirmation")
"""Runs at the benchmark's usual size. Sizing, the report and the exporter look at these alone."""

BASELINE: tuple[Purpose, ...] = ("regular",)
"""Those of them that are judged, and that make a baseline. A confirmation was picked for looking bad."""

IS_ORDINARY_SQL = "purpose IN ({})".format(", ".join(f"'{purpose}'" for purpose in ORDINARY))
