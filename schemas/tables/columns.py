"""How a table is declared, and the check that data has the declared shape."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpulake.base.errors import GpulakeError

TEXT = pa.string()
TIME = pa.timestamp("ms", tz="UTC")
INTEGER = pa.int64()
NUMBER = pa.float64()
BOOLEAN = pa.bool_()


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


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    doc: str
    partitions: tuple[Column, ...]
    columns: tuple[Column, ...]

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns in a file. Partition columns live in the path alone."""
        return pa.schema([pa.field(column.name, column.type, column.nullable) for column in self.columns])

    def build(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """A checked table. Unlike `from_pylist`, it refuses a misspelt key or a fraction for an integer."""
        rows = list(rows)
        if unknown := {key for row in rows for key in row} - set(self.schema.names):
            raise ShapeError(self.name, f"it has no column {', '.join(sorted(unknown))}")
        arrays = {}
        for column in self.columns:
            values = [row.get(column.name) for row in rows]
            if column.type in (INTEGER, TIME) and not all(isinstance(v, int | None) for v in values):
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
            found = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
            if found != column.type:
                raise ShapeError(self.name, f"{column.name} is {found}, not {column.type}")
            if values.null_count and not column.nullable:
                raise ShapeError(self.name, f"{column.name} has nulls")
            if column.choices and (odd := set(pc.unique(values).to_pylist()) - {*column.choices, None}):
                raise ShapeError(self.name, f"{column.name} cannot be {', '.join(sorted(odd))}")
        types = data.schema.types
        fields = [field.with_type(kind) for field, kind in zip(self.schema, types, strict=True)]
        return pa.Table.from_arrays(data.columns, schema=pa.schema(fields))
