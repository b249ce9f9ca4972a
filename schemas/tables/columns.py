"""How a table is declared, by its columns or by a record's fields, and the check that data has that shape."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpulake.base.errors import GpulakeError
from gpulake.base.text import compact_json
from gpulake.schemas.records.declaring import Doc, Instant, InstantMark, adapter_of

TEXT = pa.string()
TIME = pa.timestamp("ms", tz="UTC")
INTEGER = pa.int64()
NUMBER = pa.float64()
BOOLEAN = pa.bool_()

R = TypeVar("R")

_ARROW_TYPES = {str: TEXT, int: INTEGER, float: NUMBER, bool: BOOLEAN}


class ShapeError(GpulakeError):
    def __init__(self, table: str, problem: str) -> None:
        super().__init__(
            f'Table "{table}" was refused before upload: {problem}. This is a fault in gpulake; '
            "the data stays in the spool. Please report it."
        )


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    doc: str
    nullable: bool = False
    choices: tuple[str, ...] = ()


class Table:
    def __init__(self, name: str, doc: str, partitions: tuple[Column, ...], columns: tuple[Column, ...]) -> None:
        self.name = name
        self.doc = doc
        self.partitions = partitions
        self.columns = columns
        self.schema = pa.schema([pa.field(column.name, column.type, column.nullable) for column in columns])
        """The columns in a file. Partition columns live in the path alone."""

    def pick(self, *names: str) -> tuple[Column, ...]:
        """Some of its columns, for another table that has the same."""
        by_name = {column.name: column for column in self.columns}
        return tuple(by_name[name] for name in names)

    def from_columns(self, columns: Mapping[str, Sequence[object]]) -> pa.Table:
        """A checked table. Unlike Arrow's own constructors, it refuses a fraction for an integer."""
        if set(columns) != set(self.schema.names):
            raise ShapeError(self.name, f"its columns are {list(columns)}, not {self.schema.names}")
        arrays = {}
        for column in self.columns:
            values = columns[column.name]
            if column.type in (INTEGER, TIME) and not all(isinstance(value, int | None) for value in values):
                raise ShapeError(self.name, f"{column.name} takes whole numbers")
            try:
                arrays[column.name] = pa.array(values, column.type)
            except (pa.ArrowException, OverflowError) as error:
                raise ShapeError(self.name, f"{column.name}: {error}") from error
        return self.checked(pa.table(arrays))

    def checked(self, data: pa.Table) -> pa.Table:
        """`data` with the declared nullability, or a `ShapeError`. Text may be dictionary-encoded."""
        if data.column_names != self.schema.names:
            raise ShapeError(self.name, f"its columns are {data.column_names}, not {self.schema.names}")
        for column, values in zip(self.columns, data.columns, strict=True):
            given = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
            if given != column.type:
                raise ShapeError(self.name, f"{column.name} is {given}, not {column.type}")
            if values.null_count and not column.nullable:
                raise ShapeError(self.name, f"{column.name} has nulls")
            if column.choices:
                unexpected = set(values.unique().to_pylist()) - {*column.choices, None}
                if unexpected:
                    raise ShapeError(self.name, f"{column.name} cannot be {', '.join(sorted(unexpected))}")
        types = data.schema.types
        fields = [field.with_type(kind) for field, kind in zip(self.schema, types, strict=True)]
        return pa.Table.from_arrays(data.columns, schema=pa.schema(fields))


@dataclass(frozen=True)
class _StoredField:
    column: Column
    json_type: Any = None
    """The Python type of a value that is stored as JSON text."""

    def encode(self, value: object) -> object:
        if self.json_type is None or value is None:
            return value
        return compact_json(adapter_of(self.json_type).dump_python(value, exclude_defaults=True))

    def decode(self, values: pa.ChunkedArray) -> list[Any]:
        if self.column.type == TIME:
            values = values.cast(TIME).cast(INTEGER)
        plain = list(values.to_pylist())
        if self.json_type is None:
            return plain
        adapter = adapter_of(self.json_type)
        return [None if text is None else adapter.validate_json(text) for text in plain]


class RecordTable(Table, Generic[R]):
    def __init__(
        self,
        record: type[R],
        name: str,
        doc: str,
        partitions: tuple[Column, ...],
        shared: tuple[Column, ...] = (),
        upgrade: Callable[[R], R] = lambda record: record,
    ) -> None:
        """`shared` columns come first. They have one value in each object, and are no fields of the record. `upgrade`
        completes a record that an earlier release wrote."""
        hints = get_type_hints(record, include_extras=True)
        declared = (_declared_field(field_name, hint) for field_name, hint in hints.items())
        self.record, self._upgrade = record, upgrade
        self._stored = [stored for stored in declared if stored]
        self._from_path = [_StoredField(column) for column in partitions if column.name in hints]
        super().__init__(name, doc, partitions, (*shared, *(stored.column for stored in self._stored)))

    def from_records(self, records: Iterable[R], **shared: str | int) -> pa.Table:
        """A checked table. The keywords fill the shared columns."""
        records = list(records)
        columns: dict[str, list[object]] = {name: [value] * len(records) for name, value in shared.items()}
        for stored in self._stored:
            name = stored.column.name
            columns[name] = [stored.encode(getattr(record, name)) for record in records]
        return self.from_columns(columns)

    def to_records(self, data: pa.Table) -> list[R]:
        """A column that `data` lacks takes its field's default."""
        present = [stored for stored in (*self._from_path, *self._stored) if stored.column.name in data.column_names]
        names = [stored.column.name for stored in present]
        columns = [stored.decode(data[stored.column.name]) for stored in present]
        return [self._upgrade(self.record(**dict(zip(names, row, strict=True)))) for row in zip(*columns, strict=True)]

    def by_run(self, data: pa.Table) -> dict[str, list[R]]:
        """The records of each run's id, and none for any other."""
        records = defaultdict(list)
        for identity, record in zip(data["run_id"].to_pylist(), self.to_records(data), strict=True):
            records[identity].append(record)
        return records


def _declared_field(name: str, hint: Any) -> _StoredField | None:
    if get_origin(hint) is not Annotated:
        return None
    kind, *marks = get_args(hint)
    docs = [mark.text for mark in marks if isinstance(mark, Doc)]
    if not docs:
        return None

    nullable = get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind)
    if nullable:
        (kind,) = (member for member in get_args(kind) if member is not NoneType)
    if InstantMark in marks or kind == Instant:
        return _StoredField(Column(name, TIME, docs[0], nullable))
    if get_origin(kind) is Literal:
        return _StoredField(Column(name, TEXT, docs[0], nullable, choices=get_args(kind)))
    if kind in _ARROW_TYPES:
        return _StoredField(Column(name, _ARROW_TYPES[kind], docs[0], nullable))
    return _StoredField(Column(name, TEXT, docs[0], nullable), json_type=kind)


def text_codes(codes: NDArray[np.integer[Any]], texts: Sequence[str]) -> pa.DictionaryArray:
    """Row `i` holds `texts[codes[i]]`, or null for a negative code. The texts must be distinct."""
    indices = pa.array(codes.astype(np.int32, copy=False), mask=codes < 0 if codes.min(initial=0) < 0 else None)
    return pa.DictionaryArray.from_arrays(indices, pa.array(texts, TEXT), safe=False)


def repeated_text(texts: Sequence[str | None], counts: NDArray[np.int64]) -> pa.DictionaryArray:
    """Each text, or null, as often as its count says."""
    distinct = [text for text in dict.fromkeys(texts) if text is not None]
    if not distinct:
        return pa.nulls(int(counts.sum()), pa.dictionary(pa.int32(), TEXT))
    code_of: dict[str | None, int] = {text: code for code, text in enumerate(distinct)}
    code_of[None] = -1
    return text_codes(np.repeat(np.fromiter(map(code_of.__getitem__, texts), np.int32, len(texts)), counts), distinct)
