"""A fleet's workloads, from `usage`. The rows are read a day at a time, and kept as plain floats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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


class Fleet:
    def __init__(self, lookback: Lookback, columns: tuple[str, ...], bytes_per_token: Mapping[str, int]) -> None:
        self._lookback, self._columns = lookback, columns
        self.gpus = FleetGpus(lookback, bytes_per_token)
        self._lives = self._read_lives()
        self._pods = Pods(lookback, {key[:2] for key in self._lives})
        self._members: dict[Subject, list[ContainerKey]] = defaultdict(list)
        for key in sorted(self._lives, key=lambda key: (self._lives[key]["last"], self._lives[key]["first"], key)):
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
            replicas = {term: sum(self._lives[key][term] for key in keys) / collected[term] for term in collected}
            yield Workload(
                subject,
                self._lookback.window.end,
                Rows(self._columns, np.concatenate(parts, axis=1)),
                gpus.get(number),
                kills[subject],
                self._pods.sizes("resource_request", newest),
                self._pods.sizes("resource_limit", newest),
                replicas | {"now": round(sum(self._lives[key]["now"] for key in keys) * SECOND / USAGE_INTERVAL)},
                "init" if self._pods.is_init(newest) else "main",
            )

    def _read_lives(self) -> dict[ContainerKey, dict[str, Any]]:
        """When each container ran, and for how many seconds of each term."""
        end, usage = self._lookback.window.end, self._lookback.usage([_MEMORY, _CPU, "gpu_memory_used_bytes"])
        spans: dict[str, int] = {"now": USAGE_INTERVAL}
        spans.update(TERMS.items())
        sums = [f'sum(if(epoch_ms(ts) >= {end - span}, seconds, 0)) AS "{name}"' for name, span in spans.items()]
        # Each signal, GPU and profile tells of the same time. A GPU's series speak only where cAdvisor's are absent.
        longest = [f'coalesce(max("{name}") FILTER (gpu_uuid IS NULL), max("{name}")) AS "{name}"' for name in spans]
        rows = self._lookback.rows(f"""
            SELECT namespace, pod, coalesce(container, '') AS container, epoch_ms(min(first)) AS first,
                epoch_ms(max(last)) AS last, {", ".join(longest)}
            FROM (
                SELECT namespace, pod, container, signal, profile, gpu_uuid, gpu_instance, min(ts) AS first,
                    max(ts) AS last, {", ".join(sums)}
                FROM {usage} WHERE namespace IS NOT NULL AND pod IS NOT NULL GROUP BY ALL
            )
            WHERE gpu_uuid IS NOT NULL OR container NOT IN ('POD', '{OUTPUT_SIDECAR}') GROUP BY ALL""")
        sharers = {key: dict.fromkeys(("first", "last", *spans), 0) for key in self.gpus.sharers}
        return sharers | {(row["namespace"], row["pod"], row["container"]): row for row in rows}

    def _seconds_collected(self) -> dict[str, float]:
        """An hour that was not collected says nothing about how many replicas ran."""
        end, usage = self._lookback.window.end, self._lookback.usage([_MEMORY, "gpu_memory_used_bytes"])
        heard = self._lookback.rows(f"SELECT epoch_ms(ts) AS ts, max(seconds) AS seconds FROM {usage} GROUP BY ALL")
        sums = {term: sum(row["seconds"] for row in heard if row["ts"] >= end - span) for term, span in TERMS.items()}
        return {term: seconds for term, seconds in sums.items() if seconds}

    def _read_compute(self, numbers: Mapping[ContainerKey, int]) -> list[tuple[Sequence[int], Floats]]:
        """For each day, its rows in the order of subject and time, and where each subject's begin."""
        rows = [
            dict(zip(("namespace", "pod", "container", "number"), (*key, number), strict=True))
            for key, number in numbers.items()
        ]
        self._lookback.lend("containers", rows, namespace="string", pod="string", container="string", number="int32")
        days, signals = [], [_CPU, _THROTTLE, _MEMORY, *([_RSS] if "memory_spread" in self._columns else [])]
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
