"""The names that text models give their inputs, and which of them marks padding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FIELDS = {
    "input_ids": ("input_ids", "ids", "tokens", "token_ids", "input_word_ids"),
    "attention_mask": ("attention_mask", "input_mask", "mask"),
    "token_type_ids": ("token_type_ids", "segment_ids", "input_type_ids", "type_ids"),
}
_FIELD_OF = {name: field for field, names in _FIELDS.items() for name in names}


def token_field(input_name: str) -> str | None:
    """input_ids, attention_mask or token_type_ids, if the name is a usual one for that."""
    return _FIELD_OF.get(input_name.lower().removesuffix(":0"))


def token_matrix(feeds: Mapping[str, Any], field: str) -> NDArray[Any] | None:
    """The [rows, tokens] input that holds a field of the encoding."""
    found = (v for name, v in feeds.items() if token_field(name) == field and np.ndim(v) == 2)
    return next(found, None)


def token_ids(feeds: Mapping[str, Any]) -> NDArray[Any] | None:
    """The [rows, tokens] ids of a text: by their name, or as the only input beside a mask."""
    ids = token_matrix(feeds, "input_ids")
    others = [feed for name, feed in feeds.items() if not token_field(name)]
    if ids is None and len(others) == 1 and (len(feeds) == 1 or "attention_mask" in feeds):
        (ids,) = others
    return ids if ids is not None and np.ndim(ids) == 2 and ids.dtype.kind in "iu" else None


def padding_mask(feeds: Mapping[str, Any]) -> NDArray[np.bool_] | None:
    """[rows, tokens], false on padding. Among other things, a mask may mean a missing value."""
    mask = token_matrix(feeds, "attention_mask")
    is_text = "attention_mask" in feeds or token_matrix(feeds, "input_ids") is not None
    return mask.astype(bool) if mask is not None and is_text else None
