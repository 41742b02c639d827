"""Find and hash the files that a hook's arguments name."""

import glob
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from quantmill.config.hook import Hook
from quantmill.config.locations import is_url, locate
from quantmill.data.access import content_digest, digest_of_file, is_file, is_litter
from quantmill.errors import BadInput
from quantmill.store.hashing import value_digest

_OUR_OUTPUT = {"index.lock", "run.json", "latest.json"}  # these mark a cache, or a folder of runs
_LONGEST_PATH = 4096


def named_digests(hook: Hook) -> list[str]:
    """A hash of each file and folder that `args` name, at any depth, and `depends` does not."""
    texts = set(_texts(hook.model_dump(mode="json")["args"])) - set(hook.depends)
    places = [place for text in sorted(texts) for place in _places(text, hook.file.parent)]
    return [digest for place in places if (digest := _digest(place))]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)


def _places(text: str, folder: Path) -> list[str]:
    """A hook may take a path from where it runs or from where it lies, or as a pattern."""
    is_path = text == "." or any(map(str.isalnum, text))  # "/" and "*" are likelier separators
    if not is_path or len(text) > _LONGEST_PATH or not text.isprintable():
        return []
    places = dict.fromkeys(locate(text, start) for start in (Path.cwd(), folder))
    if "*" not in text or is_url(text):
        return list(places)
    return [match for place in places for match in sorted(glob.glob(place, recursive=True))]  # noqa: PTH207


def _digest(place: str) -> str | None:
    """None for what is no file that can be read: most arguments are only text."""
    if is_url(place):
        return _remote_digest(place)
    if os.path.isdir(place):  # noqa: PTH112 (it takes any text; Path does not)
        files = _inputs_under(place)
        return value_digest({os.path.relpath(file, place): _digest(file) for file in files})
    with suppress(BadInput):
        return digest_of_file(place) if is_file(place) else None
    return None


def _remote_digest(url: str) -> str | None:
    with suppress(Exception):  # it may be a database's, or one that the hook never opens
        is_service = url.startswith("http") and not posixpath.splitext(urlsplit(url).path)[1]
        return None if is_service else content_digest(url)
    return None


def _inputs_under(folder: str) -> Iterator[str]:
    """A project's folder may hold the cache and reports, which change with every run."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        if parent != folder and _OUR_OUTPUT.intersection(names):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not is_litter(name)]
        yield from (f"{parent}/{name}" for name in names if not is_litter(name))
