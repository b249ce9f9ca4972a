"""The fleet as SQL. A **model** is a file in this package, whose first lines say what its rows are.

In a model, `$name` stands for another model, for one of `values.py` or `lookups.py`, or for an
argument. A model is built when one that needs it is read, and is then kept. A line `-- config:` changes that:

    view     It is written into each query that reads it, since it is too large to keep.
    around   It covers some hours beyond the period too, which tell what was there before and after.
    pieces   A large fleet's is built a few hours at a time, to save memory. No row may depend on another time's.
    daily    A large fleet's is built a day at a time, and kept for the next night. Its readers add the days' rows up.
    by_term  A day in which a term begins is not taken from an earlier night.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa

from gpulake.base.times import DAY, HOUR, Window, to_datetime
from gpulake.schemas.records.recommendation import TERMS
from gpulake.tasks.lake.daily import DailySums
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.sql_text import literal
from gpulake.tasks.models.lookups import LOOKUPS
from gpulake.tasks.models.values import QUARTER, VALUES, Sql

R = TypeVar("R")

LONGEST = max(TERMS.values()) + QUARTER  # Kruize's window includes both ends.

_PIECE = 4 * HOUR
_MOST_GPUS_AT_ONCE = 500

_NEWEST_HOURS = f"""
    SELECT cluster, epoch_ms(max(slot_end)) AS ends_at FROM harvests
    WHERE row_count > 0 AND epoch_ms(slot_start) < $1 AND epoch_ms(slot_end) > $1 - {LONGEST}
    GROUP BY ALL ORDER BY ALL"""


class Database(Protocol):
    def sql(self, query: str, *, tables: Mapping[str, pa.Table]) -> pa.Table: ...


class Model(NamedTuple):
    text: Template
    is_view: bool
    is_around: bool
    is_in_pieces: bool
    is_daily: bool
    is_by_term: bool


@cache
def every_model() -> dict[str, Model]:
    models = {}
    for path in Path(__file__).parent.rglob("*.sql"):
        text = path.read_text("utf-8")
        config = " ".join(re.findall(r"^-- config: (.*)", text, re.MULTILINE))
        models[path.stem] = Model(
            Template(re.sub(r"--.*", "", text)),
            *(word in config for word in ("view", "around", "pieces", "daily", "by_term")),
        )
    return models


@cache
def method_of_models() -> str:
    """It changes with any model's text, and with any value that a model may name."""
    texts = sorted((name, model.text.template) for name, model in every_model().items())
    values = {name: value.to_pylist() if isinstance(value, pa.Table) else value for name, value in VALUES.items()}
    return hashlib.sha256(repr((texts, values)).encode()).hexdigest()


@dataclass(frozen=True)
class Models:
    """Those of one cluster, over one period."""

    database: Database
    cluster: str
    period: Window
    around: Window
    values: Mapping[str, object] = field(default_factory=dict)
    """In place of the usual ones. A table stands in for the model of its name."""
    sums: DailySums | None = None
    _built: dict[tuple[str, Window], pa.Table] = field(default_factory=dict)

    def table(self, name: str, columns: str = "*", **arguments: object) -> pa.Table:
        """Arguments reach the model itself and the views that it reads."""
        tables: dict[str, pa.Table] = {}
        relation = f"({self._compile(name, arguments, tables)})" if arguments else self._refer(name, {}, tables)
        return self.database.sql(f"SELECT {columns} FROM {relation}", tables=tables)

    def rows(self, kind: Callable[..., R], name: str, **arguments: object) -> list[R]:
        """`kind` is a record with a field for each column."""
        return [kind(**row) for row in self.table(name, "*", **arguments).to_pylist()]

    def within(self, period: Window) -> "Models":
        """They share the models that look around."""
        return replace(self, period=period)

    def over(self, period: Window) -> "Models":
        """They look at nothing beyond it."""
        return replace(self, period=period, around=period)

    def days(self) -> Iterator["Models"]:
        return map(self.within, self._split(DAY))

    def _compile(self, name: str, arguments: Mapping[str, object], tables: dict[str, pa.Table]) -> str:
        """Adds the tables that the query reads to `tables`."""
        model = every_model()[name]
        own = self.within(self.around) if model.is_around else self
        names = model.text.get_identifiers()
        return model.text.substitute({needed: own._refer(needed, arguments, tables) for needed in names})

    def _refer(self, name: str, arguments: Mapping[str, object], tables: dict[str, pa.Table]) -> str:
        values = {**VALUES, **self._scope(), **self.values, **arguments}
        if name not in values and name not in LOOKUPS and every_model()[name].is_view:
            return f"({self._compile(name, arguments, tables)})"
        value = values[name] if name in values else self._build(name)
        if isinstance(value, pa.Table):
            tables[name] = value
            return name
        return _as_sql(value)

    def _build(self, name: str) -> pa.Table:
        key = name, self.around if name not in LOOKUPS and every_model()[name].is_around else self.period
        if key not in self._built and name in LOOKUPS:
            self._built[key] = LOOKUPS[name](self.table)
        elif key not in self._built and self.sums and every_model()[name].is_daily:
            days = [self._build_day(name, day) for day in self._split(DAY)]
            self._built[key] = pa.concat_tables(own.cast(days[0].schema) for own in days)
        elif key not in self._built:
            is_in_pieces = every_model()[name].is_in_pieces and self._build("boards").num_rows > _MOST_GPUS_AT_ONCE
            pieces = map(_times_of, self._split(_PIECE)) if is_in_pieces else [{}]
            self._built[key] = pa.concat_tables(self._run(name, times) for times in pieces)
        return self._built[key]

    def _build_day(self, name: str, day: Window) -> pa.Table:
        assert self.sums
        work_out = partial(self._run, name, _times_of(day))
        begins_a_term = any(day.start < self.period.end - length < day.end for length in TERMS.values())
        if every_model()[name].is_by_term and begins_a_term:
            return work_out()
        return self.sums.of(day, name, method_of_models(), work_out)

    def _run(self, name: str, arguments: Mapping[str, object]) -> pa.Table:
        tables: dict[str, pa.Table] = {}
        return self.database.sql(self._compile(name, arguments, tables), tables=tables)

    def _split(self, length: int) -> list[Window]:
        starts = range(self.period.start // length * length, self.period.end, length)
        return [Window(max(start, self.period.start), min(start + length, self.period.end)) for start in starts]

    def _scope(self) -> dict[str, object]:
        edges = {"period_start": self.period.start, "period_end": self.period.end}
        return {"cluster": self.cluster, **edges, **_times_of(self.period)}


def _times_of(window: Window) -> dict[str, object]:
    """What narrows `usage` to it."""
    first, last = to_datetime(window.start), to_datetime(window.end - 1)
    return {
        "first_day": str(first.date()),
        "last_day": str(last.date()),
        "first_time": str(first),
        "last_time": str(last),
    }


def table_of(rows: Iterable[tuple[object, ...]], **columns: str) -> pa.Table:
    """For a model's argument. The keywords give its columns, in order, with Arrow's types."""
    return pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in rows], pa.schema(columns))


def _as_sql(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_as_sql, value)) or 'NULL'})"
    return literal(value) if isinstance(value, str) and not isinstance(value, Sql) else str(value)


def models_of_clusters(snapshot: Snapshot, as_of: int) -> Iterator[Models]:
    """Terms end with each cluster's newest hour, since a fleet that is collected nightly is up to a day behind."""
    for newest in snapshot.sql(_NEWEST_HOURS, [as_of]).to_pylist():
        end = min(newest["ends_at"], as_of // QUARTER * QUARTER)
        longest_term = Window(end - LONGEST, end)
        yield Models(snapshot, newest["cluster"], longest_term, longest_term)
