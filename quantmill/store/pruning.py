"""See what the store holds, and make room, while runs are going."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from quantmill.store.entries import Store
from quantmill.store.leases import live_leases


@dataclass(frozen=True)
class Usage:
    key: str
    size_bytes: int
    last_used: float

    @property
    def step(self) -> str:
        return self.key.rpartition("-")[0]


def survey(store: Store) -> list[Usage]:
    """Every entry, the least recently used first."""
    found = []
    for home in store.root.glob("entries/*"):
        with suppress(FileNotFoundError):  # pruned or replaced meanwhile
            size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
            found.append(Usage(home.name, size, home.stat().st_mtime))
    return sorted(found, key=lambda usage: usage.last_used)


def prune(
    store: Store, max_bytes: float = float("inf"), max_age_s: float = float("inf")
) -> list[Usage]:
    """Remove entries, the least recently used first, but none that a live run may rely on."""
    store.sweep()
    entries, removed = survey(store), []
    excess = sum(usage.size_bytes for usage in entries) - max_bytes
    for usage in entries:
        if (excess > 0 or usage.last_used < time.time() - max_age_s) and _remove(store, usage):
            removed.append(usage)
            excess -= usage.size_bytes
    return removed


def _remove(store: Store, usage: Usage) -> bool:
    home, lock = store.root / "entries" / usage.key, store.root / "locks" / usage.key
    with store.index_lock():
        try:
            if home.stat().st_mtime >= _oldest_lease_time(store.root / "leases"):
                return False
        except FileNotFoundError:
            return False
        shutil.rmtree(home)  # in place: a full disk has no room for a folder to move it into
    with suppress(Timeout), FileLock(lock, blocking=False):
        lock.unlink()
    return True


def _oldest_lease_time(folder: Path) -> float:
    times = [float("inf")]
    for path in live_leases(folder):
        with suppress(FileNotFoundError):
            times.append(path.stat().st_mtime)
    return min(times)
