"""Import large libraries, and build large graphs, faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collector() -> Iterator[None]:
    """These make many objects and free few, so collecting meanwhile only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def building_graph() -> Iterator[None]:
    """A graph is all cycles: costly to scan while it grows, and holding its weights once dead."""
    with without_collector():
        yield
        gc.collect(0)  # all that was made meanwhile is still in the youngest generation
