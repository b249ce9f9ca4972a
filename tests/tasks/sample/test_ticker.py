import time

import pytest

from gpulake.tasks.sample.gpus import GPU_POLLS
from gpulake.tasks.sample.ticker import PollPace


@pytest.mark.parametrize(("cost", "pause"), [(20e-6, 0.01), (150e-6, 0.03), (0.002, 0.05)])
def test_memory_polls_keep_to_their_share_of_a_core_but_never_miss_a_tenth_of_a_second(monkeypatch, cost, pause):
    used = 0
    monkeypatch.setattr(time, "thread_time", lambda: used)
    pace = PollPace(GPU_POLLS)
    for _ in range(500):
        used += 0.003  # a whole sample, which is not the polls' cost
        pace.note_other_work()
        used += cost
        pace.note_poll()
    assert pace.pause_seconds == pytest.approx(pause, rel=0.01)
