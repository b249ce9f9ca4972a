"""Prefect's global concurrency limits, which keep two benchmarks off one machine or pool.

Prefect's own `concurrency` waits in silence, cannot be cancelled, and ends the work when a renewal fails.
"""

import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import UUID

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.logging import log
from gpulake.tasks.engine import flow_run_id, task
from gpulake.tasks.engine.api import connected

_LEASE_SECONDS = 90  # How long a killed gpulake keeps its slot.
_RENEW_SECONDS = 20
_ASK_SECONDS = 2
_PAGE = 200


@dataclass(frozen=True)
class Limit:
    name: str
    running: int
    maximum: int


@contextmanager
def holding_slot(name: str, is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Outside a flow run there is no limit to hold. A new limit has one slot; an existing one is left as it is."""
    if not flow_run_id():
        yield
        return
    lease, over = wait_for_turn(name, is_cancelled), threading.Event()

    def renew() -> None:
        while lease and not over.wait(_RENEW_SECONDS):
            with suppress(GpulakeError), connected() as client:
                client.renew_concurrency_lease(lease, _LEASE_SECONDS)

    threading.Thread(target=contextvars.copy_context().run, args=(renew,), daemon=True).start()
    try:
        yield
    finally:
        over.set()
        with suppress(GpulakeError), connected() as client:  # Then the lease runs out by itself.
            if lease:
                client.release_concurrency_slots_with_lease(lease)


@task
def wait_for_turn(name: str, is_cancelled: Callable[[], bool]) -> UUID | None:
    """The lease, or None if the limit is switched off."""
    from httpx import HTTPStatusError, codes
    from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate
    from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

    with connected() as client:
        try:
            client.read_global_concurrency_limit_by_name(name)
        except ObjectNotFound:
            with suppress(ObjectAlreadyExists):
                client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name=name, limit=1))
        has_waited = False
        while not is_cancelled():
            try:
                taken = client.increment_concurrency_slots_with_lease([name], 1, "concurrency", _LEASE_SECONDS).json()
                return UUID(taken["lease_id"]) if taken["limits"] else None
            except HTTPStatusError as error:
                if error.response.status_code != codes.LOCKED:
                    raise
            if not has_waited:
                log.info(f'Waiting for another benchmark to finish: the concurrency limit "{name}" is full')
            has_waited = True
            time.sleep(_ASK_SECONDS)
    raise CancelledError("Cancelled while waiting for another benchmark. Nothing was started.")


def read_limits() -> list[Limit]:
    limits: list[Limit] = []
    with connected() as client:
        while page := client.read_global_concurrency_limits(_PAGE, len(limits)):
            limits += [Limit(limit.name, limit.active_slots, limit.limit) for limit in page]
    return limits
