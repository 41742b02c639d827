"""The store: one folder per result, written atomically and verified when read."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from quantmill.store.hashing import engine_digest, file_digest, value_digest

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

    def key(self, step: str, **parts: object) -> str:
        """Name the result that `step` makes from `parts`, with this engine."""
        return f"{step}-{value_digest([engine_digest(), parts])}"

    def get(self, key: str) -> Entry | None:
        folder = self.root / "entries" / key
        try:
            entry = Entry(folder, **json.loads((folder / MANIFEST).read_bytes()))
            intact = all(file_digest(folder / name) == sum_ for name, sum_ in entry.files.items())
        except (OSError, ValueError, TypeError):
            return None
        return entry if intact else None

    @contextmanager
    def computing(self, key: str) -> Iterator[None]:
        """Hold this around costly work, so that other processes wait and reuse it."""
        if self.hits_only:
            raise Miss(key)
        with FileLock(self.root / "locks" / key):
            yield

    def put(self, key: str, build: Callable[[Path], Any]) -> Entry:
        """Store the files that `build` writes into a folder, and the JSON that it returns."""
        folder = self.root / "entries" / key
        folder.parent.mkdir(parents=True, exist_ok=True)
        with self.scratch() as scratch:
            staged = scratch / "entry"
            staged.mkdir()
            value = build(staged)
            files = {path.name: file_digest(path) for path in sorted(staged.iterdir())}
            manifest = json.dumps({"value": value, "files": files})
            (staged / MANIFEST).write_text(manifest)
            shutil.rmtree(folder, ignore_errors=True)
            staged.rename(folder)
        return Entry(folder, **json.loads(manifest))

    def fetch(self, key: str, build: Callable[[Path], Any]) -> Entry:
        """The stored result, computed first if need be."""
        if entry := self.get(key):
            return entry
        with self.computing(key):
            return self.get(key) or self.put(key, build)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's disk."""
        (self.root / "scratch").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root / "scratch") as folder:
            yield Path(folder)
