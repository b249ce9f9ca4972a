"""What a run cost: the price of the hardware that it held, whatever it used of that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpulake.base.text import GIB, quantity
from gpulake.base.times import HOUR, SECOND
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.gpu import amd
from gpulake.schemas.gpu.devices import gpu_resource, profile_of
from gpulake.schemas.gpu.nvidia import SHARED
from gpulake.schemas.gpu.nvidia.mig import card_of, cards
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.run import Run
from gpulake.tasks.summarize.readings import Reading, figure

COST, COST_OF_TOKENS = "cost", "cost_per_million_output_tokens"
MACHINE_SIZES = {"node_cpu_capacity_cores": "cpu", "node_memory_total_bytes": "memory"}

_SECONDS_AN_HOUR = HOUR / SECOND


class _Held(NamedTuple):
    words: str
    hourly: float | None
    """None if it has no price."""


def cost_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    """A GPU that has no price gives no cost, since what is left would look cheap."""
    prices = run.prices
    if prices is None or prices == Prices():
        return
    held = [*_gpus(run, prices), *_cores_and_memory(run, prices, readings)]
    if not held:
        return
    method = f"advise.prices for {', '.join(part.words for part in held)}"
    if any(part.hourly is None for part in held):
        yield Result(origin="telemetry", metric=COST, value=None, unit="currency", flag="no_price", method=method)
        return
    per_second = sum(part.hourly or 0 for part in held) / _SECONDS_AN_HOUR
    yield figure(COST, per_second * run.lifetime.seconds, "currency", None, f"{method}, from start to end")
    if rate := _output_tokens_per_second(run):
        yield figure(COST_OF_TOKENS, per_second / rate * 1e6, "currency", None, f"{method}, at the tool's throughput")


def _gpus(run: Run, prices: Prices) -> Iterator[_Held]:
    """Those that it was seen to have or, failing that, those that its Job asked for."""
    seen = Counter((device.model, device.mig_profile) for device in run.devices if device.assigned)
    asked = run.resources.requests if run.resources and run.job else {}
    counts: dict[tuple[str | None, str | None], float] = dict(seen) or {
        (None, profile_of(resource)): count
        for name, count in asked.items()
        if count and (resource := gpu_resource(name)) and not resource.endswith(SHARED)
    }
    for (model, profile), count in counts.items():
        price, share = prices.of_gpu(model), _share_of_card(model, profile)
        words = f"{count:g}x {model or 'GPU'} {profile or ''}".strip()
        yield _Held(words, count * price * share if price and share else None)


def _share_of_card(model: str | None, profile_name: str | None) -> float | None:
    """Of an unknown card, that which most cards with a profile of that name give it."""
    if profile_name is None:
        return 1
    card = card_of(model)
    if card and (profile := card.profile(profile_name)):
        return card.share(profile)
    shares = [card.share(own) for card in cards().values() for own in card.profiles if own.name == profile_name]
    return Counter(shares).most_common(1)[0][0] if shares else amd.share_of_gpu(model, profile_name)


def _cores_and_memory(run: Run, prices: Prices, readings: Sequence[Reading]) -> Iterator[_Held]:
    """A job holds what it was given. A local run holds the machine or, side by side, its GPUs' share of it."""
    amounts = dict(run.resources.requests) if run.resources and run.job else {}
    if run.slurm:
        amounts = dict(run.slurm.held)
    elif run.subject in ("job", "server"):
        sizes = [reading for reading in readings if reading.metric.signal in MACHINE_SIZES and reading.source == "host"]
        share = _share_of_machine(run)
        amounts = {MACHINE_SIZES[size.metric.signal]: share * size.values[0] for size in sizes if len(size.values)}
    if prices.cpu and "cpu" in amounts:
        yield _Held(quantity(amounts["cpu"], "cores"), amounts["cpu"] * prices.cpu)
    if prices.memory and "memory" in amounts:
        yield _Held(quantity(amounts["memory"], "bytes"), amounts["memory"] / GIB * prices.memory)


def _share_of_machine(run: Run) -> float:
    boards = {device.gpu_uuid for device in run.devices}
    if not run.shares_machine or not boards:
        return 1
    own = [_share_of_card(device.model, device.mig_profile) or 1 for device in run.devices if device.assigned]
    return sum(own) / len(boards)


def _output_tokens_per_second(run: Run) -> float | None:
    told = {
        result.metric: result.value
        for result in run.results
        if not (result.case_name or result.flag) and result.stat == "value"
    }
    total = told.get("output_tokens")
    return told.get("output_tokens_per_second") or (total / run.window.seconds if total else None)
