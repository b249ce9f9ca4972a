import re
from pathlib import Path

import pytest

from gpulake.base.times import DAY, HOUR, Window
from gpulake.tasks import models
from gpulake.tasks.models import Models, every_model
from tests.support.models import T0, at, busy, given, read

FILES = sorted(Path(models.__file__).parent.rglob("*.sql"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_model_says_what_it_holds_names_no_vendor_and_has_a_test(file):
    text = file.read_text()
    assert re.match(r"-- (A row|`\w+`|\w+'s rows of `holders`)", text)
    assert not re.search(r"(?i)dcgm|nvidia|nvml", every_model()[file.stem].text.template)
    assert any(f'"{file.stem}"' in test.read_text() for test in Path(__file__).parent.glob("test_*.py"))


def test_no_two_models_have_one_name():
    assert len(every_model()) == len(FILES)


def test_a_model_is_built_once_however_many_need_it(monkeypatch):
    fleet, queries = given(busy("a", [1])), []
    run = fleet.database.sql
    monkeypatch.setattr(fleet.database, "sql", lambda query, tables: queries.append(query) or run(query, tables=tables))
    for name in ("boards", "holders", "allocations"):
        fleet.table(name)
    assert sum("max(max_value) AS peak" in query and "min(start) AS first" in query for query in queries) == 1


def test_a_model_that_looks_around_sees_beyond_the_period_and_others_do_not():
    fleet = given(busy("a", [1, 1, 1], first=-1), intervals=1)
    assert read(fleet, "usage", "start") == [(T0,)]
    assert read(fleet, "gpu_series", "first, last") == [(at(-1), at(1))]


def test_days_cut_a_period_at_midnight():
    period = Window(T0 - HOUR, T0 + DAY + HOUR)
    edges = [(day.period.start, day.period.end) for day in Models(None, "lab", period, period).days()]
    assert edges == [(T0 - HOUR, T0), (T0, T0 + DAY), (T0 + DAY, T0 + DAY + HOUR)]


def test_an_argument_stays_text():
    hostile = "'); DROP TABLE usage; -- $cluster"
    fleet = given(busy("a", [1]), [row | {"signal": hostile} for row in busy("a", [1, 1])])
    assert read(fleet, "signals_present", "signal, row_count, newest", signals=[hostile]) == [(hostile, 2, at(1))]


def test_a_large_fleets_pieces_give_the_rows_of_the_whole(monkeypatch):
    monkeypatch.setattr("gpulake.tasks.models._MOST_GPUS_AT_ONCE", 0)
    fleet = given(busy("a", [1] * 100), intervals=100)
    assert read(fleet, "reported_time", "count(*), count(DISTINCT start), sum(held)") == [(100, 100, 30_000)]
