"""One set of samples, in whatever form, as a stream of rows."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from quantmill.config.data import DataConfig
from quantmill.config.hook import Hook
from quantmill.config.locations import is_url, locate
from quantmill.credentials import redact
from quantmill.data.access import beside, is_file, is_folder, open_binary, suffix_of
from quantmill.data.delimited import read_delimited
from quantmill.data.folders import read_folder
from quantmill.data.hooks import load_hook, running
from quantmill.data.rows import Entry, Row, find_column, named_columns, paths_in
from quantmill.data.tables import read_json_lines, read_parquet, read_text_lines
from quantmill.errors import BadInput

SPOOLED = " (from Python)"  # ends the name of a temporary file, whose path would tell users nothing
_JSON = (".jsonl", ".ndjson")
_FILE_NAME = re.compile(r".{1,1000}\.[A-Za-z]\w{0,4}\s*")


@dataclass(frozen=True)
class Source:
    origin: str | Hook
    config: DataConfig
    inputs: list[str] = field(default_factory=list)  # the model's, where they are known

    @cached_property
    def title(self) -> str:
        if isinstance(self.origin, Hook):
            return self.origin.call
        stem = posixpath.basename(self.origin).partition(".")[0]
        return stem if stem.endswith(SPOOLED) else redact(self.origin)

    @cached_property
    def format(self) -> str:
        """hook, folder, or the file's suffix."""
        if isinstance(self.origin, Hook):
            return "hook"
        return "folder" if is_folder(self.origin) else suffix_of(self.origin)

    @property
    def has_order(self) -> bool:
        """Whether the order of a row's columns means anything."""
        return self.format not in _JSON

    def changed(self) -> BadInput:
        return BadInput(f"{self.title} changed while it was read. It must give the same rows.")

    def entries(self) -> Iterator[Entry]:
        """The rows, with the paths in them made absolute."""
        return map(self._located, self._read()) if self.file_columns else self._read()

    def first(self) -> tuple[str, Row]:
        """A typical row, and its place."""
        place, load = self._located(self._first)
        return place, load()

    @cached_property
    def _first(self) -> Entry:
        for place, load in self._read():
            return Entry(place, load().copy)
        raise BadInput(f"{self.title} has no samples. Add some, or name another file.")

    @cached_property
    def file_columns(self) -> list[str]:
        """The columns whose cells name other files."""
        config = self.config
        names_arrays = self.format in (".csv", ".tsv", *_JSON, "hook")
        if not (config.image or config.predict or names_arrays):  # spare the imports of a reader
            return []
        row = self._first.load()
        image = find_column(row, config.image.column if config.image else "image")
        if self.format == "folder":
            return [image] if image and isinstance(row[image], str) else []
        words = [config.label, config.group]
        words += [config.text.column, config.text.pair] if config.text else []
        skipped = {find_column(row, name) for name in words if name}

        def names_files(column: str, value: Any) -> bool:
            if config.image and column == image:
                return isinstance(value, str | os.PathLike)
            if not (paths := paths_in(value)):
                return False
            if suffix_of(paths[0]) == ".npy" and not isinstance(value, list | tuple):
                return True
            could = isinstance(value, os.PathLike) or _FILE_NAME.fullmatch(paths[0])
            return bool(config.predict and could) and is_file(self._location(paths[0]))

        return [c for c, value in row.items() if c not in skipped and names_files(c, value)]

    @property
    def may_name_files(self) -> bool:
        """Whether a cell names a file, or would if that file existed."""
        paths = (path for value in self._first.load().values() for path in paths_in(value))
        return bool(self.file_columns) or any(map(_FILE_NAME.fullmatch, paths))

    @property
    def _folder(self) -> str:
        if isinstance(self.origin, Hook):
            return str(self.origin.file.parent)
        return posixpath.dirname(self.origin.partition("?")[0])

    def _location(self, name: str) -> str:
        """A path is relative to its set. One from a hook may be so to the working directory."""
        location = beside(self._folder, name)
        if self.format != "hook" or is_url(location) or is_file(location):
            return location
        return str(locate(name)) if is_file(locate(name)) else location

    def _absolute(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._absolute(item) for item in value]
        if not paths_in(value):
            return value
        location = self._location(os.fspath(value))
        return location if isinstance(value, str) else Path(location)

    def _located(self, entry: Entry) -> Entry:
        def load() -> Row:
            row = entry.load()
            for column in self.file_columns:
                if paths_in(row.get(column)):
                    row[column] = self._absolute(row[column])
            return row

        return entry if self.format == "folder" else Entry(entry.place, load)

    def _read(self) -> Iterator[Entry]:
        origin, title, config = self.origin, self.title, self.config
        if isinstance(origin, Hook):
            return self._from_hook(origin)
        match self.format:
            case "folder":
                return read_folder(origin, title, config, self.inputs)
            case ".csv" | ".tsv":
                return read_delimited(origin, title, named_columns(config))
            case ".jsonl" | ".ndjson":
                return read_json_lines(origin, title)
            case ".parquet" | ".pq":
                return read_parquet(origin, title)
            case ".txt":
                return read_text_lines(origin, title, config.text.column if config.text else "text")
            case ".npy" | ".npz":
                from quantmill.data.arrays import read_array_rows

                return read_array_rows(origin, title, [*named_columns(config), *self.inputs])
        open_binary(origin).close()  # a wrong path is likelier than a wrong format
        raise BadInput(
            f"{title} is not in a known format. Give a folder; a .csv, .tsv, .jsonl, .parquet, "
            ".txt, .npy or .npz file; or a hook that reads it."
        )

    @cached_property
    def _function(self) -> Callable[..., Any]:
        assert isinstance(self.origin, Hook)
        return load_hook(self.origin)

    def _from_hook(self, hook: Hook) -> Iterator[Entry]:
        with running(hook):
            rows = iter(self._function())
        end, number = object(), 0
        while True:
            with running(hook):
                row = next(rows, end)
            if row is end:
                return
            number += 1
            place = f"{self.title}, row {number}"
            if not isinstance(row, Mapping):
                raise BadInput(f"{place} is a {type(row).__name__}. Yield a dict for each sample.")
            yield Entry(place, dict(row).copy)
