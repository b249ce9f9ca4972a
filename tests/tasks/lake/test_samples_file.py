import math

import pyarrow.parquet as pq

from gpulake.base.times import Window
from gpulake.schemas.records.declaring import to_json
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import SAMPLES
from gpulake.tasks.lake import samples_file
from gpulake.tasks.lake.samples_file import SamplesWriter, read_record
from tests.support.series import T0, a_run, block


def test_samples_read_back_as_plain_columns_with_their_phase_and_flags(tmp_path):
    run = a_run(10, measured=Window(T0 + 4000, T0 + 8000))
    with SamplesWriter(path := tmp_path / "s.parquet", run) as writer:
        writer.write(
            "s", "q", block(("DCGM_FI_DEV_GPU_UTIL", {"UUID": "GPU-a"}, [-1, 0, 4, 8], [1, math.inf, 2619, 4]))
        )
        writer.seal(run)
    table = pq.read_table(path)
    assert table.schema.remove_metadata() == SAMPLES.schema
    assert table.select(["phase", "value", "flag", "raw_value"]).to_pydict() == {
        "phase": ["before", "warmup", "measure", "after"],
        "value": [1, None, None, 4],
        "flag": [None, "not_finite", "out_of_range", None],
        "raw_value": [None, "+Inf", "2619", None],
    }
    assert to_json(read_record(path, Run)) == to_json(run)


def test_a_file_that_was_never_sealed_does_not_appear(tmp_path, monkeypatch):
    monkeypatch.setattr(samples_file, "_GROUP_ROWS", 1)
    with SamplesWriter(tmp_path / "s.parquet") as writer:
        writer.write("s", "q", block(("m", {}, [0], [1])))
    assert list(tmp_path.iterdir()) == []
