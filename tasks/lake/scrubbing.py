"""Finding secrets that have landed, and taking them out. Nothing else ever changes a run's objects."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from gpulake.base.secrets.discovery import secrets_in_settings
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.schemas.config.secrets import known_secrets, secrets_of_benchmark
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.tables import TABLES, UNITS
from gpulake.tasks.lake.cache import ObjectCache
from gpulake.tasks.lake.commits import read_commits
from gpulake.tasks.lake.definitions import DEFINITION, read_definition
from gpulake.tasks.lake.keys import key_of, list_units, unit_of
from gpulake.tasks.lake.parquet import put_table
from gpulake.tasks.lake.publish import describe_object
from gpulake.tasks.lake.scrubbed_copies import Outcome, scrub_copy
from gpulake.tasks.lake.store import Store
from gpulake.tasks.lake.store.base import REQUESTS_AT_ONCE


@dataclass(frozen=True)
class Leak:
    key: str
    """As it can be shown."""
    outcome: Outcome


class Scrubber:
    def __init__(self, config: Config, store: Store) -> None:
        self._store, self._cache = store, ObjectCache(config.cache)
        folders = [*TABLES, "logs", "rollups", "reports"]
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
