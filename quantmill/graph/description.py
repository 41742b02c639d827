"""Describe a model file, by the names that overrides and exclusions use."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from quantmill.graph.catalog import dtype_name, interface_of
from quantmill.graph.edits import Edits
from quantmill.graph.files import read_model
from quantmill.graph.parameters import quantized_tensors
from quantmill.graph.passes.initializers import lift_constants
from quantmill.graph.prepare import read_prepared
from quantmill.graph.records import Catalog
from quantmill.graph.values import Names


def describe(path: Path, source: str) -> dict[str, Any]:
    """Plain JSON. Messages call the file `source`."""
    model, catalog = read_prepared(path, source)
    as_saved = read_model(path)
    opsets = {domain or "ai.onnx": version for domain, version in as_saved.opset_imports.items()}
    return {
        "opsets": opsets,
        "metadata": dict(model.metadata_props),
        **interface_of(model).model_dump(mode="json", include={"inputs", "outputs"}),
        "operators": dict(Counter(node.op_type for node in catalog.nodes).most_common()),
        "nodes": [
            node.model_dump(mode="json", include={"name", "op_type", "inputs", "outputs"})
            for node in catalog.nodes
        ],
        "tensors": [
            {"name": name, **tensor.model_dump(mode="json")}
            for name, tensor in catalog.tensors.items()
        ],
        "quantized": _parameters(as_saved, catalog),
    }


def _parameters(model: ir.Model, catalog: Catalog) -> list[dict[str, Any]]:
    """Takes the model as it is in the file: loading would fold a Cast and its Mul."""
    lift_constants(model, Edits(Names(model), frozenset()))
    rows = []
    for item in quantized_tensors(model):
        inferred = catalog.tensors.get(item.tensor.name or "")
        zero_type = "" if item.zero_point is None else item.zero_point.dtype.name
        rows.append(
            {
                "name": item.tensor.name,
                "dtype": dtype_name(item.tensor) or zero_type or (inferred and inferred.dtype),
                "scale": _listed(item.scale, np.float64),
                "zero_point": _listed(item.zero_point, np.int64),
                "axis": item.axis,
                "block_size": item.block_size,
            }
        )
    return rows


def _listed(array: NDArray[Any] | None, dtype: type) -> list[Any] | None:
    return None if array is None else list(array.astype(dtype).ravel().tolist())
