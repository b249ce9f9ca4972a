"""Finding secrets that have landed, and taking them out. Nothing else ever changes a run's objects."""

import io
import json
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from pydantic import ValidationError

from gpulake.base.secrets.discovery import secrets_in_settings
from gpulake.base.secrets.files import FileCleaner, Objection, redact_file
from gpulake.base.secrets.redaction import Secrets
from gpulake.base.text import compact_json
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.secrets import known_secrets, secrets_of_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.tables import TABLES, UNITS
from gpulake.tasks.lake.cache import ObjectCache
from gpulake.tasks.lake.commits import read_commits
from gpulake.tasks.lake.definitions import DEFINITION, definition_text, read_definition, redact_definition
from gpulake.tasks.lake.kept_files import write_archive
from gpulake.tasks.lake.keys import key_of, list_units, unit_of
from gpulake.tasks.lake.parquet import file_sha256, open_writer, put_table
from gpulake.tasks.lake.publish import describe_object
from gpulake.tasks.lake.redaction import redact_names
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.store.base import OUTPUT_ARCHIVE, REQUESTS_AT_ONCE

Outcome = Literal["cleaned", "deleted"]
"""What taking its secrets out does to an object."""

_PLACES = ("objects", "benchmark", "cluster", "profile", "run_id")
"""These say where objects are, and never change."""
_MADE_AGAIN = ("rollups", "daily", "reports")
_SETTINGS = ("params", "tags")
_PROSE = ("reason", "notes", "detail", "error", "raw_value", "method", "changes")


@dataclass(frozen=True)
class Leak:
    key: str
    """As it can be shown."""
    outcome: Outcome


class Scrubber:
    def __init__(self, config: Config, store: Store) -> None:
        self._store, self._cache = store, ObjectCache(config.cache)
        folders = [*TABLES, "logs", *_MADE_AGAIN]
        self._keys = sorted(key for folder in folders for key in store.listing(folder))
        self._commits = {
            unit: (table, commit.row)
            for table in UNITS
            for unit, commit in read_commits(store, table, list_units(store, table)).items()
            if commit.row
        }
        runs = [row for _, row in self._commits.values() if isinstance(row, RunRow)]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            self._secrets = known_secrets(config).including(set().union(*pool.map(self._secrets_of, runs)))

    def find(self, since: str = "") -> Iterator[Leak]:
        """`since` is a date."""
        for key in self._keys:
            if "/dt=" not in key or key.partition("/dt=")[2] >= since:
                with tempfile.TemporaryDirectory() as folder:
                    if outcome := self._scrubbed(key, Path(folder)):
                        yield self._leak(key, outcome)

    def remove(self) -> Iterator[Leak]:
        """A run's definition and its row go last, since they tell what its secrets are. So it can be stopped at any
        point, and run again."""
        commit_keys = {key_of(table, unit) for unit, (table, _) in self._commits.items()}
        for key in sorted(self._keys, key=lambda key: (key in commit_keys, key.endswith(DEFINITION))):
            with tempfile.TemporaryDirectory() as folder:
                if outcome := self._scrubbed(key, Path(folder)):
                    self._replace(key, Path(folder, Path(key).name) if outcome == "cleaned" else None)
                    yield self._leak(key, outcome)

    def _secrets_of(self, run: RunRow) -> set[str]:
        secrets = secrets_in_settings(run.parameters) | secrets_in_settings(run.tags)
        with suppress(ValidationError):
            benchmark = Benchmark.model_validate(read_definition(self._store, run))
            secrets |= secrets_of_benchmark(benchmark, run.parameters, [])
        return secrets

    def _scrubbed(self, key: str, folder: Path) -> Outcome | None:
        copy = folder / Path(key).name
        return scrub_copy(key, copy, self._secrets) if self._store.download(key, copy) else None

    def _leak(self, key: str, outcome: Outcome) -> Leak:
        return Leak(self._secrets.redact(key), outcome)

    def _replace(self, key: str, cleaned: Path | None) -> None:
        """Its commit goes first. An object that still holds a secret is found again, and a stale commit is not."""
        unit = unit_of(key)
        if unit in self._commits and key in self._commits[unit][1].objects:
            table, row = self._commits[unit]
            objects = dict(row.objects)
            self._cache.path_of(objects.pop(key).sha256).unlink(missing_ok=True)
            if cleaned:
                objects[key] = describe_object(cleaned)
            row = replace(row, objects=objects)
            put_table(self._store.replace, key_of(table, unit), table.from_records([row]))
            self._commits[unit] = table, row
        if cleaned:
            self._store.replace(key, cleaned)
        else:
            self._store.delete(key)


def scrub_copy(key: str, copy: Path, secrets: Secrets) -> Outcome | None:
    """None if it holds no secret. One that is too damaged to read is left to `verify`."""
    scratch = copy.with_name("scratch")
    with suppress(pa.ArrowException, tarfile.TarError, yaml.YAMLError, EOFError):
        if key.endswith((".parquet", ".rollup", ".sums")):
            is_changed = _scrub_parquet(copy, scratch, secrets)
        elif key.endswith(f"/{OUTPUT_ARCHIVE}"):
            is_changed = _scrub_archive(copy, scratch, secrets)
        elif key.endswith(f"/{DEFINITION}"):
            is_changed = _scrub_definition(copy, secrets)
        else:
            before = file_sha256(copy)
            if key.endswith(".log"):
                redact_file(copy, secrets, scratch)
            elif FileCleaner(secrets, scratch).clean(copy) == "secret" or secrets.redact(copy.name) != copy.name:
                return "deleted"
            is_changed = file_sha256(copy) != before
        if is_changed:  # A report's plots may show a secret too.
            return "deleted" if key.partition("/")[0] in _MADE_AGAIN else "cleaned"
    return None


def _scrub_definition(copy: Path, secrets: Secrets) -> bool:
    definition = yaml.safe_load(copy.read_bytes())
    redacted = redact_definition(definition, secrets) if isinstance(definition, dict) else definition
    copy.write_text(definition_text(redacted), "utf-8")
    return bool(redacted != definition)


def _scrub_archive(copy: Path, scratch: Path, secrets: Secrets) -> bool:
    changed_names = []

    def members() -> Iterator[tuple[tarfile.TarInfo, Path]]:
        content = copy.with_name("member")
        with tarfile.open(copy) as archive:
            for member in archive:
                with content.open("wb") as target:
                    shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), target)
                name, checksum = member.name, file_sha256(content)
                own = tarfile.TarInfo(name)
                own.mtime = member.mtime
                yield own, content
                if (own.name, file_sha256(content)) != (name, checksum):
                    changed_names.append(name)

    def clean(content: Path) -> Objection | None:
        """A file that cannot be searched has landed already, and is not deleted on suspicion."""
        return "secret" if FileCleaner(secrets, copy.with_name("redacted")).clean(content) == "secret" else None

    objections = write_archive(scratch, members(), clean, secrets)
    scratch.replace(copy)
    return bool(changed_names or objections)


def _scrub_parquet(copy: Path, scratch: Path, secrets: Secrets) -> bool:
    """A row group at a time, and each distinct text of a column once."""
    text_columns = [field.name for field in pq.read_schema(copy) if field.type == pa.string()]
    file = pq.ParquetFile(copy, read_dictionary=text_columns)
    footer = {name.decode(): text.decode() for name, text in (file.metadata.metadata or {}).items()}
    new_footer = {name: _scrub_text(name, text, secrets) for name, text in footer.items()}
    is_changed = new_footer != footer
    with open_writer(scratch, file.schema_arrow.remove_metadata(), checksums=True) as writer:
        for index in range(file.num_row_groups):
            group = file.read_row_group(index).unify_dictionaries().combine_chunks()
            for name in text_columns if group.num_rows else ():
                column = group[name].chunk(0)
                texts = column.dictionary.to_pylist()
                scrubbed = _scrub_texts(name, texts, secrets)
                if scrubbed != texts:
                    is_changed = True
                    plain = pa.array(scrubbed, pa.string()).take(column.indices).dictionary_encode()
                    group = group.set_column(group.column_names.index(name), group.field(name), plain)
            writer.write_table(group)
        writer.add_key_value_metadata(new_footer)
    scratch.replace(copy)
    return is_changed


def _scrub_texts(column: str, texts: list[str], secrets: Secrets) -> list[str]:
    if column not in _SETTINGS and not secrets.are_in("\n".join(texts).encode()):
        return texts
    return [_scrub_text(column, text, secrets) for text in texts]


def _scrub_text(column: str, text: str, secrets: Secrets) -> str:
    """JSON stays JSON, and a setting becomes what it would land as today."""
    with suppress(ValueError):
        if text.startswith(("{", "[")):
            parsed = json.loads(text)
            scrubbed = _scrub_json(column, parsed, secrets)
            return text if compact_json(scrubbed) == compact_json(parsed) else compact_json(scrubbed)
    return str(_scrub_json(column, text, secrets))


def _scrub_json(name: str, node: Any, secrets: Secrets) -> Any:
    if name in _PLACES:
        return node
    if isinstance(node, dict) and name in _SETTINGS:
        return secrets.redact_settings(node)
    if isinstance(node, dict) and name != "labels":
        return {secrets.unmistakable.redact_name(key): _scrub_json(key, inner, secrets) for key, inner in node.items()}
    if isinstance(node, list):
        return [_scrub_json(name, inner, secrets) for inner in node]
    return redact_names(node, secrets if name in _PROSE else secrets.unmistakable)
