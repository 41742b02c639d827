"""Let as many steps compute at once as this host's cores and memory can carry."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from quantmill.concurrency import core_count
from quantmill.tasks.threads import TICK_S, raise_if_stopped

_PROCESS_BYTES = 400 << 20  # the interpreter and the libraries
_BYTES_PER_MODEL_BYTE = 8  # the graph, two sessions, activations and statistics
_ONE_CORE_MODEL_BYTES = 10 << 20  # below this, a step is mostly Python on one thread


@cache
def _memory_bytes() -> int:
    limits = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):  # a container sees the whole host's memory
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def share_of_host(model_bytes: int) -> float:
    """The part of the host, up to all of it, that a step on such a model is expected to fill."""
    of_memory = (_PROCESS_BYTES + _BYTES_PER_MODEL_BYTE * model_bytes) / _memory_bytes()
    # Two large steps overlap well, as each has phases on one thread; more only fight for cores.
    of_cores = 1 / (core_count() if model_bytes < _ONE_CORE_MODEL_BYTES else min(core_count(), 2))
    return min(1.0, max(of_memory, of_cores))


class Capacity:
    """Admits in order of arrival, so that small steps cannot starve a large one."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._taken: list[float] = []

    @contextmanager
    def admit(self, share: float) -> Iterator[None]:
        turn = object()
        with self._changed:
            self._queue.append(turn)
            try:
                while self._queue[0] is not turn or sum(self._taken) + share > 1.001:
                    raise_if_stopped()
                    self._changed.wait(TICK_S)
                self._taken.append(share)
            finally:
                self._queue.remove(turn)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._taken.remove(share)
                self._changed.notify_all()


HOST = Capacity()
