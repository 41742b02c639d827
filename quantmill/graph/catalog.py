"""Describe a model's interface, and record what became of its tensors and nodes."""

import json
import re
from collections.abc import Sequence

import onnx_ir as ir

from quantmill.graph.edits import Edits
from quantmill.graph.passes.functions import CALL
from quantmill.graph.passes.naming import FILE_NAME
from quantmill.graph.records import Catalog, Interface, OriginalNode, OriginalTensor, TensorInfo
from quantmill.graph.values import all_nodes, all_values, bodies

_FEATURES_KEY = re.compile(r"(input_?)?(feature|column)(s|_?names)(_in_?)?", re.IGNORECASE)


def interface_of(model: ir.Model) -> Interface:
    def describe(value: ir.Value) -> TensorInfo:
        return TensorInfo(name=value.name or "", dtype=dtype_name(value), shape=dimensions(value))

    return Interface(
        inputs=tuple(describe(v) for v in model.graph.inputs if not v.is_initializer()),
        outputs=tuple(map(describe, model.graph.outputs)),
        features=_feature_names(model),
    )


def _feature_names(model: ir.Model) -> tuple[str, ...]:
    """From metadata such as `feature_names`: a JSON or Python list, or names between commas."""
    for key, text in model.metadata_props.items():
        if _FEATURES_KEY.fullmatch(key):
            try:
                names = json.loads(text)
            except (ValueError, RecursionError):
                names = [name.strip(" '\"") for name in text.strip("[]() ").split(",")]
            if isinstance(names, list) and all(isinstance(name, str) for name in names):
                return tuple(names)
    return ()


def dtype_name(value: ir.Value) -> str:
    is_typed_tensor = isinstance(value.type, ir.TensorType) and value.type.dtype
    return _DTYPE_NAMES[value.dtype] if is_typed_tensor else ""


def dimensions(value: ir.Value) -> tuple[int | str | None, ...] | None:
    if value.shape is None:
        return None
    # Some exporters write an unknown length as -1.
    return tuple(
        (dim if dim >= 0 else None) if isinstance(dim, int) else dim.value or None
        for dim in value.shape
    )


def list_nodes(model: ir.Model) -> list[OriginalNode]:
    nodes = all_nodes(model)
    owners = {body: node.name for node in nodes for body in bodies(node)}
    return [
        OriginalNode(
            name=node.name or "",
            op_type=node.op_type,
            inputs=tuple((value and value.name) or "" for value in node.inputs),
            outputs=tuple(value.name or "" for value in node.outputs),
            parent=node.meta.get(CALL) or owners.get(node.graph) or "",  # type: ignore[arg-type]
            file_name=node.meta.get(FILE_NAME, ""),
            nameless=node.meta.get(FILE_NAME) == "",
        )
        for node in nodes
    ]


def list_tensors(model: ir.Model) -> dict[str, OriginalTensor]:
    return {
        value.name or "": OriginalTensor(
            kind="weight" if value.is_initializer() else "activation",
            dtype=dtype_name(value),
            shape=dimensions(value),
            consumers=tuple(node.name or "" for node in value.consumers()),
            file_name=value.meta.get(FILE_NAME, ""),
        )
        for value in all_values(model)
    }


def with_fates(
    tensors: dict[str, OriginalTensor], nodes: Sequence[OriginalNode], model: ir.Model, edits: Edits
) -> Catalog:
    """Join the lists made before the passes with what the passes did to `model`."""
    present = {value.name for value in all_values(model)}
    twins = {
        twin: tensors[name].model_copy(update={"file_name": name, "dtype": "float32"})
        for name, twin in edits.twins.items()
    }
    judged = {}
    for name, tensor in (tensors | twins).items():
        fate, reason = edits.tensor_fates.get(name, ("kept", ""))
        if name not in present and fate != "unused":
            fate = "removed"
        changes = {"fate": fate, "reason": reason}
        judged[name] = tensor if fate == "kept" else tensor.model_copy(update=changes)
    fates = edits.node_fates
    return Catalog(
        tensors=judged,
        nodes=tuple(
            node.model_copy(update={"fate": fates[node.name]}) if node.name in fates else node
            for node in nodes
        ),
    )


_DTYPE_NAMES: dict[ir.DataType | None, str] = {d: d.numpy().name for d in ir.DataType if d}
