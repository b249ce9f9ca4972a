"""Prometheus's text format. prometheus_client is not used, since it would rename dcgm-exporter's counters."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Family:
    name: str
    help: str
    type: Literal["gauge", "counter"] = "gauge"

    def at(self, value: float, labels: Mapping[str, str] | None = None) -> "Point":
        return Point(self, labels or {}, value)


class Point(NamedTuple):
    family: Family
    labels: Mapping[str, str]
    value: float


def render(points: Iterable[Point]) -> bytes:
    lines: dict[Family, list[str]] = defaultdict(list)
    for family, labels, value in points:
        inside = ",".join(f'{name}="{_escaped(text)}"' for name, text in labels.items())
        lines[family].append(f"{family.name}{f'{{{inside}}}' if inside else ''} {value:.15g}\n")
    return "".join(
        f"# HELP {family.name} {family.help}\n# TYPE {family.name} {family.type}\n{''.join(own)}"
        for family, own in lines.items()
    ).encode(errors="replace")


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
