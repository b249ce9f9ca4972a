"""A fleet's workloads, from `usage`. The rows are read a day at a time, and kept as plain floats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpulake.base.times import DAY, SECOND
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import TERMS, Subject
from gpulake.schemas.telemetry.series import Floats
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.advise.lookback import ROW_END, Lookback
from gpulake.tasks.advise.sizing.fleet_gpus import FleetGpus
from gpulake.tasks.advise.sizing.history import Observation, Rows, Workload
from gpulake.tasks.advise.sizing.pods import ContainerKey, Pods

_CPU, _THROTTLE, _MEMORY, _RSS = "cpu_used_cores", "cpu_throttled_cores", "memory_used_bytes", "memory_rss_bytes"


def _of(signal: str, aggregate: str) -> str:
    return f"{aggregate} FILTER (signal = '{signal}')"


def _spread(signal: str) -> str:
    return f"{_of(signal, 'max(max_value)')} - {_of(signal, 'min(min_value)')}"


_COLUMNS = {"end": ROW_END, "memory_spread": f"greatest({_spread(_MEMORY)}, {_spread(_RSS)})"} | {
    f"{name}_{stat}": _of(signal, aggregate)
    for name, signal in (("cpu", _CPU), ("throttle", _THROTTLE), ("memory", _MEMORY))
    for stat, aggregate in (("busiest", "max(mean_value)"), ("max", "max(max_value)"), ("mean", "avg(mean_value)"))
}


_SPANS: dict[str, int] = {"now": USAGE_INTERVAL, **{str(term): length for term, length in TERMS.items()}}


class _Life(NamedTuple):
    """When a container ran."""

    namespace: str
    pod: str
    container: str
    first: int
    last: int
    seconds: dict[str, float]
    """By each of `_SPANS`."""


class _Interval(NamedTuple):
    ts: int
    seconds: float


class Fleet:
    def __init__(self, lookback: Lookback, columns: tuple[str, ...], bytes_per_token: Mapping[str, int]) -> None:
        self._lookback, self._columns = lookback, columns
        self.gpus = FleetGpus(lookback, bytes_per_token)
        self._lives = self._read_lives()
        self._pods = Pods(lookback, {key.pod_key for key in self._lives})
        self._members: dict[Subject, list[ContainerKey]] = defaultdict(list)
        for key in sorted(self._lives, key=lambda key: (self._lives[key].last, self._lives[key].first, key)):
            self._members[self._pods.subject(key)].append(key)

    def workloads(self) -> Iterator[Workload]:
        numbers = {key: number for number, keys in enumerate(self._members.values()) for key in keys}
        days = self._read_compute(numbers)
        gpus = self.gpus.by_subject(numbers, self._pods)
        kills: dict[Subject, list[Observation]] = defaultdict(list)
        for key, kill in self._pods.oom_kills:
            kills[self._pods.subject(key)].append(kill)
        collected = self._seconds_collected()
        for number, (subject, keys) in enumerate(self._members.items()):
            parts = [values[:, offsets[number] : offsets[number + 1]] for offsets, values in days]
            newest = next((key for key in reversed(keys) if self._pods.is_described(key)), keys[-1])
            seconds = {span: sum(self._lives[key].seconds[span] for key in keys) for span in _SPANS}
            replicas = {term: seconds[term] / collected[term] for term in collected}
            replicas["now"] = round(seconds["now"] * SECOND / USAGE_INTERVAL)
            yield Workload(
                subject=subject,
                end=self._lookback.window.end,
                compute=Rows(self._columns, np.concatenate(parts, axis=1)),
                gpu=gpus.get(number),
                oom_kills=kills[subject],
                requests=self._pods.sizes("resource_request", newest),
                limits=self._pods.sizes("resource_limit", newest),
                replicas=replicas,
                role="init" if self._pods.is_init(newest) else "main",
            )

    def _read_lives(self) -> dict[ContainerKey, _Life]:
        end = self._lookback.window.end
        usage = self._lookback.usage([_MEMORY, _CPU, "gpu_memory_used_bytes"])
        sums = [f'sum(if(epoch_ms(ts) >= {end - length}, seconds, 0)) AS "{span}"' for span, length in _SPANS.items()]
        # Each signal, GPU and profile tells of the same time. A GPU's series speak only where cAdvisor's are absent.
        longest = [f'"{span}" := coalesce(max("{span}") FILTER (gpu_uuid IS NULL), max("{span}"))' for span in _SPANS]
        query = f"""
            SELECT namespace, pod, coalesce(container, '') AS container, epoch_ms(min(first)) AS first,
                epoch_ms(max(last)) AS last, struct_pack({", ".join(longest)}) AS seconds
            FROM (
                SELECT namespace, pod, container, signal, profile, gpu_uuid, gpu_instance, min(ts) AS first,
                    max(ts) AS last, {", ".join(sums)}
                FROM {usage} WHERE namespace IS NOT NULL AND pod IS NOT NULL GROUP BY ALL
            )
            WHERE gpu_uuid IS NOT NULL OR container NOT IN ('POD', '{OUTPUT_SIDECAR}') GROUP BY ALL"""
        # A container that is known only for sharing a GPU still gets a row.
        lives = {key: _Life(*key, first=0, last=0, seconds=dict.fromkeys(_SPANS, 0)) for key in self.gpus.sharers}
        for life in self._lookback.snapshot.rows(_Life, query):
            lives[ContainerKey(life.namespace, life.pod, life.container)] = life
        return lives

    def _seconds_collected(self) -> dict[str, float]:
        """By term. An hour that was not collected says nothing about how many replicas ran."""
        usage = self._lookback.usage([_MEMORY, "gpu_memory_used_bytes"])
        query = f"SELECT epoch_ms(ts) AS ts, max(seconds) AS seconds FROM {usage} GROUP BY ALL"
        heard = self._lookback.snapshot.rows(_Interval, query)
        collected: dict[str, float] = {}
        for term, length in TERMS.items():
            start = self._lookback.window.end - length
            if seconds := sum(interval.seconds for interval in heard if interval.ts >= start):
                collected[term] = seconds
        return collected

    def _read_compute(self, numbers: Mapping[ContainerKey, int]) -> list[tuple[Sequence[int], Floats]]:
        """For each day, its rows in the order of subject and time, and where each subject's begin."""
        rows = [(*key, number) for key, number in numbers.items()]
        self._lookback.lend("containers", rows, namespace="string", pod="string", container="string", number="int32")
        signals = [_CPU, _THROTTLE, _MEMORY]
        if "memory_spread" in self._columns:
            signals.append(_RSS)
        days = []
        for day in self._lookback.days():
            found = self._lookback.snapshot.sql(f"""
                SELECT number, {", ".join(f'({_COLUMNS[name]})::DOUBLE AS "{name}"' for name in self._columns)}
                FROM {self._lookback.usage(signals, day)}
                JOIN containers USING (namespace, pod, container) GROUP BY 1, 2""")
            owner = found["number"].to_numpy()
            order = np.argsort(owner * float(DAY + 1) + (found["end"].to_numpy() - day.start))  # faster than ORDER BY
            offsets = owner[order].searchsorted(np.arange(len(self._members) + 1))
            days.append((offsets, np.stack([found[name].to_numpy()[order] for name in self._columns])))
        return days
