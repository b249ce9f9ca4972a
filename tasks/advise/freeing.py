"""What following the advice would free, for the replicas that run now, and each row's share of that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.text import GIB, counted, quantity
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.gpu.devices import whole_resource
from gpulake.schemas.gpu.nvidia.mig import IDLE, WHOLE, Card, card_of, share_of_gpu
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import GpuNode
from gpulake.tasks.advise.node_layouts import gpus_taken

HOURS_A_MONTH = 730
_ROUGH_PRICES = {"cpu": 0.03, "memory": 0.004 / GIB, "gpu": 2.5}  # in a cloud, for an hour


class _Holding(NamedTuple):
    """The devices that a workload's replicas hold together."""

    model: str | None
    profile: str | None
    devices: float


def worth(resource: str, freed: float | None, per_month: float | None) -> float:
    """It puts cores, bytes and GPUs that have no price into one order, and is never shown."""
    return per_month or (freed or 0) * _ROUGH_PRICES[resource] * HOURS_A_MONTH


def advised_slices(rows: Iterable[Recommendation]) -> dict[Card, Counter[str]]:
    """By card and profile, once the patches are applied."""
    return _slices(map(_patched, rows))


def freed(rows: Iterable[Recommendation], nodes: Sequence[GpuNode]) -> dict[str, float]:
    """Cores, bytes and GPUs, from one cluster's rows for one term each. It is negative where more is needed."""
    amounts: dict[str, float] = defaultdict(float)
    gpu_rows = []
    for row in rows:
        if not row.current_replicas or row.current_request is None:
            continue
        if row.resource == "gpu":
            gpu_rows.append(row)
        elif row.request_value is not None and row.is_to_apply:
            amounts[row.resource] += (row.current_request - row.request_value) * row.current_pods
    for resource, own in grouped(gpu_rows, lambda row: whole_resource(row.gpu_model)).items():
        amounts[resource] = _gpus_needed(list(map(_current, own)), nodes) - _gpus_needed(
            list(map(_advised, own)), nodes
        )
    return amounts


def with_saving(row: Recommendation, saving: float, prices: Prices) -> Recommendation:
    """Of the advised option."""
    money = _per_month(row, saving, prices)
    options = row.options and [
        replace(option, saving=saving, saving_per_month=money) if row.is_advised(option) else option
        for option in row.options
    ]
    return replace(row, saving=saving, saving_per_month=money, options=options)


def with_savings_of_options(row: Recommendation, pods: float, prices: Prices) -> Recommendation:
    """What each gives up, before any packing."""
    if not row.options:
        return row
    options = []
    for option in row.options:
        share = 1 if option.mig_profile == WHOLE else share_of_gpu(row.gpu_model, option.mig_profile)
        saving = ((row.current_request or 0) - share) * pods
        options.append(replace(option, saving=saving, saving_per_month=_per_month(row, saving, prices)))
    return replace(row, options=options)


def _per_month(row: Recommendation, saving: float, prices: Prices) -> float | None:
    price = _hourly_price(row, prices)
    return None if price is None else saving * price * HOURS_A_MONTH


def with_packed_savings(
    rows: Sequence[Recommendation], nodes: Sequence[GpuNode], prices: Prices
) -> list[Recommendation]:
    """One cluster's rows. A part of a GPU is no saving until slices fill other GPUs and leave this one empty, so the
    savings of each card's rows are cut down to add up to what packing frees."""
    packed = [row for row in rows if row.resource != "gpu"]
    gpu_rows = [row for row in rows if row.resource == "gpu"]
    by_card = grouped(gpu_rows, lambda row: card_of(row.gpu_model))
    for same_card in by_card.values():
        preferred = [row for row in same_card if row.is_preferred]
        packed += _share_out(preferred, nodes, prices)
        for term in {row.term for row in same_card}:
            of_term = _share_out([row for row in same_card if row.term == term], nodes, prices)
            packed += [row for row in of_term if not row.is_preferred]
    return packed


def _share_out(rows: Sequence[Recommendation], nodes: Sequence[GpuNode], prices: Prices) -> list[Recommendation]:
    rows = [_of_running_replicas(row, prices) for row in rows]
    others = [row for row in rows if not _frees_whole_gpus(row)]
    claimed = sum(row.saving for row in others if row.saving and row.saving > 0)
    growth = -sum(row.saving for row in others if row.saving and row.saving < 0)
    gpus_freed = sum(freed(others, nodes).values()) if claimed else 0
    if gpus_freed + growth >= claimed:
        return rows
    kept_share = max(gpus_freed + growth, 0) / max(claimed, 1e-9)
    outcome = f"packing the advised slices frees {counted(max(round(gpus_freed), 0), 'GPU')} of this kind in all"
    for index, row in enumerate(others):
        if row.saving and row.saving > 0:
            reason = f"{row.reason} It gives up {quantity(row.saving, 'GPUs')}, but {outcome}."
            others[index] = with_saving(replace(row, reason=reason), row.saving * kept_share, prices)
    return [*filter(_frees_whole_gpus, rows), *others]


def _frees_whole_gpus(row: Recommendation) -> bool:
    return row.current_profile == WHOLE and bool(row.mig_profile == IDLE or row.replicas_needed)


def _of_running_replicas(row: Recommendation, prices: Prices) -> Recommendation:
    """Replicas that have gone are not there to be packed."""
    if not row.saving or row.current_replicas is None:
        return row
    held = (row.current_request or 0) * row.current_pods
    if row.replicas_needed:
        kept = held * row.replicas_needed / row.current_replicas
    else:
        kept = (row.request_value or 0) * row.current_pods
    return with_saving(row, min(row.saving, held - kept, key=abs), prices)


def _hourly_price(row: Recommendation, prices: Prices) -> float | None:
    """Of a GPU, a core or a byte."""
    if row.resource == "gpu":
        return prices.of_gpu(row.gpu_model)
    if row.resource == "cpu":
        return prices.cpu
    return None if prices.memory is None else prices.memory / GIB


def _current(row: Recommendation) -> _Holding:
    devices = row.current_request or 0
    card = card_of(row.gpu_model)
    if card and row.current_profile != WHOLE:
        profile = card.profile(row.current_profile)
        devices = round(devices / card.share(profile)) if profile else 0
    return _Holding(row.gpu_model, row.current_profile, devices * row.current_pods)


def _advised(row: Recommendation) -> _Holding:
    if row.replicas_needed and row.current_replicas:
        now = _current(row)
        return now._replace(devices=now.devices * row.replicas_needed / row.current_replicas)
    return _patched(row)


def _patched(row: Recommendation) -> _Holding:
    """A workload that gets no patch keeps what it has."""
    if not (row.mig_profile and row.is_to_apply) or row.mig_profile == row.current_profile == WHOLE:
        return _current(row)
    return _Holding(row.gpu_model, row.mig_profile, row.current_pods)


def _slices(holdings: Iterable[_Holding]) -> dict[Card, Counter[str]]:
    wanted: dict[Card, Counter[str]] = defaultdict(Counter)
    for holding in holdings:
        card = card_of(holding.model)
        if not card or holding.profile in (None, WHOLE, IDLE):
            continue
        if profile := card.profile(holding.profile):
            wanted[card][profile.name] += round(holding.devices)
    return wanted


def _gpus_needed(holdings: Sequence[_Holding], nodes: Sequence[GpuNode]) -> float:
    whole = sum(holding.devices for holding in holdings if holding.profile == WHOLE)
    sliced = sum(gpus_taken(card, wanted, nodes) for card, wanted in _slices(holdings).items())
    return float(whole + sliced)
