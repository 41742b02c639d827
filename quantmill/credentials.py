"""Keep the secrets that URLs can hold out of reports, logs and metadata."""

import re

# A password may hold a slash, as AWS's do, so only digits before one mean a port.
_USER = re.compile(r"(?<=://)[^\s/:\"'\\]*(?::(?!:|\d+/)[^\s@\"'\\]*)?@(?:[^\s/@\"'\\]*@)*")
_QUERY = re.compile(r"(://[^\s?\"'\\]*)\?[^\s\"'\\=]*=[^\s\"'\\]*")


def redact(text: str) -> str:
    """Drop the user, password and query (a signature, often) of every URL in `text`."""
    return _QUERY.sub(r"\1", _USER.sub("", text))
