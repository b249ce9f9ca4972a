"""What the signs of a sick GPU mean, from health.yaml."""

from importlib.resources import files
from typing import NamedTuple

import yaml

from gpulake.schemas.records.finding import FindingName, Severity

CHECK_LOST_GPU = "Look for XID 79 in the node's kernel log, and for the GPU in `nvidia-smi`."
CHECK_COUNTERS = "Restart the exporter on its node. A profiler such as Nsight takes the counters from it while it runs."
CHECK_CLOCKS = "Compare its limits and throttling with theirs: `nvidia-smi -q -d CLOCK,POWER,PERFORMANCE`."


class Limit(NamedTuple):
    finding: FindingName
    severity: Severity
    detail: str
    next_step: str


class Xid(NamedTuple):
    meaning: str
    severity: Severity
    next_step: str


_WRITTEN = yaml.safe_load(files(__package__).joinpath("health.yaml").read_text("utf-8"))
_XIDS = {code: Xid(*words) for code, words in _WRITTEN["xids"].items()}
_NO_ERROR, _CONTAINED = 0, 94

LIMITS = {name: Limit(**words) for name, words in _WRITTEN["limits"].items()}
HARMLESS_XIDS = (_NO_ERROR, _CONTAINED, *(code for code, xid in _XIDS.items() if xid.severity == "info"))
"""Any other may keep a GPU from working."""


def describe_xid(code: int) -> Xid:
    return _XIDS.get(code) or Xid("gpulake does not know this code", "warning", "Look it up in NVIDIA's XID catalogue.")
