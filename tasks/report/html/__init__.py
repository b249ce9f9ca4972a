"""The report: one HTML file with its style, its script and its charts inside."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import jinja2

from gpulake.base.text import xml_text
from gpulake.schemas.config.secrets import known_secrets
from gpulake.schemas.config.settings import Config
from gpulake.tasks.report.html.page import Page
from gpulake.tasks.report.tables import Row

_PACKAGE = "gpulake.tasks.report.html"
_CODE = re.compile(r"`([a-z-][\w .=-]*)`")


def render(page: Page, config: Config) -> str:
    redact = cache(known_secrets(config).redact)

    def fit_to_show(value: object) -> object:
        """Markup that the template made itself is a subclass of `str`, and its parts have been here already."""
        if type(value) is not str:
            return value
        return redact(xml_text(value))

    def pieces(text: str) -> Sequence[str]:
        """Every second one is a command or a key, which was between backticks."""
        return _CODE.split(redact(text))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=fit_to_show,
    )
    environment.filters["pieces"] = pieces
    environment.filters["number_columns"] = _number_columns
    environment.filters["kind"] = lambda part: type(part).__name__

    script = (files(_PACKAGE) / "page.js").read_text("utf-8")
    # The page's policy lets the browser run the script with this checksum, and no other.
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = (files(_PACKAGE) / "page.css").read_text("utf-8")
    return environment.get_template("page.html").render(page=page, style=style, script=script, checksum=checksum)


def _number_columns(rows: Sequence[Row]) -> list[bool]:
    columns = zip(*(row.cells for row in rows), strict=True)
    return [any(cell.text and cell.number is not None for cell in cells) for cells in columns]
