"""Prefect's work pools and deployments, and runs of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from gpulake.base.errors import GpulakeError
from gpulake.tasks.engine.api import connected
from gpulake.tasks.engine.flow import Flow


@dataclass(frozen=True)
class Deployment:
    flow: Flow[..., Any]
    entrypoint: str
    name: str
    pool: str
    tag: str
    job_variables: Mapping[str, Any]
    cron: str | None = None
    timezone: str = "UTC"


@dataclass(frozen=True)
class RemoteState:
    stage: Literal["scheduled", "starting", "running", "completed", "failed", "lost"]
    """A `failed` flow has reported for itself. A `lost` one crashed or was cancelled."""
    message: str


def pool_type(name: str) -> str | None:
    with connected() as client:
        from prefect.exceptions import ObjectNotFound

        try:
            return client.read_work_pool(name).type
        except ObjectNotFound:
            return None


def create_process_pool(name: str) -> None:
    with connected() as client:
        from prefect.client.schemas.actions import WorkPoolCreate
        from prefect.workers.process import ProcessWorker

        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def apply(deployment: Deployment) -> UUID:
    """Create or replace it. Its form is made from the flow's signature, as that reads now."""
    with connected() as client:
        from prefect.client.schemas.actions import DeploymentScheduleCreate
        from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
        from prefect.client.schemas.schedules import CronSchedule
        from prefect.utilities.callables import parameter_schema

        flow, cron = deployment.flow.as_prefect, deployment.cron
        schedules = [CronSchedule(cron=cron, timezone=deployment.timezone)] if cron else []
        cancel_new = ConcurrencyOptions(collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
        return client.create_deployment(
            client.create_flow(flow),
            deployment.name,
            entrypoint=deployment.entrypoint,
            description=flow.description.partition("Args:")[0].strip(),
            parameter_openapi_schema=parameter_schema(flow).model_dump_for_openapi(),
            parameters={},
            work_pool_name=deployment.pool,
            job_variables=dict(deployment.job_variables),
            tags=[deployment.flow.name, deployment.tag],
            pull_steps=[],
            paused=False,
            schedules=[DeploymentScheduleCreate(schedule=schedule, active=True) for schedule in schedules],
            # Nights that were missed, or that overlap, must not pile up.
            concurrency_limit=1 if cron else None,
            concurrency_options=cancel_new if cron else None,
        )


def delete_others(tag: str, kept: Collection[UUID]) -> None:
    """Their past flow runs stay."""
    with connected() as client:
        from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterTags

        for deployment in client.read_deployments(
            deployment_filter=DeploymentFilter(tags=DeploymentFilterTags(all_=[tag]))
        ):
            if deployment.id not in kept:
                client.delete_deployment(deployment.id)


def pause(deployment: UUID) -> None:
    with connected() as client:
        client.pause_deployment(deployment)


def running_on(pool: str, deployments: Collection[UUID]) -> list[UUID]:
    return _flow_runs_on(pool, deployments, ["RUNNING", "CANCELLING"])


def end_stranded(pool: str, deployments: Collection[UUID], why: str) -> None:
    """For a pool whose worker has gone. A flow run that it had taken would otherwise keep its deployment's slot."""
    for flow_run in _flow_runs_on(pool, deployments, ["PENDING", "RUNNING", "CANCELLING"]):
        with connected() as client:
            from prefect.states import Cancelled

            client.set_flow_run_state(flow_run, Cancelled(message=why), force=True)


def _flow_runs_on(pool: str, deployments: Collection[UUID], states: list[str]) -> list[UUID]:
    with connected() as client:
        from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter

        wanted = {"deployment_id": {"any_": list(deployments)}, "state": {"type": {"any_": states}}}
        flow_runs = client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(wanted),
            work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [pool]}}),
        )
    return [flow_run.id for flow_run in flow_runs]


def start_remote(deployment: str, run_name: str, parameters: Mapping[str, Any]) -> UUID:
    """Schedule a run of FLOW/NAME now, as a subflow of this flow run."""
    with connected():
        from prefect.deployments import run_deployment
        from prefect.exceptions import ObjectNotFound

        try:
            started: Any = run_deployment(deployment, parameters=dict(parameters), flow_run_name=run_name, timeout=0)
        except ObjectNotFound:
            raise GpulakeError(
                f'Prefect has no deployment "{deployment}". Start a worker on its pool, then run `gpulake deploy`.'
            ) from None
    return UUID(str(started.id))


def remote_state(flow_run: UUID) -> RemoteState:
    with connected() as client:
        from prefect.exceptions import ObjectNotFound

        try:
            state = client.read_flow_run(flow_run).state
        except ObjectNotFound:
            return RemoteState("lost", "Its flow run was deleted.")
    if state is None or state.is_scheduled():
        return RemoteState("scheduled", "")
    if state.is_pending():
        return RemoteState("starting", "")
    if not state.is_final():
        return RemoteState("running", "")
    if state.is_completed() or state.is_failed():
        return RemoteState("completed" if state.is_completed() else "failed", state.message or "")
    return RemoteState("lost", f"Its flow run ended as {state.name}. {state.message or ''}".strip())


def cancel_remote(flow_run: UUID) -> None:
    with connected() as client:
        from prefect.states import Cancelling

        client.set_flow_run_state(flow_run, Cancelling(message="gpulake cancelled it."))
