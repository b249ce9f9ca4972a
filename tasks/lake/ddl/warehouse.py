"""What `gpulake ddl` was asked for."""

from dataclasses import dataclass

from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.store import Store


@dataclass(frozen=True)
class Warehouse:
    config: Config
    store: Store
    schema: str

    def qualified(self, name: str) -> str:
        return f"{self.schema}.{name}"

    def raw(self, table: Table) -> str:
        return self.qualified(f"raw_{table.name}")
