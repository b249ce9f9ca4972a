"""What has been released keeps working: the public surface, and lakes of every format."""

import hashlib
import inspect
import json
import shutil
from pathlib import Path
from typing import get_args, get_origin

import click
import pytest
from pydantic import BaseModel

import gpulake
from gpulake.cli import COMMANDS
from gpulake.flows.deployed import FLOWS
from gpulake.flows.importing import import_results
from gpulake.flows.prove import prove
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import FORMAT_VERSION, TABLES
from gpulake.tasks.exporter import dcgm, pipeline, server, sizing
from gpulake.tasks.exporter.text_format import Family
from gpulake.tasks.lake.views import VIEWS
from gpulake.tasks.notify.alerts import Event

FIXTURES = Path(__file__).with_name("fixtures")


def keys_of(model, path=""):
    for name, field in model.model_fields.items():
        yield f"{path}{name}"
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from keys_of(inner, f"{path}{name}.{'*.' * (get_origin(field.annotation) is dict)}")


def surface():
    for command in COMMANDS:
        for one in command.params:
            choices = one.type.choices if isinstance(one.type, click.Choice) else ()
            name = f"command {command.name} {one.opts[0] if isinstance(one, click.Option) else one.name.upper()}"
            yield from [name, *(f"{name} {choice}" for choice in choices)]
    yield from (f"key {key}" for key in keys_of(Config))
    for flow in (*FLOWS, import_results, prove):
        yield from [
            f"flow {flow.name}",
            *(f"flow {flow.name} {name}" for name in inspect.signature(flow._function).parameters),
        ]
    for table in TABLES.values():
        yield from (f"column {table.name}.{one.name} {one.type}" for one in (*table.partitions, *table.columns))
    yield from (f"view {name}" for name in VIEWS)
    yield from (f"event {name}" for name in get_args(Event))
    families = [
        *dcgm.FIELDS,
        *(one for module in (dcgm, pipeline, server, sizing) for one in vars(module).values()),
    ]
    yield from (f"metric {one.name}" for one in families if isinstance(one, Family))
    for name in ("__init__", "sql"):
        yield f"python Lake.{name}({', '.join(inspect.signature(getattr(gpulake.Lake, name)).parameters)})"


def test_the_public_surface_is_the_pinned_one():
    pinned, found = set((FIXTURES / "public-surface.txt").read_text().splitlines()), set(surface())
    assert sorted(pinned - found) == [], "These were promised. Bring them back."
    assert sorted(found - pinned) == [], "Add these to public-surface.txt, if they are to be kept for good."


def digest(user, table, columns):
    rows = user("sql", f"SELECT {', '.join(columns)} FROM {table} ORDER BY ALL", "--format", "json").json()
    return {"columns": columns, "rows": len(rows), "sha256": hashlib.sha256(json.dumps(rows).encode()).hexdigest()}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_lake_of_each_format_opens_whole_and_takes_more(user, version):
    """The lake is synthetic, and is never written again."""
    shutil.copytree(FIXTURES / f"lake-{version}", "lake")
    expected = json.loads((FIXTURES / f"lake-{version}.json").read_text())
    for _ in range(2):
        assert {table: digest(user, table, facts["columns"]) for table, facts in expected.items()} == expected
        assert user("verify").out.endswith("all is well.\n")
        user("maintain")
    assert "succeeded" in user("show", "latest").out
    assert user("recommend", "--as-of", "2026-03-02", "--format", "json").json()[0]["mig_profile"] == "3g.40gb"
    user("report", "--run", "latest")
    assert 'id="timelines"' in (user.folder / "report.html").read_text()
    user("run", "--name", "today", "--", "true")
    assert user.one("SELECT count(*) FROM runs") == expected["runs"]["rows"] + 1
