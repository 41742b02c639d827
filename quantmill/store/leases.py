"""A lease shows that its holder is alive. The system ends it when the holder dies, however."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


def _guard(folder: Path) -> FileLock:
    """Between making a lease's file and locking it, the lease would pass for a dead one."""
    return FileLock(folder.with_suffix(".guard"), poll_interval=0.002)


@contextmanager
def lease(folder: Path) -> Iterator[str]:
    """Hold a new lease in `folder`, and yield its name."""
    name = f"{os.getpid()}-{uuid.uuid4().hex[:12]}"
    lock = FileLock(folder / name, thread_local=False)
    with _guard(folder):
        lock.acquire()
    try:
        yield name
    finally:
        (folder / name).unlink(missing_ok=True)
        lock.release()


def live_leases(folder: Path) -> list[Path]:
    """The leases that are held now. Those of dead holders are removed."""
    live = []
    with _guard(folder):
        for path in folder.glob("*"):
            try:
                with FileLock(path, blocking=False), suppress(FileNotFoundError):
                    path.unlink()
            except Timeout:
                live.append(path)
    return live
