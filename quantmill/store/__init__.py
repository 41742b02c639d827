"""Content-addressed results."""

from quantmill.store.entries import Entry, Miss, Store, open_store
from quantmill.store.hashing import file_digest, value_digest
from quantmill.store.hosts import alone, working

__all__ = [
    "Entry",
    "Miss",
    "Store",
    "alone",
    "file_digest",
    "open_store",
    "value_digest",
    "working",
]
