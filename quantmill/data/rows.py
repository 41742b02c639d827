"""What every reader yields."""

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from quantmill.config.data import DataConfig
from quantmill.errors import BadInput, did_you_mean

Row = dict[str, Any]
UNNAMED = "arr_0"  # numpy's name for an array that was given none


class Entry(NamedTuple):
    """A row that costs nothing to skip. Load it, if at all, before taking the next."""

    place: str  # such as "data.csv, line 7"
    load: Callable[[], Row]


def find_column(columns: Collection[str], name: str) -> str | None:
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def need_column(columns: Collection[str], name: str, place: str) -> str:
    if (column := find_column(columns, name)) is None:
        raise BadInput(f"{place} has {missing_column(columns, name)}")
    return column


def missing_column(columns: Collection[str], name: str) -> str:
    names = list(columns)
    listed = ", ".join(column[:40] for column in names[:25]) + (", ..." if names[25:] else "")
    return f"no column or array {name}; it has {listed or 'none'}.{did_you_mean(name, names)}"


def cell(row: Row, name: str, place: str) -> Any:
    return row[need_column(row, name, place)]


def paths_in(value: Any) -> list[str]:
    """What a cell holds, if that could be a path or a list of paths."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    return [path for item in items if (path := os.fspath(item).strip())]


def named_columns(config: DataConfig) -> list[str]:
    """The columns that the job asks for by name."""
    names = [config.label, config.group, config.image and config.image.column]
    if config.text:
        names += [config.text.column, config.text.pair]
    for source in config.inputs.values():
        names += source if isinstance(source, tuple) else [source]  # type: ignore[list-item]
    return [name for name in names if isinstance(name, str)]
