"""Content-addressed results."""

from quantmill.store.entries import Entry, Miss, Store
from quantmill.store.hashing import file_digest, value_digest

__all__ = ["Entry", "Miss", "Store", "file_digest", "value_digest"]
