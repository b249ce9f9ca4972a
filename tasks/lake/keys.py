"""Where a unit's objects are. A unit is a path such as `dt=DATE/benchmark=NAME/RUN_ID`."""

import re
from collections.abc import Mapping

from gpulake.schemas.tables.columns import Table
from gpulake.tasks.lake.store import Stat, Store


def key_of(table: Table, unit: str) -> str:
    return f"{table.name}/{unit}.parquet"


def unit_of(key: str) -> str:
    """Of a table's object, or of a log."""
    folder, _, rest = key.partition("/")
    return rest.rpartition("/")[0] if folder == "logs" else rest.removesuffix(".parquet")


def partitions_of(unit: str) -> dict[str, str]:
    return dict(part.split("=", 1) for part in unit.split("/")[:-1])


def is_key_of(table: Table, key: str) -> bool:
    """Anything else in its folder is a stray file, and is never read."""
    further = "".join(rf"/{column.name}=[A-Za-z][\w.-]*" for column in table.partitions[1:])
    return bool(re.fullmatch(rf"{table.name}/dt=\d{{4}}-\d\d-\d\d{further}/\d[\w-]*\.parquet", key))


def units_in(table: Table, listing: Mapping[str, Stat]) -> dict[str, Stat]:
    return {unit_of(key): listing[key] for key in sorted(listing) if is_key_of(table, key)}


def list_units(store: Store, table: Table, partition: str = "") -> dict[str, Stat]:
    """In order of date."""
    return units_in(table, store.listing(f"{table.name}/{partition}".rstrip("/")))
