"""A hash of all that decides a part's samples. It imports nothing heavy."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import xxhash

from quantmill.config.data import SOURCE_KEYS, DataConfig, Part
from quantmill.config.hook import Hook
from quantmill.data.access import (
    content_digest,
    digest_of_file,
    files_under,
    model_type_beside,
    settings_file,
)
from quantmill.data.hooks import hook_digest
from quantmill.data.rows import Entry, paths_in
from quantmill.data.sources import Source
from quantmill.data.splits import (
    by_position,
    is_compared_whole,
    is_split,
    ranks_of_rows,
    separate_parts,
    split_parts,
)
from quantmill.errors import BadInput
from quantmill.store.hashing import engine_digest, value_digest
from quantmill.store.hosts import host_folder

__all__ = ["fingerprint", "hook_digest"]


def fingerprint(config: DataConfig | None, part: Part) -> str:
    """Content counts; where the files lie does not."""
    if config is None:
        return ""
    choice: dict[str, Any] = {"limit": getattr(config.limit, part)}
    if is_split(config, part):
        choice["split"] = [part, config.holdout, config.search is None, config.limit.evaluation]
    if part == "evaluation":  # it leaves out the rows that these hold
        others = separate_parts(config) + (split_parts(config) if config.limit.evaluation else [])
        choice["seen"] = [fingerprint(config, other) for other in others]
    return value_digest([choice, rows_digest(Source(config.source(part), config), part)])


def rows_digest(source: Source, part: Part) -> str:
    """Hash the rows that a part is chosen from, and all that turns them into feeds."""
    config = source.config
    settings = config.model_dump(mode="json", exclude={*SOURCE_KEYS, "holdout", "limit"})
    hash_settings_files(settings, config)
    if config.image and config.image.preprocessor:
        preprocessor = settings_file(config.image.preprocessor, "preprocessor_config.json")
        settings["model_type"] = model_type_beside(preprocessor)
    if config.predict:
        settings["predict"] = hook_digest(config.predict)
    if isinstance(source.origin, Hook):
        return value_digest([settings, _yielded_digest(source, source.origin, part, settings)])
    return value_digest([settings, source.format, own_digest(source), _files_digest(source, part)])


def hash_settings_files(settings: dict[str, Any], config: DataConfig) -> None:
    """Replace the locations in dumped settings with hashes of what lies there."""
    if isinstance(config.classes, str):
        settings["classes"] = digest_of_file(settings_file(config.classes, "config.json"))
    if config.text:
        tokenizer = settings_file(config.text.tokenizer, "tokenizer.json")
        settings["text"]["tokenizer"] = digest_of_file(tokenizer)
    if config.image and config.image.preprocessor:
        preprocessor = settings_file(config.image.preprocessor, "preprocessor_config.json")
        settings["image"]["preprocessor"] = digest_of_file(preprocessor)


def own_digest(source: Source) -> str:
    assert isinstance(source.origin, str)
    if source.format == "folder" and source.file_columns:  # only the images in use are read
        return value_digest(files_under(source.origin))
    return content_digest(source.origin)


def _yielded_digest(source: Source, hook: Hook, part: Part, settings: object) -> list[str]:
    """Only running a hook shows whether it yields paths, so the host notes one that does not."""
    code = hook_digest(hook)
    note = host_folder() / f"no-paths-{value_digest([engine_digest(), code, settings])}"
    if note.exists():
        return [code, ""]
    if not source.may_name_files:
        with suppress(OSError):
            note.touch()
    return [code, _files_digest(source, part)]


def _files_digest(source: Source, part: Part) -> str:
    """Of the files that are named by the rows that the part uses, or compares its own with."""
    if not source.file_columns:
        return ""
    config = source.config
    entries: Iterator[Entry] = source.entries()
    if config.image or config.predict:  # else a row may be a batch, which only the model can tell
        ranks = ranks_of_rows(source.entries(), config, part)
        if not is_compared_whole(config, part, len(ranks)):
            entries = compress(entries, by_position(ranks, config, part, source.title))
    # What a rows hook yields for a predict hook is for those two to agree on.
    is_optional = source.format == "hook" and config.predict is not None
    return named_files_digest(entries, source.file_columns, is_optional=is_optional)


def named_files_digest(entries: Iterable[Entry], columns: list[str], *, is_optional: bool) -> str:
    digest = xxhash.xxh3_128()
    for place, load in entries:
        row = load()
        for column in columns:
            paths = paths_in(row.get(column))
            if not (paths or is_optional or row.get(column) == []):
                raise BadInput(f"{place} has no {column}. Name a file, or remove the row.")
            for path in paths:
                try:
                    digest.update(digest_of_file(path).encode())
                except BadInput as error:
                    if not is_optional:
                        raise BadInput(f"{place}: {error}") from None
    return digest.hexdigest()
