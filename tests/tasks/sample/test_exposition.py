import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpulake.tasks.sample.scrape import parse_line, parse_series


def parse(text):
    line = parse_line(text)
    return (*parse_series(line.series), line.value, line.ts)


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("jobs 3", ("jobs", {}, 3, None)),
        ('a:b{x="1", y="",} -1.5e3 1772323200123', ("a:b", {"x": "1"}, -1500, 1772323200123)),
        ('a {x="} 5 # {"}\t+Inf', ("a", {"x": "} 5 # {"}, math.inf, None)),
        ('a_bucket{le="1"} 8 1772323200.5 # {trace="x"} 0.7 1772323199', ("a_bucket", {"le": "1"}, 8, 1772323200500)),
        ('{"my.metric", "my.label"="v"} 1', ("my.metric", {"my.label": "v"}, 1, None)),
        ("a{} 1", ("a", {}, 1, None)),
    ],
)
def test_both_formats_are_read(text, parsed):
    assert parse(text) == parsed


@pytest.mark.parametrize(
    "text",
    [
        "a",
        "<html> hi",
        'a{x="1} 2',
        "a{x=1} 2",
        'a{x="1",x="2"} 3',
        "404 page not found",
        "Not found here",
        '{x="1"} 2',
    ],
)
def test_what_is_no_sample_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        parse(text)


@pytest.mark.parametrize("text", ["ERROR - FAILED TO CONVERT TO STRING", "9223372036854775794", "NaN", "1_000"])
def test_what_a_float_cannot_hold_is_kept_as_text(text):
    assert parse_line(f'a{{gpu="0"}} {text}').text == text


@given(
    st.dictionaries(st.from_regex(r"[a-z]\w{0,3}", fullmatch=True).filter(str.isascii), st.text(min_size=1)),
    st.floats(allow_nan=False),
)
def test_any_label_text_and_value_survive(labels, value):
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    inside = ",".join(f'{name}="{text.translate(escapes)}"' for name, text in labels.items())
    assert parse(f"m{{{inside}}} {value!r}") == ("m", labels, value, None)
