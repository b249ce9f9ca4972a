"""What each XID means and calls for, from xids.yaml. An XID is the number of an error that the driver reports."""

from importlib.resources import files
from typing import NamedTuple

import yaml

from gpulake.schemas.records.finding import Severity

HARDWARES_IF_THEY_RECUR = (13, 31)
"""An application's faults, unless they come back to one GPU and leave its job's others alone."""
CHECK_RECURRING = "Run `dcgmi diag -r 3` on it. If that passes, check the application with compute-sanitizer."


class Xid(NamedTuple):
    meaning: str
    action: str
    severity: Severity
    next_step: str
    may_stop_gpu: bool = False
    is_applications: bool = False


def _read_xids() -> dict[int, Xid]:
    xids: dict[int, Xid] = {}
    for group in yaml.safe_load(files(__package__).joinpath("xids.yaml").read_text("utf-8")):
        for codes, meaning in group.pop("codes").items():
            xids |= {int(code): Xid(meaning, **group) for code in str(codes).split()}
    return xids


XIDS = _read_xids()
HARMLESS_XIDS = tuple(code for code, xid in XIDS.items() if not xid.may_stop_gpu)

_UNKNOWN = Xid(
    "gpulake does not know this code", "look it up", "warning", "Look it up in NVIDIA's XID catalogue.", True
)


def describe_xid(code: int) -> Xid:
    return XIDS.get(code, _UNKNOWN)
