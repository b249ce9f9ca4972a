"""Reading a result file as gpulake does, into something that is easy to assert on."""

import json
from datetime import UTC
from types import SimpleNamespace

from gpulake.schemas.config.benchmark import CustomFigure
from gpulake.tasks.results.document import Document
from gpulake.tasks.results.read import candidates, choose, for_tools, parse


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def read_runs(path, reader=None, zone=UTC, **figures):
    """Each has its reader's name, and `values` by case, metric and statistic."""
    wanted = {name: CustomFigure.model_validate(figure) for name, figure in figures.items()}
    name, documents = choose(for_tools([Document(file, zone, wanted) for file in candidates(path)], path), reader)
    runs = []
    for found in parse(name, documents):
        values = {f"{r.case_name} {r.metric} {r.stat}".strip(): r.value for r in found.parsed.results}
        assert len(values) == len(found.parsed.results)
        runs.append(SimpleNamespace(**vars(found.parsed), reader=name, values=values))
    return runs


def read(path, reader=None, zone=UTC, **figures):
    (only,) = read_runs(path, reader, zone, **figures)
    return only
