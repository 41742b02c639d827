"""The fingerprint that version 0.1.0 wrote to run.json, for `verify` to compare with."""

import copy
from collections.abc import Iterator
from itertools import compress
from typing import Any

from quantmill.config.data import SOURCE_KEYS, DataConfig, Part
from quantmill.config.hook import Hook
from quantmill.data.fingerprint import hash_settings_files, named_files_digest, own_digest
from quantmill.data.hooks import declared_digest
from quantmill.data.rows import Entry
from quantmill.data.sources import Source
from quantmill.data.splits import by_position, is_split, ranks_of_rows, separate_parts
from quantmill.store.hashing import value_digest


def fingerprint_0_1(config: DataConfig, recorded: dict[str, Any], part: Part) -> str:
    """`recorded` is `data` as run.json has it: a dump of `config` would hold newer keys too."""
    skipped = {*SOURCE_KEYS, "holdout"}
    settings = {key: copy.deepcopy(value) for key, value in recorded.items() if key not in skipped}
    settings["limit"] = getattr(config.limit, part)
    if is_split(config, part):
        settings["split"] = [part, config.holdout, config.search is None]
    if part == "evaluation":
        settings["seen"] = [fingerprint_0_1(config, recorded, p) for p in separate_parts(config)]
    if config.predict:
        settings["predict"] = declared_digest(config.predict)
    for key in ("text", "image"):
        if getattr(config, key) and not settings.get(key):
            return ""  # it was set since, so the data is not the same
    hash_settings_files(settings, config)
    source = Source(config.source(part), config)
    if isinstance(source.origin, Hook):
        return value_digest([settings, "hook", declared_digest(source.origin), ""])
    return value_digest([settings, source.format, own_digest(source), _files_digest(source, part)])


def _files_digest(source: Source, part: Part) -> str:
    config = source.config
    columns = [c for c in source.file_columns if isinstance(source.first()[1][c], str)]
    if not columns:
        return ""
    entries: Iterator[Entry] = source.entries()
    if config.image or config.predict:
        ranks = ranks_of_rows(source.entries(), config, part)
        entries = compress(entries, by_position(ranks, config, part, source.title))
    return named_files_digest(entries, columns, is_optional=False)
