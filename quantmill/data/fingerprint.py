"""A hash of all that decides a part's samples. It imports nothing heavy."""

from itertools import compress

import xxhash

from quantmill.config.data import SOURCE_KEYS, DataConfig, Part
from quantmill.config.hook import Hook
from quantmill.data.access import content_digest, digest_of_file, files_under, settings_file
from quantmill.data.hooks import hook_digest
from quantmill.data.sources import Source
from quantmill.data.splits import choose_rows, is_split, separate_parts
from quantmill.errors import BadInput
from quantmill.store.hashing import value_digest

__all__ = ["fingerprint", "hook_digest"]


def fingerprint(config: DataConfig | None, part: Part) -> str:
    """Content counts; where the files lie does not."""
    if config is None:
        return ""
    settings = config.model_dump(mode="json", exclude={*SOURCE_KEYS, "holdout"})
    settings["limit"] = getattr(config.limit, part)
    if is_split(config, part):
        settings["split"] = [part, config.holdout, config.search is None]
    if part == "evaluation":  # it leaves out the rows that these hold
        settings["seen"] = [fingerprint(config, other) for other in separate_parts(config)]
    if config.predict:
        settings["predict"] = hook_digest(config.predict)
    if isinstance(config.classes, str):
        settings["classes"] = digest_of_file(settings_file(config.classes, "config.json"))
    if config.text:
        tokenizer = settings_file(config.text.tokenizer, "tokenizer.json")
        settings["text"]["tokenizer"] = digest_of_file(tokenizer)
    if config.image and config.image.preprocessor:
        preprocessor = settings_file(config.image.preprocessor, "preprocessor_config.json")
        settings["image"]["preprocessor"] = digest_of_file(preprocessor)
    source = Source(config.source(part), config)
    return value_digest([settings, source.format, _own_digest(source), _files_digest(source, part)])


def _own_digest(source: Source) -> str:
    if isinstance(source.origin, Hook):
        return hook_digest(source.origin)
    if source.format == "folder" and source.file_columns:  # only the images in use are read
        return value_digest(files_under(source.origin))
    return content_digest(source.origin)


def _files_digest(source: Source, part: Part) -> str:
    """Of the files that the rows name. Those that a rows hook names belong in its `depends`."""
    if source.format == "hook" or not source.file_columns:
        return ""
    config, entries = source.config, source.entries()
    if config.image or config.predict:  # else a row may be a batch, which only the model can tell
        entries = compress(entries, choose_rows(source.entries(), config, part, source.title))
    digest = xxhash.xxh3_128()
    for place, load in entries:
        row = load()
        for column in source.file_columns:
            if not (isinstance(row.get(column), str) and row[column].strip()):
                raise BadInput(f"{place} has no {column}. Name a file, or remove the row.")
            try:
                digest.update(digest_of_file(row[column]).encode())
            except BadInput as error:
                raise BadInput(f"{place}: {error}") from None
    return digest.hexdigest()
