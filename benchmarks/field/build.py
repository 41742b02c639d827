"""Write field models and their samples: `python -m benchmarks.field.build DATA [NAME...]`."""

import sys
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.field import samples
from benchmarks.field.catalog import FIELD_MODELS
from benchmarks.jobs import write_job

GIVEN_ROWS = 64


def build(model, data):
    sample = getattr(samples, model.name)
    drawn = (sample(data, index, np.random.default_rng(index)) for index in count())
    given = [next(drawn) for _ in range(GIVEN_ROWS)]
    parts = {
        "data": given,
        "calibration": given[: GIVEN_ROWS // 2],
        "evaluation": given[GIVEN_ROWS // 2 :],
        "fresh": unseen(drawn, given, model.fresh_rows),
    }
    model.folder.mkdir(parents=True, exist_ok=True)
    for part, rows in parts.items():
        np.savez(model.rows(part), **{name: _column(rows, name) for name in rows[0]})
    write_job(model.job(), model.folder / "job.yaml")
    model.path.write_bytes(model.source.read())  # last, as it marks the folder as complete


def unseen(drawn, given, wanted):
    """The next `wanted` rows that repeat neither a given row nor each other."""
    seen, rows = set(map(_content, given)), []
    while len(rows) < wanted:
        row = next(drawn)
        if _content(row) not in seen:
            seen.add(_content(row))
            rows.append(row)
    return rows


def _content(row):
    return b"".join(array.tobytes() for array in row.values())


def _column(rows, name):
    column = np.stack([row[name] for row in rows])
    return column.astype(np.float32) if column.dtype.kind == "f" else column


if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    for name in names or FIELD_MODELS:
        build(FIELD_MODELS[name], Path(folder).resolve())
