"""One job as its owner reads it, and advice for those that recur."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from gpulake.base.text import counted, quantity
from gpulake.base.times import format_minute, slurm_time
from gpulake.schemas.records.job import JobAdvice, JobFacts, JobGpu, SlurmJob, StalledJob
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.advise.freeing import HOURS_A_MONTH, worth
from gpulake.tasks.report.fleet import HOUR_COLUMNS, busy_share, describe_finding
from gpulake.tasks.report.tables import Column, written

_JOB_GPUS = RecordTable(JobGpu, "job", "What `gpulake job` prints.", ())
_IDLE_BELOW = 0.005
_LOW_USE = 0.25  # as in jobstats
STALL_STEP = "It may be waiting for a rank that has died. Take its ranks' stack traces, and then end it."

JOB_COLUMNS: list[Column[JobGpu]] = [
    Column("node", "node"),
    Column("GPU", lambda gpu: "/".join(filter(None, [gpu.gpu_uuid, gpu.gpu_instance])) or "(not reported)"),
    Column("model", "model", priority="if_it_varies"),
    *HOUR_COLUMNS,
    Column("memory peak", "memory_peak_bytes", "bytes"),
    Column("of", "memory_size_bytes", "bytes"),
    Column("findings", lambda gpu: ", ".join(gpu.findings)),
]
JOB_ADVICE_COLUMNS: list[Column[JobAdvice]] = [
    Column("cluster", "cluster", priority="if_it_varies"),
    Column("job", "job_name"),
    Column("user", "user"),
    Column("runs", lambda own: len(own.job_ids), "whole"),
    Column("advised", lambda own: " ".join(line.removeprefix("#SBATCH ") for line in own.directives)),
    Column(
        "saves", lambda own: worth("gpu", own.saving, own.saving_per_month), words=lambda own: describe_job_saving(own)
    ),
    Column("why", "reason", priority="below"),
]


def job_table(gpus: Sequence[JobGpu]) -> pa.Table:
    table = _JOB_GPUS.from_records(gpus).drop_columns("findings")
    return table.append_column("findings", pa.array([gpu.findings for gpu in gpus], pa.list_(pa.string())))


def describe_request(facts: JobFacts) -> Iterator[str]:
    if facts.attempts:
        job = facts.attempts[-1]
        about = {"named": job.job_name, "of user": job.user, "in account": job.account, "on partition": job.partition}
        yield ", ".join([f"Job {job.listed_id}", *(f"{words} {text}" for words, text in about.items() if text)]) + "."
        yield from map(_describe_attempt, facts.attempts)
    elif facts.hours:
        first, last = min(gpu.first_seen for gpu in facts.gpus), max(gpu.last_seen for gpu in facts.gpus)
        devices = counted(sum(bool(gpu.gpu_uuid) for gpu in facts.gpus), "GPU")
        yield f"Job {facts.name} had {devices} between {format_minute(first)} and {format_minute(last)} UTC."
        if not facts.hours.namespace:
            yield "Its user, request and state are unknown without `collect.sacct` or an imported listing."


def describe_use(facts: JobFacts) -> Iterator[str]:
    hours = facts.hours
    if not hours:
        if facts.attempts[-1].started_at:
            yield "No GPU in the lake names this job, so its use is unknown. Check `gpulake collect` and the prolog."
        return
    kinds = {"busy": hours.busy_gpu_hours, "stalled": hours.stalled_gpu_hours}
    kinds |= {"idle": hours.unused_gpu_hours - hours.stalled_gpu_hours, "unmeasured": hours.unmeasured_gpu_hours}
    parts = ", ".join(f"{written(value, 'gpu_hours')} {kind}" for kind, value in kinds.items() if value >= _IDLE_BELOW)
    cost = f" They cost {written(hours.held_cost, 'money')}." if hours.held_cost is not None else ""
    yield f"It held {written(hours.held_gpu_hours, 'gpu_hours')} GPU-hours: {parts or 'too few to tell of'}.{cost}"
    if hours.flops_ratio is not None:
        yield f"It reached an estimated {hours.flops_ratio:.0%} of its tensor cores' peak."
    if hours.stalled_since:
        yield f"It stalled at {format_minute(hours.stalled_since)} UTC, and did no work after that."
    yield from map(describe_finding, facts.findings)

    idle = [gpu for gpu in facts.gpus if _did_nothing(gpu)]
    if facts.advice:
        yield from ("", f"Next time: {facts.advice.reason}", *facts.advice.directives)
    elif idle:
        yield f"\nNext time: {len(idle):,} of its {counted(len(facts.gpus), 'GPU')} did no work. Ask for fewer."
    elif not hours.stalled_gpu_hours and (busy := busy_share(hours)) is not None and busy < _LOW_USE:
        yield "\nNext time: its GPUs mostly waited. Look at how it loads data, or ask for fewer or smaller GPUs."


def describe_job_advice(advised: Sequence[JobAdvice]) -> Iterator[str]:
    for advice in advised:
        saves = f" It saves {describe_job_saving(advice)}." if advice.saving else ""
        yield from ("", f"Slurm job {advice.job_name} of {advice.user}: {advice.reason}{saves}", *advice.directives)


def describe_job_saving(advice: JobAdvice) -> str:
    if advice.saving_per_month:
        return f"{written(advice.saving_per_month, 'money')} a month"
    return f"{written(advice.saving * HOURS_A_MONTH, 'gpu_hours')} GPU-hours a month" if advice.saving else ""


def describe_stall(job: StalledJob) -> str:
    name = "/".join(filter(None, [job.namespace, job.job]))
    times = f"from {format_minute(job.stalled_since)} to {format_minute(job.stalled_until)} UTC"
    lost = written(job.stalled_gpu_hours, "gpu_hours")
    return f"Job {name} on {job.cluster} was stalled {times}, for {lost} GPU-hours that day. {STALL_STEP}"


def _did_nothing(gpu: JobGpu) -> bool:
    is_known = gpu.unmeasured_gpu_hours < gpu.held_gpu_hours / 10
    return is_known and not gpu.busy_gpu_hours and not gpu.stalled_gpu_hours and not gpu.findings


def _describe_attempt(job: SlurmJob) -> str:
    asked = [
        job.gpus is not None and counted(round(job.gpus), "GPU"),
        job.cpus and counted(round(job.cpus), "CPU"),
        job.memory_bytes and quantity(job.memory_bytes, "bytes"),
        job.time_limit_seconds and f"a time limit of {slurm_time(job.time_limit_seconds)}",
    ]
    words = f"{job.state or 'Listed'}: submitted {format_minute(job.submitted_at)} UTC"
    if any(asked):
        words += f" for {', '.join(str(part) for part in asked if part)}"
    if job.started_at is None:
        return f"{words}. It has not run."
    ran = f"ran for {slurm_time(job.elapsed_seconds)}" if job.elapsed_seconds is not None else "ran"
    return (
        f"{words}. It waited {slurm_time(job.wait_seconds or 0)}, and {ran}{f' on {job.nodes}' if job.nodes else ''}."
    )
