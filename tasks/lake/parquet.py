"""How every Parquet file of the lake is encoded, and how a small one is read."""

import hashlib
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.schemas.tables.columns import NUMBER

# What readers skip row groups by. For the other text columns, statistics would be a third of the writing time.
_WITH_STATISTICS = {"ts", "metric", "signal", "value", "flag", "run_id"}
_GROUP_ROWS = 1 << 16  # `usage` is sorted by signal, so a reader of a few signals skips most groups.

R = TypeVar("R")


def open_writer(path: Path, schema: pa.Schema, checksums: bool = False) -> pq.ParquetWriter:
    """Floats are plain: zstd makes less of them than of a dictionary, and as little as of byte-stream split,
    which not every warehouse reads."""
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=3,
        use_dictionary=[field.name for field in schema if field.name != "ts" and field.type != NUMBER],
        column_encoding={"ts": "DELTA_BINARY_PACKED"} if "ts" in schema.names else None,
        dictionary_pagesize_limit=64 << 20,
        write_statistics=[name for name in schema.names if name in _WITH_STATISTICS],
        write_page_checksum=checksums,
        write_batch_size=1 << 16,
        max_rows_per_page=1 << 20,
        # Without Arrow's own schema, dictionary-encoded text reads back as plain strings in every reader.
        store_schema=False,
    )


def write_table(path: Path, data: pa.Table, footer: Mapping[str, str]) -> None:
    with open_writer(path, data.schema, checksums=True) as writer:
        if data.num_rows <= _GROUP_ROWS:
            writer.write_table(data)
        else:
            for start in range(0, data.num_rows, _GROUP_ROWS):
                group = data.slice(start, _GROUP_ROWS)
                writer.write_table(
                    pa.table([_without_unused_text(column) for column in group.columns], data.schema.names).cast(
                        data.schema
                    )
                )
        writer.add_key_value_metadata(dict(footer))


def put_table(put: Callable[[str, Path], R], key: str, data: pa.Table, footer: Mapping[str, str] = {}) -> R:
    """`put` is a store's `create` or `replace`."""
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "table"), data, footer)
        return put(key, Path(folder, "table"))


def read_table(data: bytes, schema: pa.Schema) -> pa.Table | None:
    """None if it is damaged. A column that a file is too old to have is null."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        rows = file.read(use_threads=False)
        columns = [
            rows[field.name] if field.name in rows.column_names else pa.nulls(len(rows), field.type) for field in schema
        ]
        rows = pa.table(columns, schema.names).cast(schema)
        rows.validate(full=True)
    except (pa.ArrowException, OSError, ValueError):
        return None
    return rows.replace_schema_metadata(file.metadata.metadata)


def _without_unused_text(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Parquet repeats a column's whole dictionary in every row group, so leave out what this one does not use."""
    if not pa.types.is_dictionary(column.type):
        return column
    whole = column.combine_chunks()
    used = whole.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, whole.dictionary.take(used.dictionary))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
