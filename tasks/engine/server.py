"""The Prefect server that gpulake starts, on loopback: python -m gpulake.tasks.engine.server PORT [REPORTS_URL]

Its database is SQLite. A request that reads and then writes, as submitting a form does, fails at once if another has
written in between, however long SQLite may wait for locks. Prefect answers 503, and its Python client tries again. Its
UI does not, so here the server does.
"""

import asyncio
import random
import re
import sys
import time
from contextlib import suppress
from http import HTTPStatus

import fsspec
import uvicorn
from prefect.server.api.server import create_app
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PATIENCE_SECONDS = 60  # After a long flow, the server writes its events and logs for many seconds.
_LONGEST_PAUSE_SECONDS = 0.2


def reports_route(url: str) -> Route:
    """`url` is the folder of the reports. They are read with the server's own right to the lake."""
    filesystem, folder = fsspec.url_to_fs(url)

    def report(request: Request) -> Response:
        name = request.path_params["name"]
        if re.fullmatch(r"(dt=[\d-]+/)?[\w.-]+\.html", name):
            with suppress(FileNotFoundError):
                return HTMLResponse(filesystem.cat_file(f"{folder}/{name}"))
        return PlainTextResponse("The lake has no such report.", HTTPStatus.NOT_FOUND)

    return Route("/reports/{name:path}", report)


class _BusyError(Exception):
    """The request was rolled back."""


class TryAgainWhenBusy:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_unless_busy(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == HTTPStatus.SERVICE_UNAVAILABLE:
                raise _BusyError
            await send(message)

        body = await Request(scope, receive).body()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                await self._app(dict(scope), _replaying(body, receive), send_unless_busy)
            except _BusyError:
                await asyncio.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
            else:
                return
        await self._app(scope, _replaying(body, receive), send)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def main() -> None:
    port, *reports = sys.argv[1:]
    app = create_app(final=True)
    if reports:
        app.routes.insert(0, reports_route(reports[0]))  # The UI takes every other path.
    uvicorn.run(TryAgainWhenBusy(app), host="127.0.0.1", port=int(port), log_level="warning")


if __name__ == "__main__":
    main()
