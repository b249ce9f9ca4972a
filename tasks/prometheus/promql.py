"""From profiles to requests, in PromQL in which users' text stays text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import promql_parser

from gpulake.base.errors import UsageError
from gpulake.base.times import SECOND
from gpulake.schemas.config.settings import Config
from gpulake.schemas.telemetry.profiles import Profile, Query
from gpulake.schemas.telemetry.workloads import any_of
from gpulake.schemas.templates import PLACEHOLDER, Parameters, text_of

_OPERATORS = {"Equal": "=", "NotEqual": "!=", "Re": "=~", "NotRe": "!~"}
_STRING_OR_NOT = re.compile(
    r"""(?P<comment>\#[^\n]*)|(?P<pattern>[=!]~\s*)?(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)|"""
    + PLACEHOLDER.pattern,
    re.DOTALL,
)

SOURCE = "prometheus"


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    def __str__(self) -> str:
        label = self.label if re.fullmatch(r"[A-Za-z_]\w*", self.label, re.ASCII) else _quoted(self.label)
        return f"{label}{self.operator}{_quoted(self.value)}"

    def accepts(self, text: str) -> bool:
        is_match = bool(re.fullmatch(self.value, text)) if "~" in self.operator else text == self.value
        return is_match != self.operator.startswith("!")


@dataclass(frozen=True)
class Selector:
    """Written out here, because promql-parser prints label values without escaping them."""

    name: str
    matchers: tuple[Matcher, ...] = ()

    def narrowed(self, *matchers: Matcher) -> "Selector":
        return replace(self, matchers=(*self.matchers, *matchers))

    @property
    def has_name_pattern(self) -> bool:
        """Whether it can match more than one metric."""
        is_exact = any(matcher[:2] == ("__name__", "=") for matcher in self.matchers)
        return not self.name and not is_exact

    def for_each_name(self, names: Iterable[str]) -> Iterator["Selector"]:
        """The same, as a selector for each of these metrics that it matches."""
        on_name = [matcher for matcher in self.matchers if matcher.label == "__name__"]
        others = tuple(matcher for matcher in self.matchers if matcher.label != "__name__")
        for name in names:
            if all(matcher.accepts(name) for matcher in on_name):
                yield Selector("", (Matcher("__name__", "=", name), *others))

    def __str__(self) -> str:
        return f"{self.name}{{{','.join(map(str, self.matchers))}}}" if self.matchers else self.name


@dataclass(frozen=True)
class Request:
    """A query that is ready to be asked."""

    name: str
    expr: Selector | str
    step: int | None = None
    """None asks for the server's raw samples."""

    @classmethod
    def of(cls, name: str, query: Query, parameters: Parameters) -> "Request":
        try:
            text = fill_query(query.expr, parameters)
        except UsageError as error:
            raise UsageError(f'Query "{name}": {error}') from None
        selector = parse_selector(text)
        is_raw = query.mode == "raw" or (query.mode == "auto" and selector is not None)
        return cls(name, selector or text, None if is_raw else query.step)

    def narrowed(self, *matchers: Matcher) -> "Request":
        assert isinstance(self.expr, Selector)
        return replace(self, expr=self.expr.narrowed(*matchers))


def seconds(milliseconds: int) -> str:
    return f"{milliseconds / SECOND:.3f}"


def fill_query(template: str, parameters: Parameters) -> str:
    """Put parameters in, escaped for the string or the pattern that each stands in."""

    def fill(token: re.Match[str]) -> str:
        if token["comment"]:
            return token[0]
        if token["string"]:
            quote, as_pattern = token["string"][0], bool(token["pattern"])
            return PLACEHOLDER.sub(lambda m: _escaped(text_of(m[1], parameters), quote, as_pattern), token[0])
        value = text_of(token[4], parameters)
        if not re.fullmatch(r"-?\d[\w.]*|[\w:]+", value, re.ASCII):
            raise UsageError(f"{token[0]} is outside quotes, where it must be one name, number or duration.")
        return value

    return _STRING_OR_NOT.sub(fill, template)


def parse_selector(text: str) -> Selector | None:
    """None for anything but a bare selector, and for what is not PromQL, such as MetricsQL."""
    try:
        node = promql_parser.parse(text)
    except ValueError:
        return None
    while isinstance(node, promql_parser.ParenExpr):
        node = node.expr
    if not isinstance(node, promql_parser.VectorSelector) or node.offset or node.at:
        return None
    return _selector(node)


def selectors_in(request: Request) -> list[Selector]:
    if isinstance(request.expr, Selector):
        return [request.expr]
    nodes: list[promql_parser.Expr] = []
    try:
        promql_parser.walk(promql_parser.parse(request.expr), nodes.append)
    except ValueError:
        return []
    selectors = (_selector(node) for node in nodes if isinstance(node, promql_parser.VectorSelector))
    return [selector for selector in selectors if selector]


def _selector(node: promql_parser.VectorSelector) -> Selector | None:
    if node.matchers.or_matchers:
        return None
    matchers = (Matcher(m.name, _OPERATORS[str(m.op).rpartition(".")[2]], m.value) for m in node.matchers.matchers)
    return Selector(node.name or "", tuple(matchers))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # Every JSON string is a PromQL string.


def _escaped(value: str, quote: str, as_pattern: bool) -> str:
    value = any_of([value]) if as_pattern else value
    if quote == "`":
        if "`" in value:
            raise UsageError("A parameter with a backtick cannot stand between backticks. Use double quotes.")
        return value
    inner = _quoted(value)[1:-1]
    return inner if quote == '"' else inner.replace('\\"', '"').replace("'", "\\'")


@dataclass(frozen=True)
class PlannedQuery:
    profile: Profile
    query: Query
    request: Request

    @property
    def is_computed(self) -> bool:
        return not isinstance(self.request.expr, Selector)

    @property
    def can_be_narrowed(self) -> bool:
        return self.profile.narrow != "none" and not self.is_computed


def plan_queries(config: Config, profiles: Sequence[str], values: Parameters) -> list[PlannedQuery]:
    """Raw samples come first, and node profiles last, as they need the nodes that the others find."""
    chosen = {name: config.profile(name) for name in profiles}
    uses = Counter(query for profile in chosen.values() for query in profile.queries)
    planned = [
        PlannedQuery(profile, query, Request.of(name if uses[name] == 1 else f"{profile_name}.{name}", query, values))
        for profile_name, profile in chosen.items()
        for name, query in profile.queries.items()
    ]
    return sorted(planned, key=lambda query: (query.request.step is not None, query.profile.narrow == "node"))


def computed_types(planned: Sequence[PlannedQuery]) -> dict[str, str]:
    """An expression's result goes by its query's name, and is a gauge whatever that name suggests."""
    return {query.request.name: "gauge" for query in planned if query.is_computed}
