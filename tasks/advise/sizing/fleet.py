"""A fleet's workloads, from `usage`. The rows are read a day at a time, and kept as plain floats."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from gpulake.base.groups import grouped
from gpulake.base.times import DAY
from gpulake.schemas.records.recommendation import Subject
from gpulake.schemas.resources import GpuNode
from gpulake.schemas.telemetry.series import Floats
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.advise.sizing.demand import on_present_replicas
from gpulake.tasks.advise.sizing.fleet_gpus import FleetGpus
from gpulake.tasks.advise.sizing.history import Observation, Rows, Workload
from gpulake.tasks.advise.sizing.holdings import Holdings
from gpulake.tasks.advise.sizing.lives import Lives
from gpulake.tasks.advise.sizing.pods import CONTAINER_COLUMNS, ContainerKey, Pods
from gpulake.tasks.models import Models, method_of_models, table_of

_CPU, _THROTTLE, _MEMORY, _RSS = "cpu_used_cores", "cpu_throttled_cores", "memory_used_bytes", "memory_rss_bytes"
_PERIODS, _THROTTLED_PERIODS = "cpu_period_count_per_second", "cpu_throttled_period_count_per_second"


class Fleet:
    def __init__(
        self, models: Models, nodes: Sequence[GpuNode], columns: tuple[str, ...], bytes_per_token: Mapping[str, int]
    ) -> None:
        self._models, self._columns = models, columns
        holdings = Holdings(models)
        self.live_sizes = holdings.live_sizes
        self._lives = Lives(models)
        measured = self._lives.containers | {holding.key for holding in holdings.all}
        self.pods = Pods(models, {key.pod_key for key in measured})
        stated = {key for key in self.pods.containers if key.container != OUTPUT_SIDECAR}
        newest_last = sorted(measured | stated, key=lambda key: (self._lives.recency(key), key))
        self.members = grouped(newest_last, self.pods.subject)
        self._gpus = FleetGpus(models, holdings, self._lives, self.pods, nodes, bytes_per_token)

    def workloads(self) -> Iterator[Workload]:
        members = list(self.members.values())
        days = self._read_compute(members)
        gpus = self._gpus.by_workload(members)
        kills: dict[Subject, list[Observation]] = defaultdict(list)
        for key, kill in self.pods.oom_kills:
            kills[self.pods.subject(key)].append(kill)
        for number, (subject, keys) in enumerate(self.members.items()):
            parts = [values[:, offsets[number] : offsets[number + 1]] for offsets, values in days]
            newest = next((key for key in reversed(keys) if self.pods.is_described(key)), keys[-1])
            workload = Workload(
                subject=subject,
                end=self._models.period.end,
                compute=Rows(self._columns, np.concatenate(parts, axis=1)),
                gpu=gpus.get(number),
                oom_kills=kills[subject],
                requests=self.pods.sizes("resource_request", newest),
                limits=self.pods.sizes("resource_limit", newest),
                replicas=self._lives.replicas(keys, self.pods),
                pods_per_replica=self._lives.pods_per_replica(keys, self.pods),
                role="init" if self.pods.is_init(newest) else "main",
                managed_by=self.pods.manager(newest),
            )
            yield on_present_replicas(workload, list(map(self._lives.span, keys)), self._models.period)

    def _read_compute(self, members: Sequence[Sequence[ContainerKey]]) -> list[tuple[Sequence[int], Floats]]:
        """For each day, its rows in the order of subject and time, and where each subject's begin."""
        spans = {key: (number, *self._lives.recency(key)) for number, keys in enumerate(members) for key in keys}
        in_order = sorted(spans.items())
        days = []
        for day in self._models.days():
            # The day's own numbers for its workloads stay the same from night to night.
            start, end, numbers = day.period.start, day.period.end, dict[int, int]()
            present = [(key, number) for key, (number, last, first) in in_order if first < end and last >= start]
            containers = [(*key, numbers.setdefault(number, len(numbers))) for key, number in present]
            work_out = partial(self._compute_of_day, day, containers)
            method = hashlib.sha256(repr((method_of_models(), self._columns, containers)).encode()).hexdigest()
            rows = day.sums.of(day.period, "compute_history", method, work_out) if day.sums else work_out()

            owner = np.array(list(numbers), int)[rows["number"].to_numpy()]
            order = np.argsort(owner, kind="stable")
            offsets = owner[order].searchsorted(np.arange(len(members) + 1))
            days.append((offsets.tolist(), np.stack([rows[name].to_numpy()[order] for name in self._columns])))
        return days

    def _compute_of_day(self, day: Models, containers: Sequence[tuple[object, ...]]) -> pa.Table:
        # Counting rows is much quicker than reading two more signals.
        present = day.table("signals_present", signals=(_THROTTLE, _THROTTLED_PERIODS)).to_pylist()
        counts = Counter({row["signal"]: row["row_count"] for row in present})
        lacks_seconds = counts[_THROTTLE] < counts[_THROTTLED_PERIODS]
        signals = [_CPU, _THROTTLE, _MEMORY, *((_PERIODS, _THROTTLED_PERIODS) if lacks_seconds else ())]
        if "memory_spread" in self._columns:
            signals.append(_RSS)
        rows = day.table(
            "compute_history",
            ", ".join(["number", *(f'"{name}"::DOUBLE AS "{name}"' for name in self._columns)]),
            containers=table_of(containers, **CONTAINER_COLUMNS, number="int32"),
            signals=signals,
            lacks_throttled_seconds=lacks_seconds,
        )
        places = rows["number"].to_numpy() * float(DAY + 1) + (rows["end"].to_numpy() - day.period.start)
        return rows.take(np.argsort(places))  # faster than SQL
