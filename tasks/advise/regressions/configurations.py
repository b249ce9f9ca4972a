"""A benchmark's runs and figures, by configuration."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from gpulake.tasks.advise.regressions.judge import Night
from gpulake.tasks.lake.query import Snapshot

Row = dict[str, Any]

JUDGED_STATS = ("value", "mean", "p50", "p90", "p95", "p99")
_NOT_JUDGED = ("gpu_power_mean_watts",)  # It rises when the same work is done sooner. Energy is judged.


class Figure(NamedTuple):
    origin: str
    case_name: str
    metric: str
    stat: str
    unit: str | None
    better: str

    def __str__(self) -> str:
        return " ".join(filter(None, [self.case_name, self.metric, "" if self.stat == "value" else self.stat]))


@dataclass
class Configuration:
    """The runs with one set of parameters on one kind of hardware, oldest first."""

    benchmark: str
    params: str
    hardware: str | None
    runs: list[Row] = field(default_factory=list)
    values: dict[Figure, dict[str, float]] = field(default_factory=dict)
    """By run; only those that are unflagged, of runs that succeeded."""

    @property
    def regular(self) -> list[Row]:
        return [run for run in self.runs if run["purpose"] == "regular"]

    def nights(self, figure: Figure, runs: Iterable[Row]) -> list[Night]:
        batches: dict[str, list[Row]] = defaultdict(list)
        values = self.values.get(figure, {})
        for run in runs:
            if run["run_id"] in values:
                batches[run["batch_id"]].append(run)
        return [
            Night(own[0]["at"], tuple(run["run_id"] for run in own), tuple(values[run["run_id"]] for run in own))
            for own in batches.values()
        ]


def read_benchmark(snapshot: Snapshot, benchmark: str, as_of: int, ignored: Sequence[str]) -> list[Configuration]:
    """In the order of their latest runs."""
    found: dict[tuple[str, str | None], Configuration] = {}
    runs = """SELECT * EXCLUDE (objects), epoch_ms(started_at) AS "at" FROM runs
        WHERE benchmark = $1 AND epoch_ms(ended_at) <= $2 AND purpose <> 'proof' ORDER BY started_at, run_id"""
    for run in snapshot.sql(runs, [benchmark, as_of]).to_pylist():
        key = run["params"], run["hardware"]
        found[key] = found.pop(key) if key in found else Configuration(benchmark, *key)
        found[key].runs.append(run)
    figures = f"""SELECT params, hardware, origin, case_name, metric, stat, unit, better, list(run_id) AS runs,
            list(value) AS "values"
        FROM (SELECT * FROM results WHERE benchmark = $1) JOIN (SELECT * FROM runs WHERE benchmark = $1) USING (run_id)
        WHERE status = 'succeeded' AND flag IS NULL AND value IS NOT NULL AND better IS NOT NULL
            AND stat IN {JUDGED_STATS}
        GROUP BY ALL ORDER BY origin DESC, case_name, metric, stat"""
    for row in snapshot.sql(figures, [benchmark]).to_pylist():
        figure = Figure(*(row[name] for name in Figure._fields))
        is_ignored = any(
            fnmatchcase(name, one) for one in (*_NOT_JUDGED, *ignored) for name in (figure.metric, str(figure))
        )
        if not is_ignored and (configuration := found.get((row["params"], row["hardware"]))):
            configuration.values[figure] = dict(zip(row["runs"], row["values"], strict=True))
    return list(found.values())


def is_named_by(run: Mapping[str, Any], name: str) -> bool:
    """By its id or its batch's, the start of its commit, a tag as KEY=VALUE, or a tag's value."""
    tags = json.loads(run["tags"])
    is_commit = len(name) >= 7 and (run["git_commit"] or "").startswith(name.lower())
    is_id = name == run["batch_id"] or (len(name) >= 8 and run["run_id"].endswith(name))
    return is_commit or is_id or name in tags.values() or name in (f"{key}={value}" for key, value in tags.items())
