"""Do several things at once, and stop them all promptly on Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

TICK_S = 0.1  # a thread that waits looks this often whether it should stop
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())


def raise_if_stopped() -> None:
    """Only the main thread receives signals; the others learn of them here."""
    if any(stop.is_set() for stop in _stops.get()):
        raise KeyboardInterrupt


def map_at_once(function: Callable[[T], R], items: Sequence[T], at_once: int) -> list[R]:
    """Like `map`, in threads that see the caller's flow run and settings."""
    if min(at_once, len(items)) <= 1:
        return [function(item) for item in items]
    stop = threading.Event()

    def apply(item: T) -> R:
        _stops.set((*_stops.get(), stop))
        raise_if_stopped()
        return function(item)

    with ThreadPoolExecutor(at_once) as pool:
        try:
            futures = [pool.submit(copy_context().run, apply, item) for item in items]
            return [future.result() for future in futures]
        finally:
            stop.set()
