"""How every Parquet file of the lake is encoded."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        use_dictionary=[name for name in schema.names if name != "ts"],
        column_encoding={"ts": "DELTA_BINARY_PACKED"} if "ts" in schema.names else None,
        dictionary_pagesize_limit=64 << 20,
        # Without Arrow's own schema, dictionary-encoded text reads back as plain strings in every reader.
        store_schema=False,
    )


def write_table(path: Path, data: pa.Table, footer: Mapping[str, str]) -> None:
    with open_writer(path, data.schema) as writer:
        writer.write_table(data)
        writer.add_key_value_metadata(dict(footer))
