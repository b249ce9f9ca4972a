"""How every Parquet file of the lake is encoded."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gpulake.schemas.columns import NUMBER

# What readers skip row groups by. For the other text columns, statistics would be a third of the writing time.
_WITH_STATISTICS = {"ts", "metric", "signal", "value", "flag", "run_id"}
_GROUP_ROWS = 1 << 16  # `usage` is sorted by signal, so a reader of a few signals skips most groups.


def open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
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
        write_batch_size=1 << 16,
        max_rows_per_page=1 << 20,
        # Without Arrow's own schema, dictionary-encoded text reads back as plain strings in every reader.
        store_schema=False,
    )


def write_table(path: Path, data: pa.Table, footer: Mapping[str, str]) -> None:
    with open_writer(path, data.schema) as writer:
        if data.num_rows <= _GROUP_ROWS:
            writer.write_table(data)
        else:
            for start in range(0, data.num_rows, _GROUP_ROWS):
                group = data.slice(start, _GROUP_ROWS)
                writer.write_table(
                    pa.table([_own_words(column) for column in group.columns], data.schema.names).cast(data.schema)
                )
        writer.add_key_value_metadata(dict(footer))


def _own_words(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Parquet repeats a column's whole dictionary in every row group, so leave out what this one does not use."""
    if not pa.types.is_dictionary(column.type):
        return column
    whole = column.combine_chunks()
    used = whole.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, whole.dictionary.take(used.dictionary))
