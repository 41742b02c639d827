"""Refuse a model that onnxruntime could not run, without reading its weights.

ONNX's whole-model checker is no use here: it needs the weights, and it refuses models that run,
such as those with unsorted nodes or outputs of unknown rank.
"""

from collections import ChainMap
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import Message
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from quantmill.errors import BadInput
from quantmill.graph import protos
from quantmill.graph.sessions import blaming_input, open_session

_OLDEST_OPSET = 7  # onnxruntime's
_MOST_PROBLEMS = 20


@cache
def runtime_schemas() -> dict[tuple[str, str], Any]:
    """onnxruntime's newest schema for each domain and operator type."""
    schemas = sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(schema.domain, schema.name): schema for schema in schemas}


def check_model(proto: onnx.ModelProto, source: object) -> None:
    """Also spells the standard domain as "", which is all that later code looks for."""
    items: list[onnx.OperatorSetIdProto | onnx.NodeProto] = [*proto.opset_import]
    items += (item for function in proto.functions for item in function.opset_import)
    items += protos.all_nodes(proto)
    for item in items:
        if item.domain == "ai.onnx":
            item.domain = ""
    problems = [*_version_problems(proto)] or [
        *_operator_problems(proto),
        *islice(_graph_problems(proto.graph, ChainMap()), _MOST_PROBLEMS),
    ]
    if not proto.graph.output:
        problems.append("it has no outputs. Export it again.")
    if problems:
        raise BadInput.listing(source, problems[:_MOST_PROBLEMS])


def check_thoroughly(path: Path, source: str) -> None:
    """Slow, as it loads the whole model into onnxruntime."""
    if not _is_utf8(protos.parse_model(protos.map_file(path), source)):
        raise BadInput(f"{source} holds names or notes that are not UTF-8. Export it again.")
    with blaming_input(f"{source} is not a valid model"):
        open_session(path, threads=1, optimize=False, ours=True)


def _is_utf8(message: Message) -> bool:
    """Protobuf hands over a string that it cannot decode as bytes."""
    for field, value in message.ListFields():
        items = value if field.is_repeated else [value]
        if field.type == field.TYPE_STRING and any(isinstance(item, bytes) for item in items):
            return False
        if field.type == field.TYPE_MESSAGE and not all(map(_is_utf8, items)):
            return False
    return True


def _version_problems(proto: onnx.ModelProto) -> Iterator[str]:
    opset = max((item.version for item in proto.opset_import if not item.domain), default=13)
    tensor = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
    probe = onnx.helper.make_model(
        onnx.helper.make_graph([], "probe", [tensor], [tensor]),
        ir_version=proto.ir_version,
        opset_imports=proto.opset_import,
    )
    if opset < _OLDEST_OPSET:
        yield f"opset {opset} is too old for onnxruntime. Export it with opset 13 or later."
    try:
        open_session(probe.SerializeToString(), threads=1, optimize=False)
    except BadInput:
        yield (
            f"opset {opset} with IR version {proto.ir_version} is too new for this onnxruntime. "
            "Export it with an older opset, or upgrade onnxruntime."
        )


def _operator_problems(proto: onnx.ModelProto) -> list[str]:
    functions = {(function.domain, function.name) for function in proto.functions}
    context = onnx.checker.C.CheckerContext()
    context.ir_version = proto.ir_version
    context.opset_imports = {item.domain: item.version for item in proto.opset_import}
    problems: dict[tuple[str, str], str] = {}  # one for each operator
    for node in protos.all_nodes(proto):
        operator = node.domain, node.op_type
        if operator not in runtime_schemas() and operator not in functions:
            problems[operator] = (
                f"{_label(node)}: onnxruntime has no operator {'.'.join(filter(None, operator))}. "
                "Export the model with standard operators only."
            )
    for node in protos.nested_nodes(proto.graph.node):
        if node.domain or not onnx.defs.has(node.op_type):
            continue
        if not any(a.HasField("t") or a.HasField("g") for a in node.attribute):
            try:
                onnx.checker.check_node(node, context)
            except onnx.checker.ValidationError as error:
                reason = str(error).splitlines()[0].rstrip(".")
                problems["", node.op_type] = f"{_label(node)}: {reason}. Export the model again."
    return list(problems.values())


def _graph_problems(graph: onnx.GraphProto, outer: ChainMap[str, None]) -> Iterator[str]:
    names = [info.name for info in graph.input] + [tensor.name for tensor in graph.initializer]
    own = dict.fromkeys(["", *names, *(name for node in graph.node for name in node.output)])
    visible = outer.new_child(own)
    for node in graph.node:
        for name in node.input:
            if name not in own and name not in visible:
                yield f"{_label(node)}: nothing produces its input {name}. Export the model again."
        for body in protos.bodies(node):
            yield from _graph_problems(body, visible)
    for tensor in graph.initializer:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            try:
                onnx.numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError):
                yield f"{tensor.name}: its data does not fit its type and shape. Export it again."
    for output in graph.output:
        if output.name not in own:
            yield f"output {output.name}: nothing in its graph produces it. Export the model again."


def _label(node: onnx.NodeProto) -> str:
    return f"node {node.name}" if node.name else f"the node that makes {', '.join(node.output)}"
