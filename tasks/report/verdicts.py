"""Verdicts as people, pull requests and CI read them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import yaml

from gpulake.base.groups import grouped
from gpulake.base.text import counted, quantity, xml_text
from gpulake.base.times import format_minute
from gpulake.schemas.records.verdict import FAILED_RUNS, Verdict, describe_look_alike
from gpulake.tasks.report.tables import Column, Row, Tone, markdown_table, markdown_text, tabulate
from gpulake.tasks.report.why import signed

_MOST_QUIET_ROWS = 20
_MOST_MARKDOWN_ROWS = 150  # A comment on a pull request holds 65,536 characters.
_MOST_NAMED = 3
_TONES: dict[str, Tone] = {"regression": "bad", "improvement": "good"}
_ACCEPTED_STEP = 0.05

_TAGS = {"regression": "failure", "inconclusive": "skipped"}


class Regression(NamedTuple):
    """A configuration that got worse, in a few sentences."""

    benchmark: str
    text: str


def tally(rows: Sequence[Verdict]) -> str:
    counts = Counter(row.verdict for row in rows)
    moved = f"{counted(counts['regression'], 'regression')}, {counted(counts['improvement'], 'improvement')}"
    if counts["accepted"]:
        moved += f", {counts['accepted']:,} accepted"
    return f"{moved}, {counts['no_change']:,} unchanged, {counts['inconclusive']:,} inconclusive."


def describe_candidates(rows: Sequence[Verdict]) -> list[str]:
    """Which code was judged, where the runs know, and under which guessed former name."""
    benchmarks = defaultdict(list)
    for row in rows:
        benchmarks[describe_code(row)].append(row.benchmark)
    judged = [f"Judged {', '.join(dict.fromkeys(names))}: {code}." for code, names in benchmarks.items() if code]
    renamed = {row.benchmark: row.look_alike for row in rows if row.look_alike}
    return [*judged, *(describe_look_alike(name, former) for name, former in renamed.items())]


def describe_code(row: Verdict) -> str:
    parts = {
        "commit": (row.candidate_commit or "")[:10],
        "branch": row.candidate_branch,
        "pull request": row.pull_request,
    }
    return ", ".join(f"{name} {value}" for name, value in parts.items() if value)


def describe_blocking(rows: Sequence[Verdict]) -> list[str]:
    """The first of each configuration."""
    first = {row.configuration: row for row in reversed(rows) if row.is_blocking}
    return [
        f"{row.configuration} has not shown that {row.figure} is no worse{_describe_values(row)}. {row.reason} "
        f"{'Make more runs of each side' if row.against else 'Try `gpulake ab`, which needs no history'}, "
        f"or accept it: {_how_to_accept([row])}"
        for row in reversed(first.values())
    ]


def notable(rows: Sequence[Verdict]) -> list[Verdict]:
    """All of a few. Of many, those that moved, and one for each cause of being inconclusive."""
    if len(rows) <= _MOST_QUIET_ROWS:
        return list(rows)
    unsure: dict[tuple[str, str], Verdict] = {}
    for row in rows:
        if row.verdict == "inconclusive":
            unsure.setdefault((row.configuration, row.reason), row)
    return [*(row for row in rows if row.has_moved), *unsure.values()]


def describe_change(row: Verdict) -> str:
    if row.change_ratio is None:
        return ""
    return f"{row.change_ratio:+.1%} ({row.change_low:+.1%} to {row.change_high:+.1%})"


def describe_onset(row: Verdict) -> str:
    """Empty where it is not known."""
    if row.began_at is None:
        return ""
    words = f"It began at {format_minute(row.began_at)} UTC"
    good, bad = (row.last_good_commit or "")[:10], (row.first_bad_commit or "")[:10]
    if not (good and bad):
        return f"{words}, with run {row.first_bad_run}."
    if good == bad:
        return f"{words}, with no change of commit."
    return f"{words}. `git log {good}..{bad}` lists the commits since the last good run."


def other_changes(rows: Sequence[Verdict]) -> list[str]:
    changed = {row.configuration: row.changes for row in rows if row.verdict != "no_change"}
    causes = {row.configuration: _describe_cause(row) for row in rows if row.cause}
    return [
        *(f"The leading cause for {name} is {words}" for name, words in causes.items()),
        *(f"Also changed for {name}: {'; '.join(changes)}." for name, changes in changed.items() if changes),
    ]


def _describe_cause(row: Verdict) -> str:
    against = f" --against {row.baseline_runs[-1]}" if row.against else ""
    command = f"gpulake why {row.candidate_runs[-1]}{against}"
    return f"{row.cause}, {signed(row.cause_seconds or 0)}. {row.cause_evidence} See `{command}`."


def describe_regressions(rows: Sequence[Verdict]) -> list[Regression]:
    """The worst first."""
    regressions = [row for row in rows if row.verdict == "regression"]
    regressions.sort(key=lambda row: -abs(row.change_ratio or 0))
    by_configuration = grouped(regressions, lambda row: (row.configuration, row.hardware))
    return [Regression(own[0].benchmark, _describe_regression(own)) for own in by_configuration.values()]


def verdicts_markdown(rows: Sequence[Verdict], draw: Callable[[Sequence[Row]], str] = markdown_table) -> str:
    shown = notable(rows)[:_MOST_MARKDOWN_ROWS]
    table = draw(tabulate(VERDICT_COLUMNS, shown)) if shown else ""
    notes = "".join(f"\n- {markdown_text(line)}" for line in [*describe_candidates(rows), *other_changes(shown)])
    return f"### gpulake: {tally(rows)}\n\n{table}{notes}\n"


def _describe_verdict(row: Verdict) -> str:
    if row.is_blocking:
        return f"{row.verdict}, fails the gate"
    return row.verdict.replace("_", " ") + (", confirmed" if row.confirmation == "confirmed" else "")


VERDICT_COLUMNS: list[Column[Verdict]] = [
    Column("benchmark", "configuration"),
    Column("hardware", "hardware", priority="if_it_varies"),
    Column("figure", lambda row: str(row.figure)),
    Column("verdict", _describe_verdict, tone=lambda row: _TONES.get(row.verdict, "")),
    Column("before", "baseline_value", lambda row: row.unit),
    Column("now", "candidate_value", lambda row: row.unit),
    Column("change", "change_ratio", words=describe_change),
    Column("why", lambda row: f"{row.reason} {describe_onset(row)}".strip(), priority="below"),
]


def _describe_values(row: Verdict) -> str:
    if row.baseline_value is None or row.candidate_value is None:
        return ""
    return f" ({quantity(row.baseline_value, row.unit)} → {quantity(row.candidate_value, row.unit)})"


def _describe_regression(worse: Sequence[Verdict]) -> str:
    worst = worse[0]
    figures = [f"{row.figure} {describe_change(row) or _describe_values(row).strip() or 'is gone'}" for row in worse]
    if len(worse) > _MOST_NAMED:
        figures[_MOST_NAMED:] = [f"and {len(worse) - _MOST_NAMED} more"]
    sure = ", confirmed by reruns" if any(row.confirmation for row in worse) else ""
    text = f"{worst.configuration} got worse{sure}: {', '.join(figures)}."
    if onset := describe_onset(worst):
        text += f" {onset}"
    if explained := next((row for row in worse if row.cause), None):
        text += f" The leading cause is {_describe_cause(explained)}"
    if worst.changes:
        text += f" Also changed: {'; '.join(worst.changes)}."
    if acceptable := [row for row in worse if row.figure != FAILED_RUNS]:
        text += f" To accept that, {_how_to_accept(acceptable)}"
    return text


def _how_to_accept(rows: Sequence[Verdict]) -> str:
    """An entry for each of a few figures, or else for each metric."""
    amounts: dict[str, float] = {}
    for row in rows:
        name = str(row.figure) if len(rows) <= _MOST_NAMED else row.metric
        amounts[name] = max(amounts.get(name, 0), _amount_to_accept(row))
    commit = {"commit": (rows[0].candidate_commit or "")[:10]} if rows[0].needs_commit else {}
    entries = [
        {"figure": name} | ({"up_to": f"{amount:.0%}"} if math.isfinite(amount) else {}) | commit
        for name, amount in amounts.items()
    ]
    accept = {rows[0].benchmark: entries}
    written = yaml.safe_dump(accept, default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False)
    return f"set compare.accept to {written.strip()}."


def _amount_to_accept(row: Verdict) -> float:
    """With room for its noise, in whole steps. Infinite where there is no ratio."""
    if row.change_low is not None and row.change_high is not None:
        amount = max(abs(row.change_low), abs(row.change_high))
    elif row.baseline_value and row.candidate_value:
        amount = abs(row.candidate_value / row.baseline_value - 1) + _ACCEPTED_STEP
    else:
        return math.inf
    return math.ceil(amount / _ACCEPTED_STEP) * _ACCEPTED_STEP


def verdicts_junit(rows: Sequence[Verdict]) -> str:
    suites = grouped(rows, lambda row: xml_text(row.configuration))
    root = ElementTree.Element("testsuites", name="gpulake")
    for name, own in suites.items():
        counts = Counter(map(_tag_of, own))
        totals = {
            "tests": len(own),
            "failures": counts["failure"],
            "skipped": counts["skipped"],
            "errors": counts["error"],
        }
        suite = ElementTree.SubElement(root, "testsuite", {key: str(count) for key, count in totals.items()}, name=name)
        if code := xml_text(describe_code(own[0])):
            ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="judged", value=code)
        for row in own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=xml_text(str(row.figure)))
            message = xml_text(f"{describe_change(row)} {row.reason} {describe_onset(row)}".strip())
            if tag := _tag_of(row):
                ElementTree.SubElement(case, tag, message=message).text = xml_text("\n".join(row.changes))
            else:
                ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _tag_of(row: Verdict) -> str | None:
    return "error" if row.candidate_failed or row.is_blocking else _TAGS.get(row.verdict)
