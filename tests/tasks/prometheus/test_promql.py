import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpulake.base.errors import UsageError
from gpulake.schemas.telemetry.profiles import Query, built_in_profiles
from gpulake.tasks.prometheus.promql import Matcher, Request, fill_query, parse_selector

TEXT = st.text(st.sampled_from("\"'\\\n}{,|.*( #é") | st.characters(codec="utf-8", exclude_characters="\ufffd"))


@given(TEXT, st.sampled_from("\"'"))
def test_a_parameter_stays_one_label_value(text, quote):
    selector = parse_selector(fill_query(f"up{{a={quote}x{{{{ p }}}}{quote}}}", {"p": text}))
    assert selector.matchers == (Matcher("a", "=", f"x{text}"),)
    assert parse_selector(str(selector)) == selector


@given(TEXT)
def test_a_parameter_in_a_pattern_matches_only_itself(text):
    (matcher,) = parse_selector(fill_query('up{a=~"{{ p }}-[0-9]"}', {"p": text})).matchers
    assert re.fullmatch(matcher.value, f"{text}-1")
    assert not re.fullmatch(matcher.value, f"{text}z-1")


def test_outside_quotes_a_parameter_must_be_one_word():
    assert fill_query("rate({{ m }}[{{ w }}]) * {{ n }}", {"m": "a:b", "w": "5m", "n": 0.5}) == "rate(a:b[5m]) * 0.5"
    with pytest.raises(UsageError, match="outside quotes"):
        fill_query("up > {{ n }}", {"n": "0 or secret"})


@pytest.mark.parametrize(
    ("query", "step"),
    [
        ("up", None),
        ('({__name__=~"a|b"}) # note', None),
        ("rate(up[1m])", 15_000),
        ("up offset 5m", 15_000),
        ("WITH (f = up) f", 15_000),
        ({"expr": "up", "mode": "range", "step": "1m"}, 60_000),
    ],
)
def test_only_a_bare_selector_is_fetched_raw(query, step):
    assert Request.of("q", Query.model_validate(query), {}).step == step


def test_every_built_in_query_is_a_selector_with_a_name_of_its_own_and_a_reason():
    queries = [(name, query) for profile in built_in_profiles().values() for name, query in profile.queries.items()]
    assert len(dict(queries)) == len(queries) > 30
    assert all(parse_selector(query.expr) and query.why for _, query in queries)
