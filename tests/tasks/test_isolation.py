import errno
import os
import time
from functools import partial

import pytest

from quantmill.errors import BadInput, StepFailed, TransientFault
from quantmill.progress import listening
from quantmill.tasks.isolation import isolated
from tests.tasks import calls


def test_the_child_is_reused_until_it_dies():
    first = isolated(os.getpid)
    assert os.getpid() != first == isolated(os.getpid)
    with pytest.raises(TransientFault, match="exited with status 7"):
        isolated(partial(os._exit, 7))
    assert isolated(os.getpid) != first


def test_a_hang_is_stopped():
    with pytest.raises(TransientFault, match="step_timeout"):
        isolated(partial(time.sleep, 600), timeout=0.2)


def test_waiting_for_other_work_is_no_hang():
    isolated(calls.count_to_three)  # so that starting the child is not timed
    assert isolated(partial(calls.wait, 3), timeout=2) == "waited"


def test_progress_reaches_the_parent():
    seen = []
    with listening(lambda *report: seen.append(report)):
        assert isolated(calls.count_to_three) == [0, 1, 2]
    assert (seen[0], seen[-1]) == (("counting", 0, 3), ("counting", 3, 3))


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (BadInput("no such column"), BadInput, "no such column"),
        (ConnectionResetError("by s3://key:secret@bucket"), TransientFault, "by s3://bucket"),
        (MemoryError(), TransientFault, "MemoryError"),
        (OSError(errno.ESTALE, "Stale file handle"), TransientFault, "Stale"),
        (OSError(errno.ENOSPC, "No space"), StepFailed, "The disk is full"),
        (KeyError("x"), StepFailed, "KeyError"),
    ],
)
def test_errors_are_sorted_by_whether_a_retry_could_help(error, kind, message):
    with pytest.raises(kind, match=message) as caught:
        isolated(partial(calls.fail, error))
    assert caught.type is kind
    assert "secret" not in "".join(caught.value.__notes__)
