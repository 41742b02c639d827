"""Read a field model's samples as feeds."""

import numpy as np


def read_feeds(model, file):
    """One feed for each row. A row is either a whole input, or one that lacks the batch axis."""
    import onnx

    inputs = onnx.load(model.path).graph.input
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in inputs}
    with np.load(file) as saved:
        columns = {name: saved[name] for name in saved}

    def cell(name, index):
        column = columns[name]
        return np.asarray(column[index]) if column.ndim > ranks[name] else column[index : index + 1]

    length = len(next(iter(columns.values())))
    return [{name: cell(name, index) for name in columns} for index in range(length)]
