"""Verdicts as people, pull requests and CI read them."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any
from xml.etree import ElementTree

from gpulake.base.quantities import counted, quantity
from gpulake.base.text import printable
from gpulake.schemas.templates import describe_parameters
from gpulake.tasks.report.markdown import markdown_table, markdown_text

Row = Mapping[str, Any]

_MOST_QUIET_ROWS = 20
_MOST_MARKDOWN_ROWS = 150  # A comment on a pull request holds 65,536 characters.
_MOST_NAMED = 3


def configuration_of(row: Row) -> str:
    return f"{row['benchmark']} {describe_parameters(json.loads(row['params']))}".strip()


def figure_of(row: Row) -> str:
    return " ".join(filter(None, [row["case_name"], row["metric"], row["stat"] != "value" and row["stat"]]))


def tally(rows: Sequence[Row]) -> str:
    counts = Counter(row["verdict"] for row in rows)
    parts = [counted(counts["regression"], "regression"), counted(counts["improvement"], "improvement")]
    return f"{', '.join(parts)}, {counts['no_change']:,} unchanged, {counts['inconclusive']:,} inconclusive."


def notable(rows: Sequence[Row]) -> list[Row]:
    """All of a few. Of many, those that moved, and one for each cause of being inconclusive."""
    if len(rows) <= _MOST_QUIET_ROWS:
        return list(rows)
    unsure = {(configuration_of(row), row["reason"]): row for row in reversed(rows) if row["verdict"] == "inconclusive"}
    return [*(row for row in rows if row["verdict"] in ("regression", "improvement")), *reversed(unsure.values())]


def verdict_cells(rows: Sequence[Row]) -> list[dict[str, str]]:
    return [
        {
            "benchmark": configuration_of(row),
            "figure": figure_of(row),
            "verdict": row["verdict"].replace("_", " ") + (", confirmed" if row["confirmation"] == "confirmed" else ""),
            "before": "" if row["baseline_value"] is None else quantity(row["baseline_value"], row["unit"]),
            "now": "" if row["candidate_value"] is None else quantity(row["candidate_value"], row["unit"]),
            "change": _change(row),
            "why": row["reason"],
        }
        for row in rows
    ]


def other_changes(rows: Sequence[Row]) -> list[str]:
    found = {configuration_of(row): json.loads(row["changes"]) for row in rows if row["verdict"] != "no_change"}
    return [f"Also changed for {name}: {'; '.join(changes)}." for name, changes in found.items() if changes]


def describe_regressions(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """The benchmark and a few sentences, for each configuration that got worse, the worst first."""
    worse = defaultdict(list)
    for row in sorted(
        (row for row in rows if row["verdict"] == "regression"), key=lambda row: -abs(row["change_ratio"])
    ):
        worse[configuration_of(row), row["hardware"]].append(row)
    found = []
    for (name, _), own in worse.items():
        figures = [f"{figure_of(row)} {_change(row)}" for row in own[:_MOST_NAMED]]
        figures += [f"and {len(own) - _MOST_NAMED} more"] if len(own) > _MOST_NAMED else []
        sure = ", confirmed by reruns" if any(row["confirmation"] for row in own) else ""
        changes = json.loads(own[0]["changes"])
        text = f"{name} got worse{sure}: {', '.join(figures)}." + (
            f" Also changed: {'; '.join(changes)}." if changes else ""
        )
        if not own[0]["against"]:
            at = f"{_batch_start(rows, own[0]):%Y-%m-%dT%H:%M:%SZ}"
            text += f" To accept that, set compare.accept to {{{own[0]['benchmark']}: {at}}}."
        found.append((own[0]["benchmark"], text))
    return found


def verdicts_markdown(rows: Sequence[Row]) -> str:
    shown = notable(rows)[:_MOST_MARKDOWN_ROWS]
    notes = "".join(f"\n- {markdown_text(line)}" for line in other_changes(shown))
    return f"### gpulake: {tally(rows)}\n\n" + (f"{markdown_table(verdict_cells(shown))}{notes}\n" if shown else "")


def verdicts_junit(rows: Sequence[Row]) -> str:
    """A regression is a failure, and an inconclusive figure is skipped."""
    root, suites = ElementTree.Element("testsuites", name="gpulake"), defaultdict(list)
    for row in rows:
        suites[_xml(configuration_of(row))].append(row)
    for name, own in suites.items():
        counts = Counter(row["verdict"] for row in own)
        totals = {"tests": len(own), "failures": counts["regression"], "skipped": counts["inconclusive"], "errors": 0}
        suite = ElementTree.SubElement(root, "testsuite", {key: str(count) for key, count in totals.items()}, name=name)
        for row in own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=_xml(figure_of(row)))
            message = _xml(f"{_change(row)} {row['reason']}".strip())
            if tag := {"regression": "failure", "inconclusive": "skipped"}.get(row["verdict"]):
                ElementTree.SubElement(case, tag, message=message).text = _xml("\n".join(json.loads(row["changes"])))
            else:
                ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _batch_start(rows: Sequence[Row], row: Row) -> Any:
    """So that the benchmark's other configurations keep their runs of that night."""
    night = row["candidate_at"] - timedelta(hours=12)
    return min(
        one["candidate_at"] for one in rows if one["benchmark"] == row["benchmark"] and one["candidate_at"] > night
    )


def _change(row: Row) -> str:
    if row["change_ratio"] is None:
        return ""
    return f"{row['change_ratio']:+.1%} ({row['change_low']:+.1%} to {row['change_high']:+.1%})"


def _xml(text: str) -> str:
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
