"""What has been released keeps working: the public surface, and the lakes, spools and deployments that it left.

The fixtures were written by the first release, and are never written again. Each has, beside it, the digests of the
rows that the same release read from it.
"""

import hashlib
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_origin

import click
import pytest

import gpulake
from docs.generate import models_in
from gpulake.cli import COMMANDS
from gpulake.flows.ab import ab
from gpulake.flows.deployed import FLOWS
from gpulake.flows.importing import import_results
from gpulake.flows.prove import prove
from gpulake.schemas.config.settings import Config
from gpulake.schemas.tables import FORMAT_VERSION, RUNS, TABLES
from gpulake.tasks.exporter import advice, dcgm, pipeline, server
from gpulake.tasks.exporter.server import Family
from gpulake.tasks.lake.views import VIEWS
from gpulake.tasks.notify import Event

FIXTURES = Path(__file__).with_name("fixtures")


def keys_of(model, path=""):
    for name, field in model.model_fields.items():
        yield f"{path}{name}"
        for inner in models_in(field.annotation):
            yield from keys_of(inner, f"{path}{name}.{'*.' * (get_origin(field.annotation) is dict)}")


def surface():
    for command in COMMANDS:
        for one in command.params:
            choices = one.type.choices if isinstance(one.type, click.Choice) else ()
            name = f"command {command.name} {one.opts[0] if isinstance(one, click.Option) else one.name.upper()}"
            yield from [name, *(f"{name} {choice}" for choice in choices)]
    yield from (f"key {key}" for key in keys_of(Config))
    for flow in (*FLOWS, ab, import_results, prove):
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
        *(one for module in (advice, dcgm, pipeline, server) for one in vars(module).values()),
    ]
    yield from (f"metric {one.name}" for one in families if isinstance(one, Family))
    for name in ("run", "compare", "recommend"):
        yield from (f"python {name} {argument}" for argument in inspect.signature(getattr(gpulake, name)).parameters)
    for name in ("__init__", "sql", "results"):
        yield f"python Lake.{name}({', '.join(inspect.signature(getattr(gpulake.Lake, name)).parameters)})"


def test_the_public_surface_is_the_pinned_one():
    pinned, found = set((FIXTURES / "public-surface.txt").read_text().splitlines()), set(surface())
    assert sorted(pinned - found) == [], "These were promised. Bring them back."
    assert sorted(found - pinned) == [], "Add these to public-surface.txt, if they are to be kept for good."


def digest(user, table, columns):
    rows = user("sql", f"SELECT {', '.join(columns)} FROM {table} ORDER BY ALL", "--format", "json").json()
    return {"columns": columns, "rows": len(rows), "sha256": hashlib.sha256(json.dumps(rows).encode()).hexdigest()}


def digests(user, expected):
    return {table: digest(user, table, facts["columns"]) for table, facts in expected.items()}


def expected_of(fixture):
    return json.loads((FIXTURES / f"{fixture}.json").read_text())


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_lake_of_each_format_opens_whole_and_takes_more(user, version):
    """The lake is synthetic."""
    shutil.copytree(FIXTURES / f"lake-{version}", "lake")
    expected = expected_of(f"lake-{version}")
    for _ in range(2):
        assert digests(user, expected) == expected
        assert user("verify").out.endswith("all is well.\n")
        user("maintain")
    assert "succeeded" in user("show", "latest").out
    advice = user("recommend", "--as-of", "2026-03-02", "--format", "json").json()
    assert [row["peak_value"] for row in advice if row["mig_profile"]] == [35 * 2**30]
    user("report", "--run", "latest")
    assert 'id="timelines"' in (user.folder / "report.html").read_text()
    user("run", "--name", "today", "--", "true")
    assert user.one("SELECT count(*) FROM runs") == expected["runs"]["rows"] + 1


def test_the_lake_of_a_real_h100_opens_whole(user):
    shutil.unpack_archive(FIXTURES / "h100-lake-1.tar.xz", filter="data")
    expected = expected_of("h100-lake-1")
    for _ in range(2):
        assert digests(user, expected) == expected
        assert user("verify").out.endswith("all is well.\n")
        user("maintain")
    rows = RUNS.to_records(gpulake.Lake().sql("SELECT * FROM runs"))
    assert [row.benchmark for row in rows if row.is_throttled] == ["matmul"]
    advice = user("recommend", "--as-of", "2026-12-26", "--format", "json").json()
    assert {row["benchmark"]: row["mig_profile"] for row in advice if row["resource"] == "gpu"}["matmul"] == "whole"


def test_a_released_spool_lands_whole(user, tmp_path):
    """It is synthetic: an hour, a sealed run, and a run whose gpulake was killed."""
    shutil.copytree(FIXTURES / "spool-1", tmp_path / "state/gpulake/spool")
    assert user("flush", "--from", "s3://synthetic/lake").out == "Landed 3 entries.\n"
    expected = expected_of("spool-1")
    assert digests(user, expected) == expected
    assert user.pairs("SELECT benchmark, status FROM runs") == {"sealed": "succeeded", "killed": "crashed"}
    assert user("verify").out.endswith("all is well.\n")


def test_released_deployments_still_run(user, api, tmp_path):
    released = json.loads((FIXTURES / "deployed-1.json").read_text().replace("FOLDER", str(user.folder)))
    api.save_block("secret", "released-configuration", {"value": released["block"]})
    api("POST", "work_pools/", {"name": "released", "type": "process"})
    for deployment in released["deployments"]:
        flow_name = deployment["entrypoint"].rpartition(".")[2]
        assert flow_name in [flow.name for flow in FLOWS]
        flow_id = api("POST", "flows/", {"name": flow_name})["id"]
        api("POST", "deployments/", deployment | {"flow_id": flow_id, "work_pool_name": "released"})
    flow_run = api.start("benchmark/released", parameters={"n": 7})
    worker = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "released", "--run-once"]
    subprocess.run(worker, cwd=tmp_path, check=True, capture_output=True)
    state = api.final_state(flow_run)
    assert state["type"] == "COMPLETED", state["message"]
    assert user.pairs("SELECT params, status FROM runs") == {'{"n":7}': "succeeded"}
