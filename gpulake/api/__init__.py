"""The lake, for Python users."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpulake.schemas.config.file import load_config
from gpulake.schemas.templates import Parameters, text_of
from gpulake.tasks.lake.query import Snapshot

_RUNS = """
    SELECT run_id, batch_id, started_at, status, quality, purpose, git_commit, git_branch, hardware, tags,
        run_id IN (SELECT run_id FROM excluded_runs) AS is_excluded, params
    FROM runs WHERE benchmark = $1 ORDER BY started_at, run_id"""
_FIGURES = """
    SELECT run_id, trim(case_name || ' ' || metric) || if(stat = 'value', '', '.' || stat) AS name,
        if(flag IS NULL, value, NULL) AS value
    FROM results WHERE benchmark = $1 ORDER BY origin DESC, name"""


class Lake:
    """A lake in a folder or at an `s3://` address.

    `config` names a gpulake.yaml, which supplies `metrics` and `owner_labels` to the views, and the address
    if none is given. As on the command line, it defaults to the one in the working folder.
    """

    def __init__(
        self, url: str | os.PathLike[str] | None = None, *, config: str | os.PathLike[str] | None = None
    ) -> None:
        file = None if config is None else Path(config)
        self._config = load_config(file, lake=None if url is None else os.fspath(url), lake_only=True)

    def sql(self, query: str, parameters: Sequence[Any] | None = None) -> pa.Table:
        """Run DuckDB SQL over all that is committed now. Each `?` takes one of `parameters`."""
        return Snapshot(self._config).sql(query, parameters)

    def results(self, benchmark: str) -> pa.Table:
        """A row for each of a benchmark's runs, oldest first, with a column for each parameter and each figure.

        A figure is named METRIC or METRIC.STAT, after its case if it has one, and is null where it is flagged. A
        parameter that has the name of another column starts with `param_`.
        """
        return wide_results(Snapshot(self._config), benchmark)

    def __repr__(self) -> str:
        return f"Lake({self._config.lake!r})"


def wide_results(snapshot: Snapshot, benchmark: str) -> pa.Table:
    snapshot.check_benchmarks([benchmark])
    runs = snapshot.sql(_RUNS, [benchmark])
    figures: dict[str, dict[str, float | None]] = defaultdict(dict)
    for row in snapshot.sql(_FIGURES, [benchmark]).to_pylist():
        figures[row["name"]].setdefault(row["run_id"], row["value"])  # The tool's own comes first.

    settings = [json.loads(text) for text in runs["params"].to_pylist()]
    table = runs.drop_columns("params")
    for name in dict.fromkeys(name for params in settings for name in params):
        is_taken = name in runs.column_names or name in figures
        table = table.append_column(f"param_{name}" if is_taken else name, _parameter_column(name, settings))
    identities = runs["run_id"].to_pylist()
    for name, by_run in figures.items():
        heading = f"figure_{name}" if name in runs.column_names else name
        table = table.append_column(heading, pa.array(map(by_run.get, identities), pa.float64()))
    return table


def _parameter_column(name: str, settings: list[Parameters]) -> pa.Array:
    """As text, if its values are of several kinds."""
    try:
        return pa.array([params.get(name) for params in settings])
    except (pa.ArrowException, OverflowError):
        return pa.array([text_of(name, params) if name in params else None for params in settings], pa.string())
