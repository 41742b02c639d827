"""Longer and shorter copies of the data's tables."""

import csv
from itertools import cycle, islice

from benchmarks.inputs import read_rows


def write_rows(rows, path, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def resized(table, count, path):
    """`count` rows of `table`, which starts over if it has too few."""
    rows = read_rows(table)
    if "image" in rows[0]:
        rows = [row | {"image": str(table.parent / row["image"])} for row in rows]
    return write_rows(list(islice(cycle(rows), count)), path)


def shortened(data, count, folder):
    """A data folder like `data`, with `count` rows in each table."""
    for part in ("calibration", "evaluation"):
        for table in data.glob(f"*/{part}.csv"):
            resized(table, count, folder / table.relative_to(data))
    return folder
