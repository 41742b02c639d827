"""Long loops say how far they are; whoever started the work decides how to show it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int | None], None]  # description, done, total

WAITING = "waiting for other work"

_listener: ContextVar[Listener] = ContextVar("progress", default=lambda *_: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items. The last report has `done == total`."""
    report, done = _listener.get(), 0
    report(description, done, total)
    for done, item in enumerate(items, 1):
        yield item
        report(description, done, total)
    if done != total:
        report(description, done, done)


@contextmanager
def activity(description: str) -> Iterator[None]:
    """Report work that has no parts to count."""
    report = _listener.get()
    report(description, 0, None)
    try:
        yield
    finally:
        report(description, 1, 1)


def waiting() -> AbstractContextManager[None]:
    """Time spent in this block is another process's, and does not count against a step's limit."""
    return activity(WAITING)


def current_listener() -> Listener:
    return _listener.get()
