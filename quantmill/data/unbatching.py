"""Rows that hold a batch each, as a loader yields them, become one row for each sample."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from quantmill.data.feeds import Feeder
from quantmill.data.rows import Entry, Row
from quantmill.data.tensors import fixed_length
from quantmill.errors import BadInput
from quantmill.graph.records import Interface, TensorInfo

_BATCH_AXIS = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)
_NAMELESS_AXIS = re.compile(r"|unk__\d+|[su]\d+|.*_dim_?0")  # what exporters make up


def batched_columns(feeder: Feeder, interface: Interface, row: Row, label: str | None) -> list[str]:
    """The columns to take apart along axis 0; none unless that axis is surely the batch's.

    It may as well be time, or a graph's nodes, and then a slice of a feed is no sample.
    """
    inputs = [feeder.infos[name] for name in feeder.columns if feeder.infos[name].shape != ()]
    columns = [feeder.columns[info.name] for info in inputs]
    if feeder.pictures or feeder.tokens or feeder.config.predict or not inputs:
        return []
    if not all(info.name in feeder.whole for info in inputs):
        return []
    names = [c for c in columns if isinstance(c, str) and not isinstance(row[c], str)]
    lengths = {np.shape(row[name])[:1] for name in names}
    if len(names) != len(columns) or len(lengths) != 1:
        return []
    (length,) = lengths
    has_label_each = label is not None and np.shape(row[label])[:1] == length != (1,)
    outputs = [info for info in interface.outputs if info.shape is not None]
    batch = fixed_length(inputs[0], 0)
    outputs_follow = all(info.shape and fixed_length(info, 0) == batch for info in outputs)
    if not has_label_each and not (outputs_follow and all(map(_has_batch_axis, inputs))):
        return []
    others = [c for c in row if c not in columns and np.shape(row[c])[:1] == length]
    return names + others


def _has_batch_axis(info: TensorInfo) -> bool:
    if not info.shape:
        return False
    first, rank = info.shape[0] or "", len(info.shape)
    if isinstance(first, int):
        return first > 1 and rank == 4  # images
    # With three axes and no names, a recurrent model may well have time first.
    return bool(_BATCH_AXIS.fullmatch(first) or (_NAMELESS_AXIS.fullmatch(first) and rank != 3))


def unbatched(entries: Iterable[Entry], columns: list[str]) -> Iterator[Entry]:
    for place, load in entries:
        row = load()
        lengths = {np.shape(row.get(column, 0))[:1] for column in columns}
        if len(lengths) != 1 or () in lengths:
            raise BadInput(f"{place}: {', '.join(columns)} must each have one row per sample.")
        ((count,),) = lengths
        for index in range(count):
            sample = row | {column: row[column][index] for column in columns}
            yield Entry(place if count == 1 else f"{place}, sample {index}", sample.copy)
