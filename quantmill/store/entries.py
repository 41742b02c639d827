"""The store: one folder per result, written atomically and verified when read.

`entries/<key>/entry.json` names a folder beside it by the hash of the files inside. So a result
that is computed again never changes the bytes behind a path that a reader already holds.
"""

import errno
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from quantmill.errors import BadInput, is_disk_full
from quantmill.progress import waiting
from quantmill.store.hashing import engine_digest, file_digest, value_digest
from quantmill.store.hosts import resting, working
from quantmill.store.leases import lease, live_leases

MANIFEST = "entry.json"


class Miss(Exception):
    """A store that serves only hits was asked to compute something."""


@dataclass(frozen=True)
class Entry:
    folder: Path
    value: Any  # what the builder returned, as JSON
    files: dict[str, str]  # name -> content hash

    @property
    def digest(self) -> str:
        return value_digest([self.value, self.files])


@dataclass(frozen=True)
class Store:
    root: Path
    hits_only: bool = False
    since: float = 0.0  # results made before this time are computed again

    def key(self, step: str, **parts: object) -> str:
        """Name the result that `step` makes from `parts`, with this engine."""
        return f"{step}-{value_digest([engine_digest(), parts])}"

    def get(self, key: str) -> Entry | None:
        home = self.root / "entries" / key
        try:
            with self.index_lock():
                os.utime(home)  # marks it as in use, for pruning
            seal, body = (home / MANIFEST).read_text().split("\n")
            if seal != value_digest([key, body]):
                return None
            entry, made = _read_manifest(home, body)
            intact = made >= self.since and all(
                file_digest(entry.folder / name) == digest for name, digest in entry.files.items()
            )
        except (OSError, ValueError):
            return None
        return entry if intact else None

    @contextmanager
    def computing(self, key: str) -> Iterator[None]:
        """Hold this around costly work, so that other processes wait and reuse it."""
        if self.hits_only:
            raise Miss(key)
        lock = FileLock(self.root / "locks" / key)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            with resting(), waiting():
                held = lock.acquire()
        with held, working():
            yield

    def put(self, key: str, build: Callable[[Path], Any]) -> Entry:
        """Store the files that `build` writes into a folder, and the JSON that it returns."""
        home = self.root / "entries" / key
        with self.scratch() as scratch:
            staged = scratch / "entry"
            staged.mkdir()
            value = build(staged)
            files = {path.name: file_digest(path) for path in sorted(staged.iterdir())}
            made = max(time.time(), self.since)  # another host's clock may have set `since`
            body = json.dumps({"value": value, "files": files, "made": made})
            (scratch / MANIFEST).write_text(f"{value_digest([key, body])}\n{body}")
            entry, _ = _read_manifest(home, body)
            with self.index_lock():
                entry.folder.mkdir(parents=True, exist_ok=True)
                for name in files:
                    (staged / name).replace(entry.folder / name)
                (scratch / MANIFEST).replace(home / MANIFEST)
        return entry

    def fetch(self, key: str, build: Callable[[Path], Any]) -> Entry:
        """The stored result, computed first if need be."""
        if entry := self.get(key):
            return entry
        with self.computing(key):
            return self.get(key) or self.put(key, build)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's disk."""
        with lease(self.root / "leases") as name:
            folder = self.root / "scratch" / name
            folder.mkdir(parents=True)
            try:
                yield folder
            except Exception as error:
                # Native writers report a full disk in words of their own, with no error number.
                if not is_disk_full(error) and shutil.disk_usage(folder).free < 1 << 16:
                    raise OSError(errno.ENOSPC, "No space left", str(self.root)) from error
                raise
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Hold this around a run: pruning then spares every entry that the run reads or makes."""
        with lease(self.root / "leases"):
            self.sweep()
            yield

    def sweep(self) -> None:
        """Remove the scratch folders that killed processes left."""
        folders = list(self.root.glob("scratch/*"))  # first, as a folder is younger than its lease
        live = {path.name for path in live_leases(self.root / "leases")}
        for folder in folders:
            if folder.name not in live:
                shutil.rmtree(folder, ignore_errors=True)

    def index_lock(self) -> FileLock:
        """Held for the moment in which an entry is marked, added or removed."""
        return FileLock(self.root / "index.lock", poll_interval=0.002)


def _read_manifest(home: Path, body: str) -> tuple[Entry, float]:
    fields = json.loads(body)
    folder = home / value_digest(fields["files"])[:16]
    return Entry(folder, fields["value"], fields["files"]), fields["made"]


def open_store(folder: os.PathLike[str] | str | None = None, refresh: bool = False) -> Store:
    """The store in `folder`, or else the user's default one. `refresh` ignores what it holds."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    chosen = folder or os.environ.get("QUANTMILL_CACHE") or caches / "quantmill"
    root = Path(chosen).expanduser().resolve()
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    if not (root.is_dir() and os.access(root, os.W_OK)):
        raise BadInput(f"The cache {root} is not a folder that you can write to. Choose another.")
    return Store(root, since=time.time() if refresh else 0.0)
