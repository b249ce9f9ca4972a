"""The time in which a GPU was there and its exporter silent, or in which a pod ran and no GPU named it.

A **gap** is a piece of the first kind. A **claim** is a pod's time of the second. Claims are met from their node's
gaps, and then from its GPUs that name no pod, so they never add to the fleet. All of this time is unmeasured.
"""

from typing import NamedTuple

from gpulake.base.times import Window
from gpulake.schemas.gpu.nvidia import SHARED
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.resources import resource_name
from gpulake.tasks.advise.fleet.heard_time import INTERVAL_SECONDS, share_of_gpu
from gpulake.tasks.advise.lookback import RESOURCE, Lookback

_SCRAPES_APART_SECONDS = 90  # Two exporters do not see a pod come or go at the same moment.
_MOST_GPUS_A_NODE = 16  # More than that are slices or replicas, of an unknown number of GPUs.


class _Request(NamedTuple):
    namespace: str
    pod: str
    node: str
    resource: str
    amount: float
    model: str | None
    gpus_an_offer: float
    """Under 1 where the node offers slices or replicas by the name of GPUs."""

    @property
    def gpus(self) -> float:
        resource = resource_name(self.resource) or ""
        if resource.startswith("mig-"):
            return 0 if resource.endswith(SHARED) else self.amount * share_of_gpu(self.model, resource)
        return self.amount * self.gpus_an_offer if resource.startswith("gpu") else 0


def keep_all_pieces(around: Lookback, window: Window) -> None:
    """Makes the table `pieces`, from `heard_pieces` and the gaps and claims."""
    around.keep("starts", f"SELECT range AS start FROM range({window.start}, {window.end}, {USAGE_INTERVAL})")
    _keep_gaps(around)
    _keep_claims(around, window)
    around.keep(
        "settled",
        """
        WITH spare AS (
            SELECT node, start, sum(gap) AS gap, sum(nameless) AS nameless, sum(busy) AS nameless_busy FROM (
                SELECT node, start, held AS gap, 0 AS nameless, 0 AS busy FROM gaps
                UNION ALL SELECT node, start, 0, held, busy FROM heard_pieces WHERE pod IS NULL
            ) GROUP BY ALL
        )
        SELECT spare.*, sum(held) AS claimed, least(claimed, gap) AS from_gaps,
            least(greatest(coalesce(sum(held) FILTER (is_firm), 0) - gap, 0), nameless) AS from_nameless
        FROM spare JOIN claims ON claims.node IS NOT DISTINCT FROM spare.node AND claims.start = spare.start
        WHERE gap > 0 OR is_firm GROUP BY spare.node, spare.start, gap, nameless, nameless_busy""",
    )
    on_its_node = "ON settled.node IS NOT DISTINCT FROM piece.node AND settled.start = piece.start"
    # A GPU that names no pod and is busy is the likeliest to be a claimant's.
    around.keep(
        "pieces",
        f"""
        SELECT * EXCLUDE (left_over, busy_left_over) REPLACE (
            held * left_over AS held, measured * left_over AS measured,
            least(busy * busy_left_over, measured * left_over) AS busy
        ) FROM (
            SELECT piece.*, if(from_nameless > 0, 1 - from_nameless / nameless, 1) AS left_over,
                if(from_nameless > 0 AND busy > 0, greatest(1 - from_nameless / nameless_busy, 0), 1) AS busy_left_over
            FROM heard_pieces AS piece LEFT JOIN settled {on_its_node} AND pod IS NULL
        )
        UNION ALL BY NAME
        SELECT piece.* REPLACE (held * coalesce(1 - from_gaps / gap, 1) AS held), 0 AS measured, 0 AS busy
        FROM gaps AS piece LEFT JOIN settled {on_its_node}
        UNION ALL BY NAME
        SELECT piece.* EXCLUDE (is_firm) REPLACE (held * (from_gaps + from_nameless) / claimed AS held),
            0 AS measured, 0 AS busy
        FROM claims AS piece JOIN settled {on_its_node} WHERE gap > 0 OR is_firm""",
    )


def _keep_gaps(around: Lookback) -> None:
    """A GPU is there while kube-state-metrics lists its node, and otherwise from when it is first heard until last."""
    around.keep(
        "node_time",
        f"""
        SELECT node, epoch_ms(ts) AS start, max(seconds) AS seconds,
            max(max_value) FILTER ({RESOURCE} IN ('nvidia_com_gpu', 'nvidia_com_gpu_shared')) AS offered
        FROM {around.usage(["node_allocatable"])} WHERE node IS NOT NULL GROUP BY ALL""",
    )
    of_boards = f"""
        SELECT gpu_uuid, node, model, start,
            CASE
                WHEN seconds IS NULL AND node IN (SELECT node FROM node_time) AND start IN (SELECT start FROM node_time)
                    THEN 0
                WHEN start > first AND start < last THEN {INTERVAL_SECONDS}
                ELSE coalesce(seconds, 0)
            END - coalesce(heard_seconds, 0) AS held
        FROM boards CROSS JOIN starts
        LEFT JOIN node_time USING (node, start) LEFT JOIN board_time USING (gpu_uuid, start)"""
    # Where the two exporters name nodes differently, a node that seems silent may well be one that was heard.
    of_silent_nodes = f"""
        SELECT node, start, offered * seconds AS held FROM node_time JOIN starts USING (start)
        WHERE offered <= {_MOST_GPUS_A_NODE} AND NOT EXISTS (FROM boards WHERE boards.node = node_time.node)
            AND NOT EXISTS (FROM boards ANTI JOIN node_time USING (node))"""
    around.keep("gaps", f"SELECT * FROM ({of_boards} UNION ALL BY NAME {of_silent_nodes}) WHERE held > 0.001")


def _keep_claims(around: Lookback, window: Window) -> None:
    """A claim is firm if kube-state-metrics says that the pod ran. Without its word, a pod is taken to have run from
    when a GPU first named it until one last did."""
    inside = Lookback(around.snapshot, around.cluster, window)
    requests = [(*request[:3], request.model, request.gpus) for request in _read_requests(inside)]
    of_pod = {"namespace": "string", "pod": "string", "node": "string", "model": "string"}
    around.lend("requested_gpus", requests, **of_pod, gpus="float64")
    query = f"""
        WITH named AS (
            SELECT namespace, pod, start, any_value(node) AS node, any_value(model) AS model, sum(held) AS held,
                least(max(seconds), {INTERVAL_SECONDS}) AS seconds
            FROM heard_pieces WHERE pod IS NOT NULL GROUP BY ALL
        ),
        sizes AS (
            SELECT namespace, pod, any_value(node) AS node, any_value(model) AS model, sum(held) / sum(seconds) AS gpus
            FROM named GROUP BY ALL
            UNION ALL
            SELECT namespace, pod, any_value(node), any_value(model), sum(gpus)
            FROM requested_gpus ANTI JOIN named USING (namespace, pod) GROUP BY ALL
        ),
        stated AS (
            SELECT namespace, pod, epoch_ms(ts) AS start, max(seconds * mean_value) AS seconds
            FROM {inside.usage(["pod_phase"])} SEMI JOIN sizes USING (namespace, pod)
            WHERE contains(labels, '"phase":"Running"') GROUP BY ALL
        ),
        lives AS (
            SELECT namespace, pod, epoch_ms(min(ts)) AS first, epoch_ms(max(ts)) AS last
            FROM {around.usage(["gpu_memory_used_bytes", "gpu_busy_ratio", "gpu_engine_active_ratio"])} GROUP BY ALL
        ),
        spanned AS (
            SELECT namespace, pod, unnest(range(first + {USAGE_INTERVAL}, last, {USAGE_INTERVAL})) AS start FROM lives
        ),
        unnamed AS (
            SELECT namespace, pod, start, stated.seconds IS NOT NULL AS is_stated,
                coalesce(stated.seconds, {INTERVAL_SECONDS}) - coalesce(named.seconds, 0) AS seconds
            FROM stated FULL JOIN spanned USING (namespace, pod, start) LEFT JOIN named USING (namespace, pod, start)
        )
        SELECT namespace, pod, node, model, start, seconds * gpus AS held,
            is_stated AND seconds > {_SCRAPES_APART_SECONDS} AS is_firm
        FROM unnamed JOIN sizes USING (namespace, pod) JOIN starts USING (start) WHERE seconds * gpus > 0.001"""
    around.keep("claims", query)


def _read_requests(lookback: Lookback) -> list[_Request]:
    query = f"""
        WITH asked AS (
            SELECT namespace, pod, container, node, {RESOURCE} AS resource, max(max_value) AS amount
            FROM {lookback.usage(["resource_request"])} WHERE node IS NOT NULL AND contains(labels, 'nvidia_com_')
            GROUP BY ALL
        ),
        listed AS (SELECT node, any_value(model) AS model, count(*) AS gpus FROM boards GROUP BY ALL),
        offers AS (SELECT node, max(offered) AS offered FROM node_time WHERE offered > 0 GROUP BY ALL)
        SELECT namespace, pod, node, resource, amount, model, least(gpus / offered, 1) AS gpus_an_offer
        FROM asked LEFT JOIN listed USING (node) LEFT JOIN offers USING (node)"""
    return lookback.snapshot.rows(_Request, query)
