"""Which runs a form's values make."""

import pytest

from gpulake.base.errors import UsageError, started_from_form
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
    assert (values_run("dtype", "a,b"), values_run("prompt", ["a", "b"])) == (["a,b"], ["a", "b"])


@pytest.mark.parametrize("given", ["abc", "8x", True, [4, "eight"], "1, x"])
def test_a_parameter_that_is_a_number_takes_no_other_text(given):
    with started_from_form(), pytest.raises(UsageError, match='"batch" of b takes a number'):
        values_run("batch", given)


def test_a_number_may_be_spelled_any_way_and_text_may_be_a_number():
    assert [values_run("batch", given) for given in ("1e-4", "007", -2.5)] == [["1e-4"], ["007"], [-2.5]]
    assert values_run("dtype", 16) == [16]
