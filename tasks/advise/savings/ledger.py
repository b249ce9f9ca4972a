"""What each of a workload's changes has saved. Together they come to what it has held less than before the first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gpulake.base.text import GIB
from gpulake.base.times import DAY, HOUR
from gpulake.schemas.config.prices import PriceList
from gpulake.schemas.records.change import Setting
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Resource, Subject
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.savings.changes import History, Move
from gpulake.tasks.advise.savings.timelines import RESOURCES, Timeline


class Good(NamedTuple):
    """What has one price: a core, a GiB, or a GPU of one model."""

    resource: Resource
    gpu_model: str | None


@dataclass
class Saved:
    hours: dict[Resource, float]
    cost: float | None = None


@dataclass
class _Portion:
    """Of what a change frees, for as long as no later one takes it back."""

    place: int
    amount: float
    since: int


class Ledger:
    def __init__(self, times: Floats, cluster: str, prices: PriceList) -> None:
        self._times, self._cluster, self._price_list = times, cluster, prices
        self._prices_of = cache(self._read_prices)

    def savings_of(self, history: History) -> list[Saved]:
        """For each of its moves. One that takes an earlier one back ends that one's account, and has none itself.
        A cut on advice always has its own."""
        saved = [Saved(dict.fromkeys(RESOURCES, 0.0)) for _ in history.moves]
        standing: dict[tuple[Subject | None, Good], list[_Portion]] = defaultdict(list)
        weights = {}
        for place, good, amount in _amounts_freed(history):
            move = history.moves[place]
            account = (move.timeline.subject if move.timeline else None, good)
            weights[account], portions = self._weights(history, move), standing[account]
            self._credit(saved[place], good, 0, weights[account], move.at, move.at)
            while portions and portions[-1].amount * amount < 0 and not (move.advice_id and amount > 0):
                last = portions[-1]
                ended = min(last.amount, -amount, key=abs)
                self._credit(saved[last.place], good, ended, weights[account], last.since, move.at)
                last.amount, amount = last.amount - ended, amount + ended
                if not last.amount:
                    portions.pop()
            if amount:
                portions.append(_Portion(place, amount, move.at))
        for account, portions in standing.items():
            for own in portions:
                self._credit(saved[own.place], account[1], own.amount, weights[account], own.since, np.inf)
        return saved

    def _weights(self, history: History, move: Move) -> Floats:
        """By which an amount counts at each time."""
        if history.first_replicas is None:
            assert move.timeline
            return move.timeline.pods
        is_there = np.any([timeline.pods > 0 for timeline in history.timelines], axis=0)
        for own in history.moves:
            if own.resource == "replicas" and not own.after.value:
                is_there |= self._times >= own.at
        weights: Floats = is_there.astype(float)
        return weights

    def _credit(self, saved: Saved, good: Good, amount: float, weights: Floats, since: int, until: float) -> None:
        span = slice(*self._times.searchsorted([since, until]))
        hours = amount * weights[span] * USAGE_INTERVAL / HOUR
        saved.hours[good.resource] += float(hours.sum())
        prices = self._prices_of(good)
        if not np.isnan(prices).all():
            saved.cost = (saved.cost or 0) + float(np.nansum(hours * prices[span]))

    def _read_prices(self, good: Good) -> Floats:
        """For each time. NaN where it has none."""
        days, places = np.unique(self._times // DAY * DAY, return_inverse=True)
        lists = (self._price_list.at(self._cluster, int(day)) for day in days)
        by_day = [
            own.of_gpu(good.gpu_model) if good.resource == "gpu" else getattr(own, good.resource) for own in lists
        ]
        prices: Floats = np.array(by_day, float)[places]
        return prices


def _amounts_freed(history: History) -> Iterator[tuple[int, Good, float]]:
    """Each with its move's place. It is for the replicas that there were, or for one pod where those come and go."""
    replicas = history.first_replicas
    settings: dict[tuple[Subject, Resource], Setting] = {
        (timeline.subject, resource): steps[0].setting
        for timeline in history.timelines
        for resource, steps in timeline.steps.items()
        if steps
    }
    pods_each = {timeline.subject: _pods_per_replica(timeline) for timeline in history.timelines}
    for place, move in enumerate(history.moves):
        amounts: dict[Good, float] = defaultdict(float)
        if move.timeline is None or move.resource == "replicas":
            replicas = move.after.value or 0
            for (subject, resource), setting in settings.items():
                _add(amounts, resource, setting, ((move.before.value or 0) - replicas) * pods_each[subject])
        else:
            subject = move.timeline.subject
            pods = 1 if replicas is None else replicas * pods_each[subject]
            _add(amounts, move.resource, move.before, pods)
            _add(amounts, move.resource, move.after, -pods)
            settings[subject, move.resource] = move.after
        yield from ((place, good, amount) for good, amount in amounts.items())


def _add(amounts: dict[Good, float], resource: Resource, setting: Setting, pods: float) -> None:
    if setting.value:
        amounts[Good(resource, setting.gpu_model)] += setting.value / (GIB if resource == "memory" else 1) * pods


def _pods_per_replica(timeline: Timeline) -> float:
    is_running = timeline.replicas > 0
    return float(np.median(timeline.pods[is_running] / timeline.replicas[is_running]))
