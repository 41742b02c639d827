import threading
import time

import psutil
import pytest

from quantmill.concurrency import core_count
from quantmill.tasks.capacity import Capacity, share_of_host
from quantmill.tasks.threads import map_at_once


@pytest.mark.parametrize(("share", "most"), [(1.0, 1), (0.6, 1), (0.5, 2), (1 / 3, 3)])
def test_steps_at_once_fill_the_host_and_no_more(share, most):
    capacity, inside, together = Capacity(), [], threading.Barrier(most, timeout=60)

    def step(number):
        with capacity.admit(share):
            inside.append(number)
            together.wait()
            time.sleep(0.02)
            count = len(inside)
            together.wait()
            inside.remove(number)
        return count

    assert set(map_at_once(step, range(6), 6)) == {most}


def test_a_model_that_fills_the_memory_runs_alone():
    assert share_of_host(psutil.virtual_memory().total // 4) == 1
    assert share_of_host(1000) >= 1 / core_count()
