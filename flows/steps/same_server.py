"""Making sure that a cluster's profile goes on being collected from the same Prometheus.

An hour's place in the lake says nothing of its server. A second server's hours would pass for landed, or replace the
first one's.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpulake.base.errors import UsageError, option
from gpulake.base.times import MINUTE, Window, format_minute
from gpulake.flows.steps.land_hour import Intent
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import HarvestRow
from gpulake.schemas.records.harvest import USAGE_INTERVAL, Harvest
from gpulake.schemas.tables import FLEET_SAMPLES, HARVESTS, USAGE
from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.series import Block
from gpulake.tasks.lake.commits import read_commit
from gpulake.tasks.lake.keys import key_of, list_units
from gpulake.tasks.lake.parquet import read_table
from gpulake.tasks.lake.redaction import redact_block
from gpulake.tasks.lake.samples_file import first_samples, is_sealed
from gpulake.tasks.lake.store import Store
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.fetch import Fetcher
from gpulake.tasks.prometheus.harvests import server_name
from gpulake.tasks.prometheus.promql import plan_queries
from gpulake.tasks.summarize.usage import Usage

_COMPARED_SPAN = 2 * MINUTE
_LEAST_AGREEMENT = 0.9
_MOST_HOURS_BACK = 48


def check_same_server(config: Config, client: Client, store: Store, hours: Sequence[Harvest], intent: Intent) -> None:
    """Raises a `UsageError` if the lake has one of these hours' profiles from another server."""
    units = list_units(store, HARVESTS)
    for hour in {hour.profile: hour for hour in hours}.values():
        own = [unit for unit in units if f"/cluster={hour.cluster}/profile={hour.profile}/" in unit]
        newest = _newest_with_rows(store, own)
        if newest is None:
            continue
        unit, commit = newest
        if _is_declared_moved(config, commit.server):
            continue
        has_same_address = commit.server == hour.server
        if has_same_address and (intent.force or not intent.refresh):
            continue
        # The server may have nothing for the newest hour, and so something for an hour that would be replaced.
        replaced = _newest_with_rows(
            store, [other.unit for other in hours if intent.refresh and other.unit in own and other.unit != unit]
        )
        has_same_samples = None
        for landed_unit, landed in filter(None, [newest, replaced]):
            if has_same_samples is None and landed.profile_digest == hour.profile_digest:
                has_same_samples, commit = _has_the_same_samples(config, client, store, hour, landed_unit), landed
        # Where samples cannot tell, the address decides. Older commits have none.
        is_same = has_same_samples if has_same_samples is not None else has_same_address or commit.server is None
        if not is_same:
            raise UsageError(_explain(hour, commit, has_other_samples=has_same_samples is not None))


def _newest_with_rows(store: Store, units: Sequence[str]) -> tuple[str, HarvestRow] | None:
    for unit in reversed(units[-_MOST_HOURS_BACK:]):
        commit = read_commit(store, HARVESTS, unit)
        if commit and commit.row and commit.row.row_count:
            return unit, commit.row
    return None


def _is_declared_moved(config: Config, landed_from: str | None) -> bool:
    moved_from = config.collect.moved_from
    if moved_from is None:
        return False
    return landed_from is None or landed_from.partition(" ")[0] == server_name(moved_from, {})


def _has_the_same_samples(config: Config, client: Client, store: Store, hour: Harvest, unit: str) -> bool | None:
    """Compares two minutes of one query. None if the lake or the server has nothing to compare."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "samples.parquet")
        if not store.download(key_of(FLEET_SAMPLES, unit), copy) or not is_sealed(copy):
            return _has_the_same_usage(config, client, store, hour, unit)
        query, landed = first_samples(copy)
    landed = landed.valid()
    if not len(landed):
        return None
    last = int(landed.ts.max())
    window = Window(last - _COMPARED_SPAN, last + 1)
    (request,) = (
        planned.request for planned in plan_queries(config, [hour.profile], {}) if planned.request.name == query
    )
    pieces = Fetcher(client, Catalogue(config.metrics)).fetch(request, window, 0)
    secrets = known_secrets(config)
    offered = {sample for piece in pieces for sample in _samples(redact_block(piece.block, secrets))}
    if not offered:
        return None
    expected = _samples(landed.within(window))
    return len(expected & offered) >= _LEAST_AGREEMENT * len(expected)


def _has_the_same_usage(config: Config, client: Client, store: Store, hour: Harvest, unit: str) -> bool | None:
    """Compares the peaks of the hour's last five minutes, which are kept after retention has deleted its samples."""
    data = store.read(key_of(USAGE, unit))
    landed = read_table(data, USAGE.schema) if data else None
    if landed is None or not landed.num_rows:
        return None
    last = pc.max(landed["ts"])
    window = Window(last.value, last.value + USAGE_INTERVAL)
    catalogue, secrets = Catalogue(config.metrics), known_secrets(config)
    usage = Usage(catalogue, hour.margin)
    for planned in plan_queries(config, [hour.profile], {}):
        pieces = Fetcher(client, catalogue).fetch(planned.request, window.widened(hour.margin), 0)
        block = Block.merge([redact_block(piece.block, secrets) for piece in pieces])
        usage.add(planned.request.name, block.valid(), window)
    offered, expected = _peaks(usage.table()), _peaks(landed.filter(pc.field("ts") == last))
    if not offered:
        return None
    # Only the server's metadata makes an unknown metric a counter. Such a series is told by its labels alone.
    signals, labels = {signal for signal, _, _ in offered}, {own for _, own, _ in offered}
    agreeing = sum(peak in offered if peak[0] in signals else peak[1] in labels for peak in expected)
    return agreeing >= _LEAST_AGREEMENT * len(expected)


def _peaks(usage: pa.Table) -> set[tuple[str, str, str]]:
    rows = usage.select(["signal", "labels", "max_value"]).to_pylist()
    return {(row["signal"], row["labels"], f"{row['max_value']:.6g}") for row in rows}


def _samples(block: Block) -> set[tuple[int, int, float]]:
    series_ids = block.per_row([series.series_id for series in block.series])
    return set(zip(series_ids.tolist(), block.ts.tolist(), block.values.tolist(), strict=True))


def _explain(hour: Harvest, commit: HarvestRow, has_other_samples: bool) -> str:
    origin = commit.server or "another Prometheus"
    evidence = "has other samples" if has_other_samples else "has no samples to compare"
    if commit.server == hour.server:
        if_the_same = f"If it is the same source, and its data has changed, add {option('force')}."
    else:
        old_address = commit.server.partition(" ")[0] if commit.server else "its old address"
        if_the_same = f"If it is the same source at a new address, set collect.moved_from to {old_address}."
    return (
        f'The lake has the profile {hour.profile} of the cluster "{hour.cluster}" from {origin}, and {hour.server} '
        f"{evidence} for {format_minute(commit.slot_start)} UTC. Nothing was collected. If it is another cluster, "
        f"give it a `cluster` name of its own in gpulake.yaml. {if_the_same}"
    )
