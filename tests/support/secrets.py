"""Planting secrets in the forms that programs give them, and finding them again without gpulake's help."""

import bz2
import gzip
import html
import io
import json
import lzma
import pickle
import sqlite3
import string
import tarfile
import zipfile
import zlib
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SPELLINGS = {
    "plain": str.encode,
    "json": lambda text: json.dumps(text)[1:-1].encode(),
    "json in json": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1].encode(),
    "repr": lambda text: repr(text)[1:-1].encode(),
    "repr of bytes": lambda text: repr(text.encode())[2:-1].encode(),
    "url": lambda text: quote(text, safe="").encode(),
    "html": lambda text: html.escape(text).encode(),
    "utf-16": lambda text: text.encode("utf-16-le"),
}


def random_secret(generator, length=24, signs=""):
    """Its first half is letters and digits, which every spelling of bytes leaves as they are."""
    letters = string.ascii_letters + string.digits
    tail = [*signs, *generator.choices(letters, k=length - length // 2 - len(signs))]
    return "".join([*generator.choices(letters, k=length // 2), *generator.sample(tail, len(tail))])


def zipped(data, name="a"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def add_to_tar(archive, name, data):
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        add_to_tar(archive, "a", data)
    return buffer.getvalue()


def in_sqlite(text):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute('CREATE TABLE "the runs" (number, "its ""text""")')
        database.execute('INSERT INTO "the runs" VALUES (1, ?)', [text])
        database.commit()
        return database.serialize()


def _written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def _in_arrow_file(text, buffer):
    table = pa.table({"a": [text * 9]})
    with pa.ipc.new_file(buffer, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)


BINARY_FORMS = {
    "pickle": lambda text: pickle.dumps({"a": text}),
    "torch.bin": lambda text: zipped(pickle.dumps({"a": text}, protocol=2), "training_args/data.pkl"),
    "gz": lambda text: gzip.compress(json.dumps(text).encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode() * 9),
    "zst": lambda text: pa.compress(text.encode() * 9, "zstd", asbytes=True),
    "lz4": lambda text: pa.compress(text.encode() * 9, "lz4", asbytes=True),
    "joblib": lambda text: zlib.compress(pickle.dumps(text)),
    "tar.gz": lambda text: gzip.compress(tarred(zipped(text.encode("utf-16")))),
    "sqlite": in_sqlite,
    "npz": lambda text: _written(lambda buffer: np.savez_compressed(buffer, a=np.array([text]))),
    "parquet": lambda text: _written(
        lambda buffer: pq.write_table(pa.table({"a": [[text * 9]]}), buffer, compression="gzip", write_statistics=False)
    ),
    "arrow": lambda text: _written(lambda buffer: _in_arrow_file(text, buffer)),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
}


def unpacked(data):
    """The bytes, and all that they hold."""
    yield data
    if data.startswith(b"\x1f\x8b"):
        yield from unpacked(gzip.decompress(data))
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                yield from unpacked(archive.extractfile(member).read())
    elif data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from unpacked(archive.read(name))
    elif data.startswith(b"PAR1"):
        file = pq.ParquetFile(io.BytesIO(data))
        yield repr((file.read().to_pylist(), file.metadata.metadata)).encode()


def places_of(secrets, objects):
    """The names of the objects, given by name, that have the first half of a secret in their name or their bytes."""
    halves = [secret[: len(secret) // 2].encode() for secret in secrets]
    return sorted(
        {
            (name, half.decode())
            for name, data in objects.items()
            for layer in (name.encode(), *unpacked(data))
            for half in halves
            if half in layer.replace(b"\0", b"")
        }
    )


def objects_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
