import hashlib
import math
from dataclasses import replace

import pyarrow as pa
import pytest

from gpulake.schemas.records.measurements import Health
from gpulake.schemas.tables import SOURCES
from gpulake.schemas.tables.columns import ShapeError
from gpulake.schemas.telemetry.catalogue import Catalogue, Metric
from gpulake.schemas.telemetry.series import FLAGS
from tests.support.series import block

GPU = {"UUID": "GPU-a"}
SOURCE = Health(source="s", query="q", status="ok")


def flags(samples):
    return [FLAGS[code - 1] if code else None for code in samples.flags] if samples.flagged else [None] * len(samples)


@pytest.mark.parametrize(
    ("metric", "labels", "value", "flag"),
    [
        ("anything", {}, math.nan, "not_finite"),
        ("anything", {}, 9223372036854775794, None),
        ("DCGM_FI_DEV_GPU_UTIL", GPU, 100, None),
        ("DCGM_FI_DEV_GPU_UTIL", GPU, 2619, "out_of_range"),
        ("DCGM_FI_DEV_GPU_UTIL_RATIO", GPU, 4294967295, "sentinel"),
        ("DCGM_FI_DEV_GPU_UTIL", GPU | {"GPU_I_ID": "1"}, 0, "not_for_mig"),
        ("DCGM_FI_DEV_MEMORY_TEMP", GPU, 0, "sentinel"),
        ("DCGM_FI_DEV_FB_USED", GPU, 2147483634, "sentinel"),
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", GPU, 2147483634, None),
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", GPU, 9223372036854775794, "sentinel"),
        ("DCGM_FI_PROF_SM_ACTIVE", GPU | {"GPU_I_ID": "1"}, 1.02, None),
    ],
)
def test_a_value_that_fails_a_rule_is_flagged_with_its_name(metric, labels, value, flag):
    assert flags(block((metric, labels, [0], [value]))) == [flag]


def test_a_users_entry_adds_rules():
    catalogue = Catalogue(
        {"depth": Metric(signal="queue_depth_count", highest=10, sentinels=[-1], aliases=["old_depth"])}
    )
    assert flags(block(("old_depth", {}, [0, 1, 2], [-1, 5, 11]), catalogue=catalogue)) == [
        "sentinel",
        None,
        "out_of_range",
    ]


def test_an_exact_repeat_is_collapsed_and_a_conflicting_one_is_flagged():
    samples = block(("a", {}, [0, 0, 1, 1], [5, 5, 6, 7]), ("b", {}, [1], [7]))
    assert list(zip(samples.values, flags(samples), strict=True)) == [(5, None), (6, None), (7, "duplicate"), (7, None)]


def test_a_series_id_is_as_the_data_dictionary_says():
    (series,) = block(("m", {"b": "é\n", "a": "1"}, [0], [1])).series
    assert series.labels == '{"a":"1","b":"é\\n"}'
    digest = hashlib.blake2b(b"m\0" + series.labels.encode(), digest_size=8).digest()
    assert series.series_id == int.from_bytes(digest, "big", signed=True)


@pytest.mark.parametrize(
    ("name", "declared", "kind"),
    [
        ("llamacpp:n_tokens_max", {"llamacpp:n_tokens_max": "counter"}, "gauge"),
        ("cue_procs_total", {}, "gauge"),
        ("jobs", {"jobs": "counter"}, "counter"),
        ("jobs_total", {"jobs_total": "gauge"}, "gauge"),
        ("jobs_total", {"jobs": "counter"}, "counter"),
        ("wait_bucket", {}, "histogram"),
        ("wait_sum", {"wait": "summary"}, "counter"),
        ("wait", {"wait": "summary"}, "gauge"),
    ],
)
def test_the_catalogue_overrules_the_servers_type_which_overrules_the_suffix(name, declared, kind):
    assert Catalogue(types=declared).describe(name).kind == kind


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"row_count": 1.5}, "whole numbers"),
        ({"query": None}, "query has nulls"),
        ({"status": "fine"}, "status cannot be fine"),
        ({"coverage": "all"}, "coverage"),
    ],
)
def test_a_table_of_the_wrong_shape_is_refused(change, problem):
    with pytest.raises(ShapeError, match=problem):
        SOURCES.from_records([replace(SOURCE, **change)], run_id="r")


def test_a_column_of_the_wrong_type_is_refused():
    table = SOURCES.from_records([SOURCE], run_id="r")
    with pytest.raises(ShapeError, match="run_id is int64"):
        SOURCES.checked(table.set_column(0, "run_id", pa.array([1])))
