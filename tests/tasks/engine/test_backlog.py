"""Jobs that another thread does."""

import threading
from functools import partial

import pytest

from gpulake.tasks.engine.parallel import backlog


def test_jobs_run_in_order_on_another_thread_and_few_wait_at_once():
    done, threads = [], set()

    def job(number):
        threads.add(threading.current_thread())
        done.append(number)

    with backlog(3) as hand_over:
        for number in range(100):
            hand_over(partial(job, number))
            assert len(done) >= number + 1 - 3
    assert done == list(range(100))
    assert len(threads) == 1 and threading.current_thread() not in threads


@pytest.mark.parametrize("later_jobs", [0, 10])
def test_a_jobs_error_reaches_the_caller(later_jobs):
    def fail():
        raise OSError("No space left on device")

    def hand_over_all():
        with backlog(3) as hand_over:
            for job in [fail, *[int] * later_jobs]:
                hand_over(job)

    with pytest.raises(OSError, match="No space left"):
        hand_over_all()
