"""The pages of the lake's reports, on the Prefect server that gpulake starts."""

import re
from contextlib import suppress
from http import HTTPStatus

import fsspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route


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
