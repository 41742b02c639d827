"""Know a row again in another set, so that evaluation can leave out what calibration saw."""

from collections.abc import Collection

import xxhash

from quantmill.config.locations import is_url
from quantmill.data.access import digest_of_file
from quantmill.data.rows import Row


def identity(row: Row, ignored: Collection[str | None], files: Collection[str]) -> int:
    """A hash of a row's content. A copy of a local file is the same as the file."""
    digest = xxhash.xxh3_64()
    for column in sorted(set(row) - set(ignored), key=str):
        value = row[column]
        if column in files and isinstance(value, str) and not is_url(value):
            value = digest_of_file(value)
        digest.update(_content(value) + b"\0")
    return digest.intdigest()


def _content(value: object) -> bytes:
    if isinstance(value, list) and value and hasattr(value[0], "tobytes"):
        return b"".join(map(_content, value))  # the repr of a long array leaves most of it out
    return bytes(value.tobytes()) if hasattr(value, "tobytes") else repr(value).encode()
