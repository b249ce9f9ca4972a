"""The rule for a stalled job, as a Prometheus alert on dcgm-exporter's series."""

from typing import Any

from gpulake.base.groups import grouped
from gpulake.base.times import format_duration
from gpulake.schemas.gpu.ratings import ratings
from gpulake.schemas.telemetry import stalls

_POWER = '{__name__=~"DCGM_FI_DEV_(POWER_USAGE|BOARD_POWER_WATTS)",GPU_I_ID=""}'
_LIMIT = '{__name__=~"DCGM_FI_DEV_(ENFORCED_POWER_LIMIT|BOARD_POWER_LIMIT_ENFORCED_WATTS)"}'
_BUSY = "(DCGM_FI_DEV_GPU_UTIL / 100 or DCGM_FI_PROF_GR_ENGINE_ACTIVE or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO)"
_COUNTERS = {
    "DCGM_FI_PROF_(PIPE_TENSOR_ACTIVE|TENSOR_UTIL_RATIO)": 1,
    "DCGM_FI_PROF_DRAM_(ACTIVE|UTIL_RATIO)": 1,
    "DCGM_FI_DEV_MEMORY_UTIL_RATIO": 1,
    "DCGM_FI_DEV_MEM_COPY_UTIL": 100,
}
"""With what each reads at the most."""
_HOLDER = "hpc_job, namespace, pod, exported_namespace, exported_pod"


def stall_rules() -> dict[str, Any]:
    """The content of a rules file."""
    by_watts = grouped(ratings(), lambda model: ratings()[model].watts)
    rated = [f"0 * gpulake:gpu_power:watts{_of_models(models)} + {watts}" for watts, models in sorted(by_watts.items())]
    unrated = f"max by (UUID) ({_LIMIT}) or max by (UUID) (max_over_time(gpulake:gpu_power:watts[6h]))"
    traffic = " or ".join(
        f'label_replace(max by (UUID) ({{__name__=~"{names}"}}) / {most}, "counter", "{number}", "", "")'
        for number, (names, most) in enumerate(_COUNTERS.items())
    )
    is_quiet = f"avg_over_time(gpulake:gpu_traffic:ratio[5m]) < {stalls.QUIET_BELOW}"
    with_counters = f"{_spins(stalls.WITH_COUNTERS)} and on (UUID) {is_quiet}"
    without = f"{_spins(stalls.WITHOUT_COUNTERS)} unless on (UUID) gpulake:gpu_traffic:ratio"
    alert = {
        "alert": "GpuJobStalled",
        "expr": f"count by ({_HOLDER}) ({_BUSY} and on (UUID) gpulake:gpu_spins:watts)",
        "for": format_duration(stalls.SHORTEST),
        "labels": {"severity": "warning"},
        "annotations": {"summary": "{{ $value }} of its GPUs are busy, but move no data and draw idle power."},
    }
    recorded = {
        "gpulake:gpu_power:watts": f"max by (UUID, modelName) ({_POWER})",
        "gpulake:gpu_rated_power:watts": "max by (UUID) (\n  " + "\n  or ".join(rated) + f"\n) or {unrated}",
        "gpulake:gpu_traffic:ratio": f"max by (UUID) ({traffic})",
        "gpulake:gpu_spins:watts": f"({with_counters})\nor ({without})",
    }
    rules = [{"record": name, "expr": expr} for name, expr in recorded.items()]
    return {"groups": [{"name": "gpulake", "rules": [*rules, alert]}]}


def _of_models(keys: list[str]) -> str:
    names = "|".join(keys).replace(" ", "[ -]")
    return f'{{modelName=~"(?i)(nvidia[ -])?({names})"}}'


def _spins(limits: stalls.SpinLimits) -> str:
    mean, most, least = (f"{kind}_over_time(gpulake:gpu_power:watts[5m])" for kind in ("avg", "max", "min"))
    is_low = (
        f"{mean} <= on (UUID) group_left {stalls.BASE_WATTS} + {limits.share_of_rating} * gpulake:gpu_rated_power:watts"
    )
    is_flat = f"{most} - {least} <= {limits.swing} * {mean}"
    return f"({is_low}) and ({is_flat}) and on (UUID) ({_BUSY} >= {limits.least_busy})"
