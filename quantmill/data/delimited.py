"""CSV and TSV, as spreadsheets and people save them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

from quantmill.data.access import open_text, suffix_of
from quantmill.data.rows import Entry
from quantmill.errors import BadInput

MAX_CELL_CHARACTERS = 1 << 24
_LINES_SEARCHED = 40  # for the header
_LINES_IN_A_TSV_CELL = 200
_DECIMAL = re.compile(r"\s*[-+]?\d+([,.])\d+([eE][-+]?\d+)?\s*")


class _Header(NamedTuple):
    names_found: int
    width: int
    delimiter: str
    line: int


def read_delimited(location: str, title: str, wanted: Collection[str]) -> Iterator[Entry]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with open_text(location) as file:
        top = list(islice(file, _LINES_SEARCHED))
        delimiters = "\t,;|" if suffix_of(location) == ".tsv" else ",;\t|"
        headers = (_find_header(top, delimiter, wanted) for delimiter in delimiters)
        header = max(headers, key=lambda header: (header.names_found, header.width))
        lines = chain(top[header.line :], file)
        records = _records(lines, header, title)
        _, names = next(records, (0, []))
        names = [name.strip() for name in names]
        if repeated := [name for name, uses in Counter(names).items() if name and uses > 1]:
            raise BadInput(f"{title} has the column {repeated[0]} twice. Rename one.")
        width = max((index + 1 for index, name in enumerate(names) if name), default=0)
        marks: dict[int, str] = {}
        for line, cells in records:
            if not any(map(str.strip, cells)) or (width > 1 and cells == names):
                continue
            place = f"{title}, line {line}"
            if len(cells) < width or any(map(str.strip, cells[len(names) :])):
                raise BadInput(
                    f"{place} has {len(cells)} cells where the header has {width}. Remove lines "
                    f"that are not samples, and put quotes around text with {header.delimiter!r}."
                )
            if header.delimiter == ";":  # the separator of locales that write 2,5 for 2.5
                cells = _with_decimal_commas(cells, marks, place)
            yield Entry(place, {n: c for n, c in zip(names, cells, strict=False) if n}.copy)


def _with_decimal_commas(cells: list[str], marks: dict[int, str], place: str) -> list[str]:
    """`marks` remembers each column's decimal mark: where both occur, one groups thousands."""
    for index, text in enumerate(cells):
        if number := _DECIMAL.fullmatch(text):
            if marks.setdefault(index, number[1]) != number[1]:
                raise BadInput(
                    f"{place}: {text} is ambiguous, for its column has both , and . in numbers. "
                    "Save them without thousands separators."
                )
            cells[index] = _Decimal(text) if number[1] == "," else text
    return cells


class _Decimal(str):
    """Text that, should a number be wanted, has a decimal comma."""

    def __float__(self) -> float:
        return float(self.replace(",", "."))


def _find_header(lines: list[str], delimiter: str, wanted: Collection[str]) -> _Header:
    """The first line with most of the wanted names, and as many cells as is usual below it."""
    wanted = {name.casefold() for name in wanted}
    rows = [_cells(line, delimiter) for line in lines]
    widths = Counter(len(row) for row in rows if row)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    found = [len(wanted.intersection(row)) for row in rows]
    line = max(range(len(rows)), key=lambda i: (found[i], len(rows[i]) >= usual), default=0)
    if not rows:
        return _Header(0, 0, delimiter, 0)
    return _Header(found[line], min(len(rows[line]), usual), delimiter, line)


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip().casefold() for cell in cells]
    # pandas and R leave the header of their first column, the row numbers, blank.
    return cells if cells[1:] and all(cells[1:]) else list(filter(None, cells))


def _records(lines: Iterator[str], header: _Header, title: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of the line on which it starts."""
    if header.delimiter == "\t":
        yield from _tabbed_records(lines, header.line + 1)
        return
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    start = header.line + 1
    try:
        for cells in reader:
            yield start, cells
            start = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f'{title}, line {start} cannot be read: {error}. Close every quote, and write "" for '
            "a quote inside one."
        ) from None


def _tabbed_records(lines: Iterator[str], start: int) -> Iterator[tuple[int, list[str]]]:
    """TSV files often hold bare quotes, so a quote that is not properly closed is only text."""
    while True:
        lines, ahead = tee(lines)
        reader = csv.reader(islice(ahead, _LINES_IN_A_TSV_CELL), delimiter="\t", strict=True)
        try:
            cells, used = next(reader, None), reader.line_num
        except csv.Error:
            cells, used = None, 1
        if not (taken := list(islice(lines, used))):
            return
        yield start, taken[0].rstrip("\r\n").split("\t") if cells is None else cells
        start += used
