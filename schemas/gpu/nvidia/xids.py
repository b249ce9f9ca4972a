"""What an XID says about the board that raised it, after NVIDIA's catalogue."""

from typing import NamedTuple

from gpulake.schemas.records.finding import Severity


class Xid(NamedTuple):
    meaning: str
    severity: Severity
    """`info` is an application's fault."""
    next_step: str


_MEND_APPLICATION = "Restart the application, and check it with compute-sanitizer if this recurs. The GPU is sound."
_RESET = "Drain the node and reset the GPU. If this recurs, run `dcgmi diag -r 3`."
_UNLISTED = Xid("gpulake does not know this code", "warning", "Look it up in NVIDIA's XID catalogue.")

_XIDS = {
    13: Xid("a kernel raised an exception", "info", _MEND_APPLICATION),
    31: Xid("a kernel used an illegal address", "info", _MEND_APPLICATION),
    43: Xid("an application's fault stopped its work", "info", _MEND_APPLICATION),
    45: Xid("the driver cleaned up after an application that was stopped", "info", "Nothing, unless others follow."),
    48: Xid("a double-bit ECC error", "critical", _RESET),
    61: Xid("an internal microcontroller met a breakpoint", "critical", _RESET),
    62: Xid("an internal microcontroller halted", "critical", _RESET),
    63: Xid("a row of memory is to be remapped", "warning", "Reset the GPU when it is next free."),
    64: Xid("a row of memory could not be remapped", "critical", _RESET),
    68: Xid("the video decoder raised an exception", "info", _MEND_APPLICATION),
    69: Xid("a graphics command was invalid", "info", _MEND_APPLICATION),
    74: Xid("an NVLink error", "critical", "Drain the node, reset the GPU, and check `nvidia-smi nvlink -e`."),
    79: Xid("the GPU has fallen off the bus", "critical", "Drain and restart the node, and check its PCIe and power."),
    92: Xid("single-bit ECC errors are frequent", "warning", "Run `dcgmi diag -r 3` when the GPU is next free."),
    94: Xid("an ECC error, contained to one application", "warning", "Restart it, and reset the GPU when it is free."),
    95: Xid("an ECC error that was not contained", "critical", _RESET),
    109: Xid("a context switch timed out", "warning", _RESET),
    119: Xid("the GPU's system processor did not answer", "critical", _RESET),
    120: Xid("the GPU's system processor failed", "critical", _RESET),
    140: Xid("an ECC error that the driver could not recover from", "critical", _RESET),
    143: Xid("the GPU failed to start", "critical", _RESET),
    154: Xid("another XID calls for recovery", "critical", "Do what the node's kernel log says beside this XID."),
}
_CONTAINED = 94


def describe_xid(code: int) -> Xid:
    return _XIDS.get(code, _UNLISTED)


def may_keep_from_working(code: int) -> bool:
    """0 is no error."""
    return code not in (0, _CONTAINED) and describe_xid(code).severity != "info"
