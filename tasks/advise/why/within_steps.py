"""Why the same work took longer, from the traces that both sides have, or else from their telemetry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpulake.base.text import MIB, quantity
from gpulake.schemas.records.training import LOADER_SECONDS, STEADY_STEPS, TRACE_STEPS, Cause, CauseName, KernelKind
from gpulake.tasks.advise.why.sides import CPU_LOST_SHARE, Side

# Each cause's parts of a GPU's trace, and of a CPU's.
TRACE_PARTS: dict[CauseName, tuple[str, ...]] = {
    "kernels": ("trace_compute_seconds", "trace_operator_seconds"),
    "communication": ("trace_communication_seconds", "trace_collective_seconds"),
    "copies": ("trace_copy_seconds",),
    "host": ("trace_idle_seconds", "trace_loader_seconds", "trace_python_seconds"),
}
_KINDS: dict[CauseName, tuple[KernelKind, ...]] = {
    "kernels": ("compute", "operator"),
    "communication": ("communication",),
    "copies": ("copy",),
}
_OF_THE_HOST = {
    "trace_idle_loader_seconds": "the GPU waited for the loader",
    "trace_idle_launch_seconds": "it waited for launches",
    "trace_idle_waiting_seconds": "it waited for other streams",
    "trace_loader_seconds": "the loader took",
    "trace_python_seconds": "code outside operators took",
}
_BUSY, _TENSOR, _CLOCK = (f"signal:gpu_{name}" for name in ("busy_ratio", "tensor_active_ratio", "sm_clock_hertz"))
_THROTTLED = {"signal:gpu_power_throttled_seconds": "its power cap", "signal:gpu_thermal_throttled_seconds": "heat"}
_OTHERS_BUSY, _DURATION = "gpu_others_busy_ratio", "duration_seconds"
_PCIE = ("gpu_pcie_rx_bytes", "gpu_pcie_tx_bytes")
_LEAST_CLOCK_CHANGE, _LEAST_SHARE_LOST, _LEAST_BYTES = 0.02, 0.05, 16 * MIB
_MOST_KERNELS, _LONGEST_NAME = 3, 90


def in_seconds(value: float) -> str:
    return quantity(value, "seconds")


def went(before: float, now: float, unit: str = "seconds") -> str:
    return f"{quantity(before, unit)} → {quantity(now, unit)}"


def trace_part(side: Side, cause: CauseName) -> float:
    return sum(side[name] for name in TRACE_PARTS[cause])


def by_traces(before: Side, now: Side) -> list[Cause]:
    """For one step. They add up to the difference between the traced steps."""
    where = f"In the trace of {now.trace}" if now.trace else "In the traces"
    causes = []
    for cause in TRACE_PARTS:
        was, has = trace_part(before, cause), trace_part(now, cause)
        if was or has:
            evidence = f"{where}, {went(was, has)} a step. {_detail(before, now, cause)}"
            causes.append(Cause(cause=cause, seconds=has - was, evidence=evidence.strip()))
    return causes


def within(difference: float, steps: float, length: float, before: Side, now: Side) -> list[Cause]:
    """The parts of a `difference` that something measured accounts for. The work took `length` seconds, in `steps`."""
    causes, left = [], difference
    for cause in _from_outside(length, before, now):
        if cause.seconds * left > 0:
            causes.append(replace(cause, seconds=min(cause.seconds, left, key=abs)))
            left -= causes[-1].seconds
    has_traces = before.has(TRACE_STEPS) and now.has(TRACE_STEPS)
    parts = by_traces(before, now) if has_traces else list(_by_telemetry(difference / steps, before, now))
    parts = [replace(part, seconds=part.seconds * steps) for part in parts]
    # What clocks or a neighbour cost shows in the kernels too. A profiler slows a step, and so can overstate a change.
    taken = sum(cause.seconds for cause in causes if cause.cause == "clocks" or now[_OTHERS_BUSY])
    parts = [
        replace(own, seconds=own.seconds - min(taken, own.seconds, key=abs))
        if own.cause == "kernels" and own.seconds * taken > 0
        else own
        for own in parts
    ]
    total = sum(part.seconds for part in parts)
    if total * left > 0:
        causes += [replace(part, seconds=part.seconds * min(left / total, 1)) for part in parts]
    return causes


def _from_outside(length: float, before: Side, now: Side) -> Iterator[Cause]:
    """Each is an estimate from a ratio, and says so."""
    lost = now[CPU_LOST_SHARE] - before[CPU_LOST_SHARE]
    others = now[_OTHERS_BUSY] - before[_OTHERS_BUSY]
    if abs(others) >= max(abs(lost), _LEAST_SHARE_LOST):
        words = f"another process's activity on the GPU, {before[_OTHERS_BUSY]:.0%} → {now[_OTHERS_BUSY]:.0%}"
        yield Cause(cause="contention", seconds=others * length, evidence=f"Estimated from {words}.")
    elif abs(lost) >= _LEAST_SHARE_LOST:
        words = f"throttled or waited for a CPU, {before[CPU_LOST_SHARE]:.0%} → {now[CPU_LOST_SHARE]:.0%}"
        yield Cause(cause="contention", seconds=lost * length, evidence=f"Estimated from the time that it was {words}.")

    if before[_CLOCK] and now[_CLOCK] and abs(slower := 1 - now[_CLOCK] / before[_CLOCK]) >= _LEAST_CLOCK_CHANGE:
        held = [
            f" It was held back by {why} for {in_seconds(now[name])}." for name, why in _THROTTLED.items() if now[name]
        ]
        evidence = f"Estimated from the SM clock, {went(before[_CLOCK], now[_CLOCK], 'hertz')}.{''.join(held)}"
        yield Cause(cause="clocks", seconds=slower * min(now[_BUSY] * now[_DURATION], length), evidence=evidence)


def _by_telemetry(a_step: float, before: Side, now: Side) -> Iterator[Cause]:
    """`a_step` is the difference for one. All of the GPU's work is taken to have been in the steps."""

    def per_step(side: Side, total: float) -> float:
        return total / (side[STEADY_STEPS] if before.has(STEADY_STEPS) and now.has(STEADY_STEPS) else 1)

    if before.has(LOADER_SECONDS) and now.has(LOADER_SECONDS):
        loading = now[LOADER_SECONDS] - before[LOADER_SECONDS]
        words = f"The trainer logged {went(before[LOADER_SECONDS], now[LOADER_SECONDS])} a step for loading data."
        if loading / a_step > 0.5:
            yield Cause(cause="host", seconds=loading, evidence=words)
            return
    if not (before[_BUSY] and now[_BUSY]):
        return
    was_busy, busy = (per_step(side, side[_BUSY] * side[_DURATION]) for side in (before, now))
    each = " a step" * now.has(STEADY_STEPS)
    evidence = f"Estimated from the time that the GPU was busy, {went(was_busy, busy)}{each}."
    if before.has(_TENSOR) and now.has(_TENSOR):
        evidence += f" Its tensor activity was {before[_TENSOR]:.0%} → {now[_TENSOR]:.0%}."
    working = min(max(busy - was_busy, min(a_step, 0)), max(a_step, 0))
    yield Cause(cause="kernels", seconds=working, evidence=evidence)

    was_moved, moved = (per_step(side, sum(side[name] for name in _PCIE)) for side in (before, now))
    evidence = (
        f"Estimated from the time that the GPU ran no kernel: it was {before[_BUSY]:.0%} → {now[_BUSY]:.0%} busy."
    )
    if before.has(_PCIE[0]) and now.has(_PCIE[0]) and moved > 2 * was_moved + _LEAST_BYTES:
        evidence += f" PCIe carried {went(was_moved, moved, 'bytes')}{each}."
        yield Cause(cause="copies", seconds=a_step - working, evidence=evidence)
    else:
        yield Cause(cause="host", seconds=a_step - working, evidence=evidence)


def _detail(before: Side, now: Side, cause: CauseName) -> str:
    if cause == "host":
        changed = sorted(
            (name for name in _OF_THE_HOST if now[name] != before[name]),
            key=lambda name: -abs(now[name] - before[name]),
        )
        return (
            f"Most of all, {_OF_THE_HOST[changed[0]]} {went(before[changed[0]], now[changed[0]])}." if changed else ""
        )
    was, has = (_of_kinds(side, _KINDS[cause]) for side in (before, now))
    direction = 1 if trace_part(now, cause) >= trace_part(before, cause) else -1
    ranked = sorted(was.keys() | has.keys(), key=lambda name: (direction * (was.get(name, 0) - has.get(name, 0)), name))
    shown = [name for name in ranked[:_MOST_KERNELS] if direction * (has.get(name, 0) - was.get(name, 0)) > 0]
    shown += [name for name in ranked[-1:] if name not in (has if direction > 0 else was) and name not in shown]
    return " ".join(_of_kernel(name, was.get(name), has.get(name)) for name in shown)


def largest_kernels(side: Side, cause: CauseName) -> str:
    if cause == "host":
        return " ".join(
            f"{words[0].upper()}{words[1:]} {in_seconds(side[name])}."
            for name, words in _OF_THE_HOST.items()
            if side[name]
        )
    own = _of_kinds(side, _KINDS[cause])
    largest = sorted(own, key=lambda name: -own[name])[:_MOST_KERNELS]
    return " ".join(f"{_short(name)} took {in_seconds(own[name])}." for name in largest)


def _of_kinds(side: Side, kinds: Sequence[KernelKind]) -> Mapping[str, float]:
    return {name: seconds for (kind, name), seconds in side.kernels.items() if kind in kinds}


def _of_kernel(name: str, before: float | None, now: float | None) -> str:
    if before is None:
        return f"{_short(name)} appeared, with {in_seconds(now or 0)}."
    if now is None:
        return f"{_short(name)} vanished, with {in_seconds(before)}."
    return f"{_short(name)} took {went(before, now)}."


def _short(name: str) -> str:
    name = name.removeprefix("void ")
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
