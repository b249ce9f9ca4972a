"""Whether other work on a machine kept a run from the CPU. Runs are called out for it, and sized without it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gpulake.base.text import quantity
from gpulake.schemas.records.measurements import SummaryRow

_LOST_SHARE = 0.25  # of what it used
_LEAST_LOST_CORES = 0.1
_LEAST_LOST_SECONDS = 1
_FULL_MACHINE = 0.9
CONTENTION_SIGNALS = ("cpu_used_cores", "cpu_waiting_cores", "node_cpu_used_cores", "node_cpu_capacity_cores")

_Means = dict[tuple[str | None, str], float]
"""By process tree and signal."""


@dataclass(frozen=True)
class Contention:
    """Means over a run's measured phase, in cores."""

    used: float
    waiting: float | None
    """Its threads that were ready to run, and had no CPU. Not every kernel tells."""
    others: float
    capacity: float
    seconds: float

    @property
    def is_starved(self) -> bool:
        """Threads that only wait for each other have the whole machine, and lose nothing to others."""
        if self.waiting is None:
            is_full = self.used + self.others >= _FULL_MACHINE * self.capacity
            lost = self.others if is_full and self.used >= _LEAST_LOST_CORES else 0
        else:
            lost = min(self.waiting, self.others)
        return lost >= max(_LOST_SHARE * self.used, _LEAST_LOST_CORES, _LEAST_LOST_SECONDS / self.seconds)

    def __str__(self) -> str:
        waited = "" if self.waiting is None else f" and waited for {self.waiting:.2g} more"
        others = f"other processes used {self.others:.2g} of the machine's {self.capacity:g}"
        return f"it used {quantity(self.used, 'cores')}{waited}, while {others}"


def contention_of(summaries: Iterable[SummaryRow], seconds: float) -> Contention | None:
    """For a run's server, or else its command. Of several nodes, one that starved it, if any did."""
    by_node: dict[str | None, _Means] = defaultdict(dict)
    for summary in summaries:
        if summary.source == "host" and summary.signal in CONTENTION_SIGNALS and summary.mean_value is not None:
            by_node[summary.node][summary.label_map().get("tree"), summary.signal] = summary.mean_value
    of_nodes = filter(None, (_on_one_node(means, seconds) for means in by_node.values()))
    return max(of_nodes, key=lambda contention: contention.is_starved, default=None)


def _on_one_node(means: _Means, seconds: float) -> Contention | None:
    tree = "server" if ("server", "cpu_used_cores") in means else "job"
    used = means.get((tree, "cpu_used_cores"))
    node_used, capacity = means.get((None, "node_cpu_used_cores")), means.get((None, "node_cpu_capacity_cores"))
    if used is None or node_used is None or capacity is None or not seconds:
        return None
    return Contention(used, means.get((tree, "cpu_waiting_cores")), max(node_used - used, 0), capacity, seconds)
