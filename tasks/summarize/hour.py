"""Every other table of a fleet hour, from its samples and the margins fetched with them."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpulake.base.text import counted, quantity
from gpulake.base.times import HOUR, Window
from gpulake.schemas.records.commits import HarvestRow, QueryOutcome
from gpulake.schemas.records.declaring import record_from
from gpulake.schemas.records.harvest import Harvest
from gpulake.schemas.tables import USAGE
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import Block
from gpulake.tasks.lake.publish import Derived
from gpulake.tasks.lake.samples_file import read_record
from gpulake.tasks.lake.series_file import SeriesFile
from gpulake.tasks.summarize.statistics import contradicts_power
from gpulake.tasks.summarize.usage import Usage

_ROWS_AT_A_TIME = 1_000_000
_MARGIN_ROW = np.dtype([("series_id", "<i8"), ("ts", "<i8"), ("value", "<f8")])

_POWER, _ENERGY_RATE = "gpu_power_watts", "gpu_energy_joules_per_second"
_LEAST_SECONDS = 600
_SCRAPE_SECONDS = 60  # `usage` does not count samples, so the sparsest common spacing is assumed.


def save_margins(path: Path, block: Block, hour: Window) -> None:
    """Keep the valid samples outside the hour. The lake does not store them, and `usage` needs them if it
    has to be derived again."""
    outside = (block.ts < hour.start) | (block.ts >= hour.end)
    at = np.flatnonzero(outside if block.flags is None else outside & (block.flags == 0))
    rows = np.empty(len(at), _MARGIN_ROW)
    ids = np.array([series.series_id for series in block.series], np.int64)
    rows["series_id"] = ids[np.searchsorted(block.offsets, at, "right") - 1]
    rows["ts"], rows["value"] = block.ts[at], block.values[at]
    with path.open("ab") as file:
        file.write(rows.tobytes())


def usage_from_file(samples: Path, margins: Path) -> pa.Table:
    harvest = read_record(samples, Harvest)
    usage = Usage(Catalogue(harvest.metrics, harvest.types), harvest.margin)
    outside = np.fromfile(margins, _MARGIN_ROW) if margins.exists() else np.empty(0, _MARGIN_ROW)
    with closing(SeriesFile(samples)) as file:
        for query, block in file.blocks(_ROWS_AT_A_TIME):
            ids = np.array([series.series_id for series in block.series], np.int64)
            ours = np.unique(outside[np.isin(outside["series_id"], ids)])
            order = np.argsort(ids)
            owner = order[np.searchsorted(ids[order], ours["series_id"])]
            around = Block.from_rows(block.series, owner, ours["ts"], ours["value"])
            usage.add(query, Block.merge([block, around]), harvest.window)
    return usage.table()


def describe_hour(samples: Path, usage: pa.Table) -> Derived[HarvestRow]:
    harvest = read_record(samples, Harvest)
    queries = [record_from(QueryOutcome, health) for health in harvest.queries]
    start, flagged = harvest.start, sum(query.flagged for query in queries)
    row = record_from(HarvestRow, harvest, slot_start=start, slot_end=start + HOUR, flagged=flagged, queries=queries)
    return Derived(row, {USAGE: usage})


@dataclass(frozen=True)
class _Draw:
    """One board's, by one signal."""

    seconds: float
    mean_watts: float
    spread_watts: float


def describe_contradicted_energy(usage: pa.Table, gpus_with_energy: Iterable[str]) -> str | None:
    """None if every counter agrees with its board's power, or cannot be checked."""
    boards = sorted(gpus_with_energy)
    if not boards:
        return None
    powers, rates = _draws(usage, _POWER), _draws(usage, _ENERGY_RATE)
    contradicted = []
    for uuid in boards:
        power = powers.get(uuid)
        if power is None or power.seconds < _LEAST_SECONDS:
            continue
        rate = rates.get(uuid, _Draw(power.seconds, 0, 0))  # A counter that stands still has no rows.
        is_same_time = abs(rate.seconds - power.seconds) < 0.2 * power.seconds
        samples = round(power.seconds / _SCRAPE_SECONDS)
        if is_same_time and contradicts_power(rate.mean_watts, power.mean_watts, power.spread_watts, samples):
            contradicted.append((uuid, quantity(rate.mean_watts, "watts"), quantity(power.mean_watts, "watts")))
    if not contradicted:
        return None
    uuid, counter_words, power_words = contradicted[0]
    return (
        f"The energy counter contradicts the power on {counted(len(contradicted), 'GPU')}: on {uuid} it gives "
        f"{counter_words}, against {power_words}. Take their energy from {_POWER}."
    )


def _draws(usage: pa.Table, signal: str) -> dict[str, _Draw]:
    rows = usage.filter((pc.field("signal") == signal) & (pc.field("seconds") > 0))
    rows = pa.table(
        {name: rows[name] for name in ("seconds", "min_value", "max_value")}
        | {"gpu": rows["gpu_uuid"].cast(pa.string()), "joules": pc.multiply(rows["mean_value"], rows["seconds"])}
    )
    totals = rows.group_by("gpu").aggregate(
        [("seconds", "sum"), ("joules", "sum"), ("min_value", "min"), ("max_value", "max")]
    )
    seconds = totals["seconds_sum"].to_numpy()
    means = totals["joules_sum"].to_numpy() / seconds
    spreads = np.subtract(totals["max_value_max"].to_numpy(), totals["min_value_min"].to_numpy())
    return {uuid: _Draw(*draw) for uuid, *draw in zip(totals["gpu"].to_pylist(), seconds, means, spreads, strict=True)}
