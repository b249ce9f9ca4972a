"""The limits past which a GPU is sick, from limits.yaml here and in each vendor's folder."""

from importlib.resources import files
from typing import NamedTuple

import yaml

from gpulake.schemas.gpu import vendor_files
from gpulake.schemas.records.finding import FindingName, Severity

CHECK_LOST_GPU = "Look for it in the node's kernel log, and in `nvidia-smi` or `amd-smi list`."
CHECK_COUNTERS = "Restart the exporter on its node. A profiler takes the counters from it while it runs."
CHECK_CLOCKS = "Compare its limits and throttling with theirs, in `nvidia-smi -q` or `amd-smi metric`."


class Limit(NamedTuple):
    """It is passed in five minutes of a signal that meet all of its figures."""

    finding: FindingName
    severity: Severity
    signals: list[str]
    detail: str
    """It may name the columns of the model `passed_limits`."""
    next_step: str
    peak_from: float = 0
    """The highest sample. It has to be above 0 too."""
    growth_over: float = -1
    """The mean times the seconds: what a counter rose by, or how long a flag was up."""
    is_passed_at_zero: bool = False
    is_state: bool = False
    """Whether the signal shows it for as long as it needs action."""


LIMITS = {
    name: Limit(**fields)
    for file in (files(__package__) / "limits.yaml", *vendor_files("limits.yaml"))
    for name, fields in yaml.safe_load(file.read_text("utf-8")).items()
}
"""Of two for one finding, the first stands."""
