from contextlib import closing

import numpy as np

from gpulake.tasks.lake import samples_file
from gpulake.tasks.lake.samples_file import SamplesWriter
from gpulake.tasks.lake.series_file import SeriesFile
from tests.support.series import a_run, block


def test_series_written_in_slices_come_back_whole_in_bounded_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(samples_file, "_GROUP_ROWS", 150)
    names = [("big", str(index)) for index in range(40)] + [("small", "0"), ("tiny", "0")]
    with SamplesWriter(path := tmp_path / "s.parquet") as writer:
        for seconds in np.arange(50).reshape(5, 10):
            writer.write("s", "q", block(*((metric, {"i": i}, seconds, seconds) for metric, i in names)))
        writer.seal(a_run())
    with closing(SeriesFile(path)) as stored:
        blocks = [one for _, one in stored.blocks(most_rows=500)]
    assert max(map(len, blocks)) == 500
    assert sorted((series.metric, series.label_map()["i"]) for one in blocks for series in one.series) == sorted(names)
    assert all(values.tolist() == list(range(50)) for one in blocks for _, _, values in one)
