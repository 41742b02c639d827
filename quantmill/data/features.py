"""Put a table's columns in the order of a model's features, or ask for that order."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise

from quantmill.data.rows import find_column

# So many words are in alphabetical order by chance in one table of 24.
_SORTED_WORDS = 4
_NUMBER = re.compile(r"(\d+)")
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class UnknownOrder(Exception):
    """Its message completes "input x: "."""


def listed_columns(columns: Sequence[str], features: Sequence[str]) -> tuple[str, ...]:
    """The columns that the model's metadata names; none if the table calls them otherwise."""
    found = [find_column(columns, name) for name in features]
    if any(found) and not all(found):
        missing = ", ".join(name for name in features if not find_column(columns, name))
        raise UnknownOrder(
            f"the model's metadata lists the feature {missing}, which is no column. "
            "Add it, or name the columns in data.inputs."
        )
    return tuple(filter(None, found))


def in_feature_order(columns: Sequence[str], name: str, *, has_order: bool) -> tuple[str, ...]:
    """The columns that make up the input `name`. `has_order`: the format keeps that of columns."""
    by_number = sorted(columns, key=_natural)
    if len(columns) == 1 or (not has_order and _count_up(by_number)):
        return tuple(by_number)
    is_numbered = len(set(map(_stem, columns))) == 1
    if not has_order:
        doubt = "JSON objects have no order"
    elif list(columns) != by_number and (is_numbered or _is_sorted_as_text(columns)):
        doubt = "its numbered columns are out of numeric order"
    elif _is_sorted(columns) and len(_words(columns)) >= _SORTED_WORDS:
        doubt = "its columns are in alphabetical order, as if a tool had sorted them"
    else:
        return tuple(columns)
    line = order_request(name, by_number if is_numbered else columns)
    raise UnknownOrder(f"the order of its features is unknown, for {doubt}. {line}")


def order_request(name: str, columns: Sequence[str]) -> str:
    listed = ", ".join(map(_quoted, columns))
    return (
        "Under data, list the columns in the order that the model was trained on: "
        f"inputs: {{{_quoted(name)}: [{listed}]}}"
    )


def _natural(name: str) -> list[str | int]:
    """A key that puts f2 before f10."""
    pieces = _NUMBER.split(name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _stem(name: str) -> str:
    return _NUMBER.sub("#", name.casefold())


def _count_up(names: Sequence[str]) -> bool:
    """Whether they are f0, f1, f2 or the like, from 0 or 1 and with no gap."""
    numbers = [[int(number) for number in _NUMBER.findall(name)] for name in names]
    counts = ([[start + index] for index in range(len(names))] for start in (0, 1))
    return len(set(map(_stem, names))) == 1 and numbers in counts


def _is_sorted(names: Sequence[str]) -> bool:
    return list(names) in (sorted(names), sorted(names, key=str.casefold))


def _is_sorted_as_text(names: Sequence[str]) -> bool:
    """Whether sorting has put f10 before f2."""
    pairs = pairwise(names)
    return _is_sorted(names) and any(
        _stem(one) == _stem(other) and _natural(one) > _natural(other) for one, other in pairs
    )


def _words(names: Sequence[str]) -> set[str]:
    """The words that decide the names' order. Letters, as in a, b, c, only count columns."""
    each = [re.findall(r"[^\W\d_]{3,}", name.casefold()) for name in names]
    shared = set(each[0]).intersection(*each)
    own = ([word for word in words if word not in shared] for words in each)
    return {words[0] for words in own if words}


def _quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in _YAML_WORDS
    return name if is_plain else json.dumps(name, ensure_ascii=False)
