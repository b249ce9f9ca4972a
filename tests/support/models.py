"""Models over rows that a test gives, with no lake and no server."""

import json
from dataclasses import asdict, replace

import duckdb
import pyarrow as pa

from gpulake.base.times import HOUR, MINUTE, Window, parse_time
from gpulake.schemas.config.prices import PriceList
from gpulake.schemas.tables import TABLES
from gpulake.tasks.advise.waste import count_gpu_hours, with_costs
from gpulake.tasks.lake.days import FleetDay
from gpulake.tasks.models import Models

T0 = parse_time("2026-03-02")
FIVE = 5 * MINUTE
H100 = "NVIDIA H100 80GB HBM3"


def at(interval):
    return T0 + interval * FIVE


def rows(signal, values, seconds=300, first=0, profile="any", labels=(), **columns):
    """One series in `usage`, from the interval `first` on. A value is a level, or (lowest, mean, highest). None is
    a gap."""
    return [
        {
            **dict(
                zip(
                    ("min_value", "mean_value", "max_value"),
                    value if isinstance(value, tuple) else [value] * 3,
                    strict=True,
                )
            ),
            "signal": signal,
            "kind": "gauge",
            "ts": at(interval),
            "seconds": seconds,
            "profile": profile,
            "labels": json.dumps(dict(labels), separators=(",", ":"), sort_keys=True),
            **columns,
        }
        for interval, value in enumerate(values, first)
        if value is not None
    ]


def of_gpu(uuid, signal, values, pod=None, node="n1", model=H100, labels=(), **options):
    holder = {"namespace": "ml", "pod": pod, "container": "main"} if pod else {}
    return rows(
        signal, values, labels={"modelName": model, **dict(labels)}, gpu_uuid=uuid, node=node, **holder, **options
    )


def busy(uuid, values, pod=None, **options):
    return of_gpu(uuid, "gpu_busy_ratio", values, pod, **options)


def under_slurm(uuid, job, values, **options):
    return busy(uuid, values, labels={"hpc_job": job}, **options)


def spinning(uuid, job="1", intervals=12, load=1, watts=(124, 125, 127), dram=0, **options):
    """By default, as a hung job's GPU is."""
    levels = {"gpu_busy_ratio": load, "gpu_power_watts": watts, "gpu_dram_active_ratio": dram}
    return [
        row
        for signal, level in levels.items()
        for row in of_gpu(uuid, signal, [level] * intervals, labels={"hpc_job": job}, **options)
    ]


def of_pod(pod, signal, values, labels=(), **options):
    return rows(signal, values, labels={"pod": pod, **dict(labels)}, namespace="ml", pod=pod, **options)


def phase(pod, name, values, **options):
    return of_pod(pod, "pod_phase", values, labels={"phase": name}, **options)


def request(pod, values, resource="nvidia_com_gpu", node="n1"):
    return of_pod(pod, "resource_request", values, labels={"resource": resource}, node=node, container="main")


def offer(node, values, resource="nvidia_com_gpu"):
    return rows("node_allocatable", values, labels={"resource": resource}, node=node)


class Database:
    def __init__(self, **given):
        self._connection = duckdb.connect(config={"threads": 1})
        self._connection.execute("SET TimeZone = 'UTC'")
        for name, own in given.items():
            table = TABLES[name]
            fields = [(column.name, column.type) for column in (*table.partitions, *table.columns)]
            placed = [{"cluster": "lab", "dt": row.get("ts", T0) // (24 * HOUR), **row} for row in own]
            self._connection.register(name, pa.Table.from_pylist(placed, pa.schema(fields)))

    def sql(self, query, *, tables):
        for name, table in tables.items():
            self._connection.register(name, table)
        return self._connection.sql(query).to_arrow_table()


def given(*series, intervals=12, harvests=(), jobs=(), recommendations=(), **values):
    """The keywords stand in for values, or with a list of rows for models."""
    database = Database(
        usage=[row for own in series for row in own],
        harvests=harvests,
        recommendations=recommendations,
        jobs=[asdict(job) for job in jobs],
    )
    period = Window(T0, at(intervals))
    values = {name: pa.Table.from_pylist(own) if isinstance(own, list) else own for name, own in values.items()}
    return Models(database, "lab", period, period.widened(6 * HOUR), values)


def with_hours(models, label_names=(), prices=None):
    """With its GPU-hours as `hours`, as they are once landed."""
    rows = with_costs(count_gpu_hours(models, label_names), FleetDay("lab", T0, [], ""), prices or PriceList(), None)
    return replace(models, values={"hours": rows})


def read(models, name, columns, **arguments):
    """As sorted tuples, with fractions rounded."""
    table = models.table(name, columns, **arguments)
    tuples = zip(*(column.to_pylist() for column in table.columns), strict=True)
    rounded = (tuple(round(value, 4) if isinstance(value, float) else value for value in row) for row in tuples)
    return sorted(rounded, key=lambda row: [(value is None, 0 if value is None else value) for value in row])
