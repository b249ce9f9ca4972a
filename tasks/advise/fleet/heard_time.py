"""Dividing each GPU's time among its slices and their holders, as far as its exporter tells.

A **piece** is one holder's part of one device in five minutes, in seconds of a whole GPU. A GPU's pieces add up to the
time for which it was there.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpulake.base.times import SECOND, Window
from gpulake.schemas.gpu.nvidia.mig import card_of
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.tasks.advise.fleet.boards import Board, device_activity
from gpulake.tasks.advise.fleet.broken_gpus import read_broken_gpus
from gpulake.tasks.advise.lookback import Lookback

INTERVAL_SECONDS = USAGE_INTERVAL // SECOND

_USUAL_COMPUTE_SLICES = 7


class _Profile(NamedTuple):
    model: str | None
    mig_profile: str


def share_of_gpu(model: str | None, mig_profile: str) -> float:
    card = card_of(model)
    profile = card.profile(mig_profile) if card else None
    if card and profile:
        return card.share(profile)
    slices = re.search(r"(\d+)g\.", mig_profile)
    return (int(slices[1]) if slices else 1) / _USUAL_COMPUTE_SLICES


def keep_heard_pieces(around: Lookback, window: Window, boards: Sequence[Board]) -> None:
    """Makes the tables `boards`, `board_time` and `heard_pieces`. `around` reaches beyond the window."""
    around.lend("boards", boards, gpu_uuid="string", node="string", model="string", first="int64", last="int64")
    _keep_device_time(around, window)
    around.keep(
        "board_time",
        f"""
        SELECT gpu_uuid, start, least(max(seconds), {INTERVAL_SECONDS}) AS heard_seconds, sum(held) AS listed_seconds
        FROM (
            SELECT gpu_uuid, gpu_instance, start, sum(seconds) AS seconds, sum(seconds * device_share) AS held
            FROM device_time GROUP BY ALL
        ) GROUP BY ALL""",
    )
    # The shares of a card's slices can add up to a little over one, since each is the larger of two.
    of_holders = """
        SELECT gpu_uuid, gpu_instance, mig_profile, device_share, node, model, start, activity_signal, is_at_work,
            shared_with IS NOT NULL AS is_shared, seconds,
            coalesce(nullif(split_part(sharer, '/', 1), ''), namespace) AS namespace,
            coalesce(nullif(split_part(sharer, '/', 2), ''), pod) AS pod,
            weight * seconds AS held, weight * measured_seconds AS measured, weight * measured_seconds * busy AS busy
        FROM (
            SELECT *, unnest(sharers) AS sharer,
                device_share * least(heard_seconds / listed_seconds, 1) / len(sharers) AS weight
            FROM (SELECT *, from_json(coalesce(shared_with, '[""]'), '["VARCHAR"]') AS sharers FROM device_time)
            JOIN board_time USING (gpu_uuid, start) WHERE seconds > 0
        )"""
    in_no_slice = """
        SELECT gpu_uuid, node, model, start, false AS is_shared,
            heard_seconds - listed_seconds AS held, held AS measured, 0 AS busy
        FROM board_time JOIN boards USING (gpu_uuid) WHERE heard_seconds - listed_seconds > 0.001"""
    around.keep("heard_pieces", f"{of_holders} UNION ALL BY NAME {in_no_slice}")


def _keep_device_time(around: Lookback, window: Window) -> None:
    """A sliced board's own rows are left out, and a broken board's silence is no measurement."""
    inside = Lookback(around.snapshot, around.cluster, window)
    broken = [(fault.gpu_uuid, fault.first) for fault in read_broken_gpus(around).values()]
    around.lend("broken_boards", broken, gpu_uuid="string", since="int64")
    around.keep(
        "listed_time",
        f"""
        SELECT activity.* REPLACE (if(start >= since AND NOT is_at_work, 0, measured_seconds) AS measured_seconds),
            node, model
        FROM {device_activity(inside)} AS activity JOIN boards USING (gpu_uuid) LEFT JOIN broken_boards USING (gpu_uuid)
        QUALIFY gpu_instance IS NOT NULL OR count(gpu_instance) OVER (PARTITION BY gpu_uuid, start) = 0""",
    )
    query = "SELECT DISTINCT model, mig_profile FROM listed_time WHERE mig_profile IS NOT NULL"
    shares = [(*profile, share_of_gpu(*profile)) for profile in around.snapshot.rows(_Profile, query)]
    around.lend("shares", shares, model="string", mig_profile="string", share="float64")
    around.keep(
        "device_time",
        """
        SELECT listed_time.*, coalesce(share, 1) AS device_share FROM listed_time LEFT JOIN shares
        ON shares.mig_profile = listed_time.mig_profile AND shares.model IS NOT DISTINCT FROM listed_time.model""",
    )
