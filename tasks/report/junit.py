"""Verdicts as CI reads them. A regression is a failure, what else fails the gate is an error, and any other
inconclusive figure is skipped."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from gpulake.base.text import xml_text
from gpulake.schemas.records.verdict import Verdict
from gpulake.tasks.report.verdicts import describe_change, describe_code

_TAGS = {"regression": "failure", "inconclusive": "skipped"}


def verdicts_junit(rows: Sequence[Verdict]) -> str:
    suites = defaultdict(list)
    for row in rows:
        suites[xml_text(row.configuration)].append(row)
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
            message = xml_text(f"{describe_change(row)} {row.reason}".strip())
            if tag := _tag_of(row):
                ElementTree.SubElement(case, tag, message=message).text = xml_text("\n".join(row.changes))
            else:
                ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _tag_of(row: Verdict) -> str | None:
    return "error" if row.candidate_failed or row.is_blocking else _TAGS.get(row.verdict)
