import pytest

from gpulake.base.times import HOUR, format_duration, now, parse_duration, parse_time
from tests.support.series import T0


@pytest.mark.parametrize(
    "text",
    ["2026-03-01", "20260301", "2026-03-01T00:00:00Z", "2026-03-01 00:00", "2026-02-28T16:00-08:00", "1772323200"],
)
def test_every_spelling_of_a_time_is_utc_unless_it_says_otherwise(text):
    assert parse_time(text) == T0


def test_a_distance_is_into_the_past():
    assert parse_time("1h30m") == pytest.approx(now() - 1.5 * HOUR, abs=5000)


@pytest.mark.parametrize(
    "text", ["", "yesterday", "1772323200000", "6", "2026-13-01", "03/01/2026", "99999999w", "0001-01-01"]
)
def test_an_unclear_time_is_refused(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(text)


@pytest.mark.parametrize(
    ("text", "length"), [("500ms", 500), ("0.5", 500), ("1h30m", 5_400_000), ("1w", 604_800_000), ("0s", 0)]
)
def test_durations_read_and_write_back(text, length):
    assert parse_duration(text) == parse_duration(format_duration(length)) == length
