"""Every other table of a fleet hour, from its samples and the margins fetched with them."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from gpulake.base.text import compact_json
from gpulake.base.times import Window
from gpulake.schemas.records.harvest import Harvest
from gpulake.schemas.tables import USAGE
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import Block
from gpulake.tasks.lake.publish import Derived
from gpulake.tasks.lake.samples_file import read_parts, read_record
from gpulake.tasks.summarize.usage import Usage

_MARGIN_ROW = np.dtype([("series_id", "<i8"), ("ts", "<i8"), ("value", "<f8")])


def save_margins(path: Path, block: Block, hour: Window) -> None:
    """Keep the valid samples outside the hour. The lake does not store them, and `usage` needs them if it
    has to be derived again."""
    outside = (block.ts < hour.start) | (block.ts >= hour.end)
    at = np.flatnonzero(outside if block.flags is None else outside & (block.flags == 0))
    rows = np.empty(len(at), _MARGIN_ROW)
    ids = np.array([one.series_id for one in block.series], np.int64)
    rows["series_id"] = ids[np.searchsorted(block.offsets, at, "right") - 1]
    rows["ts"], rows["value"] = block.ts[at], block.values[at]
    with path.open("ab") as file:
        file.write(rows.tobytes())


def usage_from_file(samples: Path, margins: Path) -> pa.Table:
    harvest = Harvest.model_validate_json(read_record(samples))
    usage = Usage(Catalogue(harvest.metrics, harvest.types), harvest.margin)
    outside = np.fromfile(margins, _MARGIN_ROW) if margins.exists() else np.empty(0, _MARGIN_ROW)
    for _, query, flagged in read_parts(samples):
        block = flagged.valid()
        ids = np.array([one.series_id for one in block.series], np.int64)
        ours = np.unique(outside[np.isin(outside["series_id"], ids)])
        order = np.argsort(ids)
        owner = order[np.searchsorted(ids[order], ours["series_id"])]
        around = Block.from_rows(block.series, owner, ours["ts"], ours["value"])
        usage.add(query, Block.merge([block, around]), harvest.window)
    return usage.table()


def describe_hour(samples: Path, usage: pa.Table) -> Derived:
    harvest = Harvest.model_validate_json(read_record(samples))
    fields = {"query", "status", "row_count", "flagged", "detail"}
    row = {
        "slot_start": harvest.window.start,
        "slot_end": harvest.window.end,
        "status": harvest.status,
        "row_count": harvest.row_count,
        "flagged": sum(query.flagged for query in harvest.queries),
        "profile_digest": harvest.profile_digest,
        "queries": compact_json([query.model_dump(include=fields) for query in harvest.queries]),
    }
    return Derived(row, {USAGE: usage})
