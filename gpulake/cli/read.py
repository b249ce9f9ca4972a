"""The commands that read the lake. They never import Prefect."""

import sys
from pathlib import Path

import click

from gpulake.base.errors import UsageError
from gpulake.cli import options

_RUNS = """
    SELECT run_id, benchmark, status, quality, started_at,
        date_diff('millisecond', started_at, ended_at) / 1000 AS seconds, params{more}
    FROM runs LEFT JOIN (SELECT run_id, reason AS excluded FROM excluded_runs) USING (run_id)
    WHERE len($1) = 0 OR list_contains($1, benchmark) ORDER BY started_at DESC, run_id {limit}"""
_MORE_IN_A_TABLE = """, nullif(tags, '{}') AS tags, git_branch AS branch, left(git_commit, 10) AS "commit",
    nullif(purpose, 'regular') AS purpose, excluded"""
_ALL_OTHERS = ", * EXCLUDE (run_id, benchmark, status, quality, started_at, params)"


@click.command(short_help="List runs, newest first.")
@click.argument("benchmarks", nargs=-1, metavar="[BENCHMARK]...")
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="The most runs to list. Default: 30 in a table, else all."
)
@options.form()
@options.location
def runs(benchmarks: tuple[str, ...], limit: int | None, form: str, file: Path | None, lake: str | None) -> None:
    """List the runs of the named benchmarks, or of all. JSON and CSV have every column of `runs`, and `excluded`."""
    from gpulake.tasks.lake.query import Snapshot
    from gpulake.tasks.report.terminal.rows import print_rows

    snapshot = Snapshot(options.configure_reader(file, lake))
    snapshot.check_benchmarks(benchmarks)
    more = _MORE_IN_A_TABLE if form == "table" else _ALL_OTHERS
    shown = limit or (30 if form == "table" else None)
    rows = snapshot.sql(_RUNS.format(more=more, limit=f"LIMIT {shown + 1}" if shown else ""), [list(benchmarks)])
    if form == "table" and rows.num_rows:
        rows = rows.select([name for name in rows.column_names if rows[name].null_count < rows.num_rows])
    print_rows(rows.slice(0, shown), form)
    if shown and not limit and rows.num_rows > shown:
        click.echo("There are older runs. Raise --limit to see them.", err=True)


@click.command(short_help="Show one run.")
@click.argument("run")
@click.option(
    "--log",
    "log_name",
    type=click.Choice(["command", "server"]),
    is_flag=False,
    flag_value="command",
    help="Print a log instead.",
)
@click.option(
    "--slowest",
    type=click.IntRange(min=1),
    metavar="N",
    help="Print its N slowest requests instead, beside what the server and the hardware were doing.",
)
@options.form()
@options.location
def show(run: str, log_name: str | None, slowest: int | None, form: str, file: Path | None, lake: str | None) -> None:
    """Show a run's figures and sources. RUN is its id, enough of that to be unique, or `latest`.

    JSON is the run's row with its results, sources and devices; CSV is its results.
    """
    from gpulake.base.text import printable
    from gpulake.schemas.config.secrets import known_secrets
    from gpulake.schemas.records.commits import RunDetails
    from gpulake.schemas.tables import DEVICES, RESULTS, RUNS, SOURCES
    from gpulake.tasks.lake.evidence import read_log_tails
    from gpulake.tasks.lake.query import Snapshot
    from gpulake.tasks.report.slowest import read_slowest
    from gpulake.tasks.report.terminal.rows import json_text, print_cells, print_rows
    from gpulake.tasks.report.terminal.run_summary import RunSummary

    config = options.configure_reader(file, lake)
    snapshot = Snapshot(config)
    unit = snapshot.find_run(run)
    if slowest:
        requests = read_slowest(snapshot, unit, slowest)
        if form == "table":
            print_cells(requests.rows())
        else:
            print_rows(requests.table(unit.rpartition("/")[2]), form)
        return
    (run_row,) = snapshot.inventory.records(RUNS, unit)
    logged_unit = snapshot.find_run(run_row.launch_id) if run_row.launch_id else unit
    if log_name:
        text = snapshot.store.read(f"logs/{logged_unit}/{log_name}.log")
        if text is None:
            raise UsageError(f"Run {run} has no {log_name} log: gpulake did not start one.")
        text = b"".join(known_secrets(config).redact_bytes(text))  # An earlier release may have let one land.
        if sys.stdout.isatty():
            text = printable(text.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")).encode()
        sys.stdout.buffer.write(text)
        return
    tables = {table: snapshot.inventory.read(table, unit) for table in (RUNS, RESULTS, SOURCES, DEVICES)}
    if form == "table":
        details = RunDetails(run_row, RESULTS.to_records(tables[RESULTS]), SOURCES.to_records(tables[SOURCES]))
        tails = [] if run_row.status == "succeeded" else read_log_tails(snapshot.store, logged_unit)
        RunSummary(details, in_full=True, log_tails=tails).print()
    elif form == "csv":
        print_rows(tables[RESULTS], form)
    else:
        parts = {table.name: tables[table].to_pylist() for table in (RESULTS, SOURCES, DEVICES)}
        click.echo(json_text([tables[RUNS].to_pylist()[0] | parts]))


@click.command(short_help="Bring a run's files and logs back.")
@click.argument("run")
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@options.location
def get(run: str, folder: Path | None, file: Path | None, lake: str | None) -> None:
    """Write a run's logs, its benchmark's definition and, under `output`, the files of its `output_dir`. FOLDER is by
    default named after the run."""
    from gpulake.schemas.tables import RUNS
    from gpulake.tasks.lake.evidence import bring_back
    from gpulake.tasks.lake.query import Snapshot

    snapshot = Snapshot(options.configure_reader(file, lake))
    (row,) = snapshot.inventory.records(RUNS, snapshot.find_run(run))
    folder = folder or Path(row.run_id)
    if row.launch_id:
        (row,) = snapshot.inventory.records(RUNS, snapshot.find_run(row.launch_id))
    for name in bring_back(snapshot.store, row, folder):
        click.echo(f"Its {name} has been deleted, by maintain.keep_output.", err=True)
    click.echo(f"Wrote {folder}.")


@click.command(short_help="Take a run out of every answer.")
@click.argument("run")
@click.option("--reason", metavar="TEXT", help="Why the run is bad. Required, unless with --undo.")
@click.option("--undo", is_flag=True, help="Let the run back in.")
@options.location
def exclude(run: str, reason: str | None, undo: bool, file: Path | None, lake: str | None) -> None:
    """Take a bad run out of baselines, sizing, rankings and the report. It stays in the lake, and `runs` says why."""
    from gpulake.schemas.config.secrets import known_secrets
    from gpulake.tasks.lake.advice import set_excluded
    from gpulake.tasks.lake.query import Snapshot

    if not undo and not (reason or "").strip():
        raise UsageError('Say why the run is excluded: --reason "the fan had failed".')
    config = options.configure_reader(file, lake)
    snapshot = Snapshot(config)
    identity = snapshot.find_run(run).rpartition("/")[2]
    if undo and not snapshot.sql("FROM excluded_runs WHERE run_id = $1", [identity]):
        click.echo(f"Run {identity} is not excluded.")
        return
    set_excluded(snapshot, identity, not undo, reason and known_secrets(config).redact(reason))
    click.echo(f"Run {identity} counts again." if undo else f"Run {identity} is excluded. --undo lets it back in.")


@click.command(short_help="Query the lake.")
@click.argument("query")
@options.form()
@options.location
def sql(query: str, form: str, file: Path | None, lake: str | None) -> None:
    """Run DuckDB SQL over the lake's committed tables and its views. A QUERY of `-` is read from standard input."""
    from gpulake.tasks.lake.query import Snapshot
    from gpulake.tasks.report.terminal.rows import print_rows

    snapshot = Snapshot(options.configure_reader(file, lake))
    with snapshot.stream(sys.stdin.read() if query == "-" else query) as rows:
        print_rows(rows, form)


@click.command(short_help="Say why a run got slower.")
@click.argument("run")
@click.option("--against", metavar="RUN", help="The run to compare it with. Default: its baseline.")
@options.form()
@options.location
def why(run: str, against: str | None, form: str, file: Path | None, lake: str | None) -> None:
    """List the causes of the difference between a run and its baseline, the largest first, in seconds that add up to
    it. Without a baseline, say where the run's time went. RUN is an id, a part of one, or `latest`."""
    from gpulake.base.text import printable
    from gpulake.flows.steps.explaining import explain_run
    from gpulake.tasks.report.terminal.rows import print_answer
    from gpulake.tasks.report.why import CAUSES, cause_columns, describe_explanation

    explanation = explain_run(options.configure_reader(file, lake), run, against)
    click.echo(printable(describe_explanation(explanation)), err=form != "table")
    print_answer(cause_columns(explanation), explanation.causes, form, CAUSES.from_records(explanation.causes))
    if explanation.to_learn_more:
        click.echo(explanation.to_learn_more, err=True)
