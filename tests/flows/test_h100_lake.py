"""Advice from the lake that the first release wrote on a real H100."""

import tarfile

import pytest

from gpulake.base.text import GIB
from gpulake.flows.steps.adviser import Adviser
from gpulake.schemas.config.settings import Config
from tests.support.user import SHARED, needs_shared_data

pytestmark = needs_shared_data


@pytest.fixture(scope="module")
def advice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("h100")
    with tarfile.open(SHARED.parent / "measured" / "h100-lake-f547e63.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    (lake,) = folder.iterdir()
    return {(row.benchmark, row.resource): row for row in Adviser(Config(lake=str(lake))).advice().preferred}


def test_a_bursty_job_is_told_what_its_slice_costs(advice):
    row = advice["bursty", "gpu"]
    assert (row.mig_profile, row.slowdown) == ("1g.10gb", 1)
    assert row.slowdown_high == pytest.approx(6.7, rel=0.1)  # as measured on 16 SMs


def test_a_second_of_start_up_does_not_set_the_cpu_request(advice):
    assert 0.55 < advice["bursty", "cpu"].request_value < 0.7


def test_a_job_beside_a_neighbour_has_its_own_peak_and_no_slice(advice):
    row = advice["beside", "gpu"]
    assert (row.status, row.peak_value) == ("declined", pytest.approx(5.45 * GIB, rel=0.01))


def test_memory_that_was_only_sampled_is_said_to_be(advice):
    assert "a short peak may have been missed" in advice["spike", "gpu"].reason
