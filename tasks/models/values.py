"""What models name besides each other: numbers, lists, expressions, and lookups in a vendor's facts."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from gpulake.base.times import HOUR, MINUTE, SECOND
from gpulake.schemas.gpu import nvidia
from gpulake.schemas.gpu.nvidia import SHARED, gpu_resource
from gpulake.schemas.gpu.nvidia.health import HARMLESS_XIDS
from gpulake.schemas.gpu.nvidia.mig import share_of_gpu
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import TERMS
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.lake.sql_text import literal
from gpulake.tasks.lake.workload_sql import OWNER_SIGNALS, pod_workloads

QUARTER = 15 * MINUTE
"""The length of a row of a workload's history, for sizing."""
IDLE_BELOW = 0.005
BLIP_BELOW = 0.05
MOST_GPUS_A_NODE = 16
"""More than that are slices or replicas, of an unknown number of GPUs."""

COMPUTE_SIGNALS = ("gpu_engine_active_ratio", "gpu_busy_ratio", "gpu_sm_active_ratio")
VIDEO_SIGNALS = ("gpu_encoder_busy_ratio", "gpu_decoder_busy_ratio")
SIGNS_OF_LIFE = (*COMPUTE_SIGNALS, "gpu_memory_used_bytes", "gpu_power_watts")

Read = Callable[[str], pa.Table]


class Sql(str):
    """Text that goes into a model as it is."""


def _label(spellings: Sequence[str]) -> Sql:
    return Sql("coalesce(" + ", ".join(f"nullif(labels ->> {literal(name)}, '')" for name in spellings) + ")")


VALUES: dict[str, object] = {
    "interval_ms": USAGE_INTERVAL,
    "interval_seconds": USAGE_INTERVAL // SECOND,
    "quarter_ms": QUARTER,
    "hour_ms": HOUR,
    "scrapes_apart_seconds": 90,  # Two exporters do not see a pod come or go at the same moment.
    "idle_below": IDLE_BELOW,
    "blip_below": BLIP_BELOW,
    "most_gpus_a_node": MOST_GPUS_A_NODE,
    "terms": pa.table({"term": list(TERMS), "length_ms": list(TERMS.values())}),
    **{f"term_{term}_ms": length for term, length in TERMS.items()},
    "signs_of_life": SIGNS_OF_LIFE,
    "device_signals": (*SIGNS_OF_LIFE, *VIDEO_SIGNALS),
    "work_signals": (*COMPUTE_SIGNALS, *VIDEO_SIGNALS),
    "video_signals": VIDEO_SIGNALS,
    "metadata_signals": (*OWNER_SIGNALS, "pod_labels_info", "namespace_labels_info"),
    "output_sidecar": OUTPUT_SIDECAR,
    "more_pods": pa.schema({"namespace": "string", "pod": "string"}).empty_table(),
    # The view `workload_usage` says whose a pod is in the same way, to every warehouse.
    "pods_with_workloads": Sql(pod_workloads("pods", "metadata")),
    # A vendor's.
    "model_in_labels": _label(LABELS.model),
    "mig_profile_in_labels": _label(LABELS.mig_profile),
    "gpu_resource_mark": nvidia.STATE_METRICS_DOMAIN,
    "whole_gpu_resources": nvidia.WHOLE_GPU_RESOURCES,
    "harmless_xids": HARMLESS_XIDS,
    "heat_bits": nvidia.HEAT_BITS,
    "slowdown_bit": nvidia.SLOWDOWN_BIT,
    "power_brake_bit": nvidia.POWER_BRAKE_BIT,
}


def _slice_shares(read: Read) -> pa.Table:
    """`slices`, with the `share` of a whole GPU that each takes."""
    slices = read("slices")
    shares = [share_of_gpu(row["model"], row["mig_profile"]) for row in slices.to_pylist()]
    return slices.append_column("share", pa.array(shares, pa.float64()))


def _requested_gpus(read: Read) -> pa.Table:
    """`gpu_requests_on_nodes`, with the whole `gpus` that each comes to. A replica of a slice is an unknown part."""

    def gpus_in(resource: str, model: str | None, gpus_an_offer: float) -> float:
        if resource.startswith("mig-"):
            return 0 if resource.endswith(SHARED) else share_of_gpu(model, resource)
        return gpus_an_offer if resource else 0

    asked = read("gpu_requests_on_nodes")
    gpus = [
        row["amount"] * gpus_in(gpu_resource(row["resource"]) or "", row["model"], row["gpus_an_offer"])
        for row in asked.to_pylist()
    ]
    return asked.append_column("gpus", pa.array(gpus, pa.float64()))


LOOKUPS = {"slice_shares": _slice_shares, "requested_gpus": _requested_gpus}
