"""How a table is declared, and the check that data has the declared shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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
            found = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
            if found != column.type:
                raise ShapeError(self.name, f"{column.name} is {found}, not {column.type}")
            if values.null_count and not column.nullable:
                raise ShapeError(self.name, f"{column.name} has nulls")
            if column.choices:
                unexpected = set(pc.unique(values).to_pylist()) - {*column.choices, None}
                if unexpected:
                    raise ShapeError(self.name, f"{column.name} cannot be {', '.join(sorted(unexpected))}")
        types = data.schema.types
        fields = [field.with_type(kind) for field, kind in zip(self.schema, types, strict=True)]
        return pa.Table.from_arrays(data.columns, schema=pa.schema(fields))
