"""JSON Lines, plain text and Parquet."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from quantmill.data.access import blaming, open_binary, open_text
from quantmill.data.rows import Entry, Row
from quantmill.errors import BadInput

_PARQUET_ROWS = 16  # read at once; a row may hold an image


def read_json_lines(location: str, title: str) -> Iterator[Entry]:
    for place, line in _lines(location, title):
        yield Entry(place, partial(_parse_object, line, place))


def read_text_lines(location: str, title: str, column: str) -> Iterator[Entry]:
    for place, line in _lines(location, title):
        yield Entry(place, {column: line}.copy)


def _lines(location: str, title: str) -> Iterator[tuple[str, str]]:
    with open_text(location) as file:
        for number, line in enumerate(file, 1):
            if text := line.strip():
                yield f"{title}, line {number}", text


def _parse_object(line: str, place: str) -> Row:
    cure = "Write one JSON object on each line."
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{place} cannot be read: {getattr(error, 'msg', error)}. {cure}") from None
    if not isinstance(row, dict):
        raise BadInput(f"{place} is not an object. {cure}")
    return row


def read_parquet(location: str, title: str) -> Iterator[Entry]:
    import pyarrow.parquet as pq

    with open_binary(location) as file, blaming(title, "Write the Parquet file again."):
        # With a buffer, pages are read one at a time; without, a whole row group at once.
        table = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        number = 0
        for batch in table.iter_batches(_PARQUET_ROWS, use_threads=False):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for index in range(batch.num_rows):
                number += 1
                yield Entry(f"{title}, row {number}", partial(_parquet_row, columns, index))


def _parquet_row(columns: dict[str, Any], index: int) -> Row:
    return {name: _parquet_value(column[index]) for name, column in columns.items()}


def _parquet_value(scalar: Any) -> Any:
    import numpy as np
    from pyarrow import ListScalar, types

    items = scalar.values if isinstance(scalar, ListScalar) else None
    if items is None or items.null_count:
        return scalar.as_py()
    if types.is_floating(items.type) or types.is_integer(items.type):
        return np.from_dlpack(items)  # no Python object for each number, and no pandas
    return [_parquet_value(item) for item in items]
