import math

import numpy as np
import pyarrow.parquet as pq

from gpulake.base.times import Window
from gpulake.schemas.records.declaring import to_json
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables.runs import SAMPLES
from gpulake.tasks.lake import samples_file
from gpulake.tasks.lake.samples_file import SamplesWriter, read_parts, read_record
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


def test_series_written_in_slices_come_back_whole_in_bounded_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(samples_file, "_GROUP_ROWS", 150)
    monkeypatch.setattr(samples_file, "_PASS_ROWS", 500)
    names = [("big", str(index)) for index in range(40)] + [("small", "0"), ("tiny", "0")]
    with SamplesWriter(path := tmp_path / "s.parquet") as writer:
        for seconds in np.arange(50).reshape(5, 10):
            writer.write("s", "q", block(*((metric, {"i": i}, seconds, seconds) for metric, i in names)))
        writer.seal(a_run())
    blocks = [part.block for part in read_parts(path)]
    assert max(map(len, blocks)) < 1000
    assert sorted((series.metric, series.label_map()["i"]) for one in blocks for series in one.series) == sorted(names)
    assert all(values.tolist() == list(range(50)) for one in blocks for _, _, values in one)
