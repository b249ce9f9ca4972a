"""Which runs a form's values make."""

import pytest

from gpulake.base.errors import started_from_form
from gpulake.schemas.config.benchmark import Benchmark
from gpulake.tasks.launch.plan import plan_runs

BENCHMARK = Benchmark(
    command=["x"], params={"prompt": "Hi", "levels": "1,2"}, matrix={"batch": [8], "dtype": ["a", "b"]}
)


def values_run(name, given):
    return list(dict.fromkeys(run.params[name] for run in plan_runs("b", BENCHMARK, {name: given}, None)))


@pytest.mark.parametrize(
    ("name", "typed_in", "values"),
    [
        ("batch", "1, 3", [1, 3]),
        ("batch", "1,0.5,", [1, 0.5]),
        ("dtype", "b, a", ["b", "a"]),
        ("prompt", "Hello, world", ["Hello, world"]),
        ("prompt", "1, 2", ["1, 2"]),
        ("levels", "4,8", ["4,8"]),
    ],
)
def test_a_form_splits_at_commas_only_where_they_cannot_be_part_of_a_value(name, typed_in, values):
    with started_from_form():
        assert values_run(name, typed_in) == values


def test_elsewhere_text_stays_text_and_a_list_is_several_values():
    assert (values_run("batch", "1,3"), values_run("prompt", ["a", "b"])) == (["1,3"], ["a", "b"])
