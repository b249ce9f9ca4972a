"""What models name besides each other: numbers, lists, expressions, and tables of a vendor's facts."""

from collections.abc import Sequence

import pyarrow as pa

from gpulake.base.times import DAY, HOUR, MINUTE, SECOND
from gpulake.schemas.gpu import nvidia
from gpulake.schemas.gpu.devices import DEVICE_RESOURCES, WHOLE_GPU_RESOURCES
from gpulake.schemas.gpu.limits import LIMITS
from gpulake.schemas.gpu.nvidia import sharing
from gpulake.schemas.gpu.nvidia.xids import HARMLESS_XIDS
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import TERMS
from gpulake.schemas.telemetry import stalls
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import JOB_PREFIX, NO_JOB
from gpulake.schemas.telemetry.workloads import (
    JOB_LABELS,
    LEADER_WORKER_SET_KIND,
    LEADER_WORKER_SET_LABELS,
    OUTPUT_SIDECAR,
    POD_GROUP_LABELS,
    SLURM_KIND,
    kubernetes_label,
)
from gpulake.tasks.lake.sql_text import literal
from gpulake.tasks.lake.workload_sql import OWNER_SIGNALS, pod_workloads

QUARTER = 15 * MINUTE
"""The length of a row of a workload's history, for sizing."""
IDLE_BELOW = 0.005
BLIP_BELOW = 0.05
SATURATED_FROM = 0.95
MOST_GPUS_A_NODE = 16
"""More than that are slices or replicas, of an unknown number of GPUs."""

JOB_LOOKBACK_DAYS = 60
"""How long before a period a Slurm job may have been submitted, and still be found."""

COMPUTE_SIGNALS = ("gpu_engine_active_ratio", "gpu_busy_ratio", "gpu_sm_active_ratio")
VIDEO_SIGNALS = ("gpu_encoder_busy_ratio", "gpu_decoder_busy_ratio")
SIGNS_OF_LIFE = (*COMPUTE_SIGNALS, "gpu_memory_used_bytes", "gpu_power_watts")
_OF_SIZE_AND_SPEED = (
    "gpu_memory_free_bytes",
    "gpu_memory_total_bytes",
    "gpu_tensor_active_ratio",
    "gpu_sm_clock_hertz",
)

EARLIER_FAULTS = pa.schema(
    dict.fromkeys(("gpu_uuid", "node", "model"), "string")
    | dict.fromkeys(("code", "first", "node_gpus", "last_there", "until"), "int64")
)


class Sql(str):
    """Text that goes into a model as it is."""


def _label(spellings: Sequence[str]) -> Sql:
    beside = dict(LABELS.only_beside)

    def value_of(name: str) -> str:
        value = f"nullif(labels ->> {literal(name)}, '')"
        return f"if(json_exists(labels, {literal(beside[name])}), {value}, NULL)" if name in beside else value

    return Sql(f"coalesce({', '.join(map(value_of, spellings))})")


def _pod_label(name: str) -> Sql:
    """As kube-state-metrics spells it, or a GPU's exporter."""
    return _label([kubernetes_label(name), kubernetes_label(name).removeprefix("label_")])


def _holder_name() -> Sql:
    """As `holder_of` has it. Parsing only the labels that name a job costs a fraction of parsing all."""
    has_job = " OR ".join(f"contains(labels, {literal(name)})" for name in LABELS.job)
    job = f"CASE WHEN {has_job} THEN {literal(JOB_PREFIX)} || nullif({_label(LABELS.job)}, {literal(NO_JOB)}) END"
    return Sql(f"coalesce(shared_with, {job}, coalesce(namespace, '') || '/' || pod || '/' || coalesce(container, ''))")


def _limits() -> pa.Table:
    """A row for each limit and signal of it."""
    figures = ("peak_from", "growth_over", "is_passed_at_zero")
    return pa.Table.from_pylist(
        [
            {"name": name, "signal": signal} | {figure: getattr(limit, figure) for figure in figures}
            for name, limit in LIMITS.items()
            for signal in limit.signals
        ]
    )


VALUES: dict[str, object] = {
    "interval_ms": USAGE_INTERVAL,
    "interval_seconds": USAGE_INTERVAL // SECOND,
    "quarter_ms": QUARTER,
    "day_ms": DAY,
    "hour_ms": HOUR,
    "scrapes_apart_seconds": 90,  # Two exporters do not see a pod come or go at the same moment.
    "spells_apart_ms": 6 * HOUR,  # Lag that is further apart is judged apart, so that an old blip hides no new spell.
    "idle_below": IDLE_BELOW,
    "blip_below": BLIP_BELOW,
    "saturated_from": SATURATED_FROM,
    "most_gpus_a_node": MOST_GPUS_A_NODE,
    "terms": pa.table({"term": list(TERMS), "length_ms": list(TERMS.values())}),
    **{f"term_{term}_ms": length for term, length in TERMS.items()},
    "signs_of_life": SIGNS_OF_LIFE,
    "device_signals": (*SIGNS_OF_LIFE, *VIDEO_SIGNALS, *_OF_SIZE_AND_SPEED),
    "work_signals": (*COMPUTE_SIGNALS, *VIDEO_SIGNALS),
    "video_signals": VIDEO_SIGNALS,
    "board_signals": (
        *COMPUTE_SIGNALS,
        *VIDEO_SIGNALS,
        *stalls.COUNTER_SIGNALS,
        "gpu_power_watts",
        "gpu_sm_clock_hertz",
    ),
    "profiling_signals": ("gpu_engine_active_ratio", "gpu_sm_active_ratio", "gpu_dram_active_ratio"),
    "stall_counters": stalls.COUNTER_SIGNALS,
    "stall_least_busy": stalls.WITH_COUNTERS.least_busy,
    "stall_least_busy_by_power": stalls.WITHOUT_COUNTERS.least_busy,
    "stall_quiet_below": stalls.QUIET_BELOW,
    "stall_base_watts": stalls.BASE_WATTS,
    "stall_share": stalls.WITH_COUNTERS.share_of_rating,
    "stall_swing": stalls.WITH_COUNTERS.swing,
    "stall_share_by_power": stalls.WITHOUT_COUNTERS.share_of_rating,
    "stall_swing_by_power": stalls.WITHOUT_COUNTERS.swing,
    "shortest_stall_ms": stalls.SHORTEST,
    "job_prefix": JOB_PREFIX,
    "slurm_kind": SLURM_KIND,
    "job_lookback_days": JOB_LOOKBACK_DAYS,
    "holder_name": _holder_name(),
    "job_in_pod_labels": Sql(f"coalesce({', '.join(map(_pod_label, JOB_LABELS))})"),
    "pod_group_in_pod_labels": Sql(f"coalesce({', '.join(map(_pod_label, POD_GROUP_LABELS))})"),
    "leader_worker_set_kind": LEADER_WORKER_SET_KIND,
    "set_in_pod_labels": _pod_label(LEADER_WORKER_SET_LABELS[0]),
    "replica_in_pod_labels": Sql(" || '-' || ".join(map(_pod_label, LEADER_WORKER_SET_LABELS))),
    "metadata_signals": (*OWNER_SIGNALS, "pod_labels_info", "namespace_labels_info"),
    "output_sidecar": OUTPUT_SIDECAR,
    "more_pods": pa.schema({"namespace": "string", "pod": "string"}).empty_table(),
    # The view `workload_usage` says whose a pod is in the same way, to every warehouse.
    "pods_with_workloads": Sql(pod_workloads("pods", "metadata")),
    "earlier_faults": EARLIER_FAULTS.empty_table(),
    "faults_known_until": 0,
    "xid_signals": ("gpu_xid_code", "gpu_xid_raised", "gpu_xid_window_count", "gpu_xid_code_count_per_second"),
    # A vendor's.
    "limits": _limits(),
    "limited_signals": sorted({signal for limit in LIMITS.values() for signal in limit.signals}),
    "xid_in_labels": _label([nvidia.XID_LABEL]),
    "model_in_labels": _label(LABELS.model),
    "mig_profile_in_labels": _label(LABELS.mig_profile),
    "claim_in_labels": _label([nvidia.CLAIM_LABEL]),
    "is_device_resource": Sql(f"regexp_full_match(resource, {literal(DEVICE_RESOURCES)})"),
    "whole_gpu_resources": WHOLE_GPU_RESOURCES,
    "fraction_resources": sharing.RESOURCES,
    "memory_fractions": sharing.MEBIBYTES,
    "fraction_annotations": pa.table({"resource": sharing.ANNOTATIONS}),
    "reservation_namespaces": sharing.RESERVATION_NAMESPACES,
    "mps_label": sharing.MPS_LABEL,
    "harmless_xids": HARMLESS_XIDS,
    "power_cap_bit": nvidia.POWER_CAP_BIT,
    "heat_bits": nvidia.HEAT_BITS,
    "slowdown_bit": nvidia.SLOWDOWN_BIT,
    "power_brake_bit": nvidia.POWER_BRAKE_BIT,
}
