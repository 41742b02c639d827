"""Keep our other work off the host's cores while latency is measured.

A process holds a lease while it works. To be alone is to shut the gate through which leases are
taken, and to wait for those that are held. The files are in the temporary folder, not in a store,
as runs with different stores share the cores all the same.
"""

import getpass
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from quantmill.progress import waiting
from quantmill.store.leases import lease, live_leases

_mutex = threading.Lock()
_blocks: Counter[str] = Counter()  # how many `working` and `resting` blocks this process is in
_held: list[ExitStack] = []  # this process's lease, if it has one


@cache
def host_folder() -> Path:
    """Where this user's processes on this host leave word for one another."""
    folder = Path(tempfile.gettempdir()) / f"quantmill-{getpass.getuser()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@cache
def _gate() -> FileLock:
    return FileLock(host_folder() / "gate", poll_interval=0.01)


@contextmanager
def _through_gate() -> Iterator[None]:
    try:
        held = _gate().acquire(timeout=0.1)
    except Timeout:
        with waiting():
            held = _gate().acquire()
    with held:
        yield


def _count(kind: str, change: int) -> None:
    with _mutex:
        _blocks[kind] += change
        busy = _blocks["working"] > 0 and _blocks["resting"] == 0
        if busy and not _held:
            with _through_gate():
                stack = ExitStack()
                stack.enter_context(lease(host_folder() / "working"))
                _held.append(stack)
        elif _held and not busy:
            _held.pop().close()


@contextmanager
def _counted(kind: str) -> Iterator[None]:
    try:
        _count(kind, +1)
        yield
    finally:
        _count(kind, -1)


def working() -> AbstractContextManager[None]:
    """Wait for any timing on this host to end, and hold off the next until the block ends."""
    return _counted("working")


def resting() -> AbstractContextManager[None]:
    """Suspend `working` while waiting for another process, which may be waiting for quiet."""
    return _counted("resting")


@contextmanager
def alone() -> Iterator[None]:
    """Wait until no other step runs on this host, and let none start until the block ends."""
    with resting(), _through_gate():
        if live_leases(host_folder() / "working"):
            with waiting():
                while live_leases(host_folder() / "working"):
                    time.sleep(0.02)
        yield
