"""Evaluate the nodes whose inputs are all constants."""

import math

import numpy as np
import onnx
import onnx_ir as ir

from quantmill.graph.edits import Edits
from quantmill.graph.passes.initializers import replace_with_constants
from quantmill.graph.sessions import RUNTIME_ERRORS, open_session
from quantmill.graph.values import all_nodes, bodies, constant_tensor
from quantmill.graph.wire import LARGE

_NEVER = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial", "Dropout"),
    "DequantizeLinear",  # its input is a weight that was quantized on purpose
    "Identity",  # those that are left give a name that is needed
}
_VIEWS = {"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_FREE_GROWTH = 16384  # bytes that a result may have even if its inputs are smaller

Layout = tuple[tuple[int, ...], ir.DataType]


def fold_constants(model: ir.Model, edits: Edits) -> None:
    for node in all_nodes(model):
        if node.domain or node.op_type in _NEVER or any(True for _ in bodies(node)):
            continue
        tensors = {value.name or "": constant_tensor(value) for value in node.inputs if value}
        inputs = {name: t for name, t in tensors.items() if t is not None and _is_plain(t.dtype)}
        if len(inputs) < len(tensors) or not edits.may_touch(node, *node.inputs, *node.outputs):
            continue
        if any(value.is_graph_output() for value in node.outputs):
            continue
        if (results := _evaluate(node, inputs, model)) is not None:
            for value in (*node.inputs, *node.outputs):
                edits.note(value, f"{node.name} was evaluated at load")
            replace_with_constants(node, results, edits)


def _is_plain(dtype: ir.DataType) -> bool:
    """onnxruntime exchanges only numpy's own number types."""
    return dtype.numpy().isbuiltin == 1 and dtype.numpy().kind in "biuf"


def _evaluate(
    node: ir.Node, inputs: dict[str, ir.TensorProtocol], model: ir.Model
) -> list[ir.TensorProtocol] | None:
    proto = ir.serde.serialize_node(node)
    types = {
        name: onnx.helper.make_tensor_type_proto(tensor.dtype, tensor.shape.numpy())
        for name, tensor in inputs.items()
    }
    layouts = _result_layouts(proto, types, inputs, model.opset_imports[""])
    if layouts is None:
        return None
    size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in layouts)
    if size > max(_FREE_GROWTH, sum(tensor.nbytes for tensor in inputs.values())):
        return None
    if node.op_type in _VIEWS and inputs[proto.input[0]].size == math.prod(layouts[0][0]):
        return [_view(node, inputs[proto.input[0]], layouts[0][0])]
    graph = onnx.helper.make_graph(
        [proto],
        "fold",
        [onnx.helper.make_value_info(name, type_) for name, type_ in types.items()],
        [onnx.ValueInfoProto(name=name) for name in proto.output],
    )
    opsets = [onnx.helper.make_opsetid("", model.opset_imports[""])]
    single = onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=opsets)
    feeds = {name: np.require(tensor.numpy(), None, ["C", "A"]) for name, tensor in inputs.items()}
    try:
        session = open_session(
            single.SerializeToString(), 1, optimize=False, ours=True, enable_cpu_mem_arena=False
        )
        return [ir.Tensor(result) for result in session.run(None, feeds)]
    except RUNTIME_ERRORS:
        return None  # it may lie in a branch that never runs


def _view(node: ir.Node, data: ir.TensorProtocol, shape: tuple[int, ...]) -> ir.TensorProtocol:
    """Costs no memory: a mapped weight stays mapped, and a lazy one lazy."""
    order = node.attributes.get_ints("perm")

    def look() -> ir.TensorProtocol:
        array = data.numpy()
        is_transpose = node.op_type == "Transpose"
        return ir.Tensor(array.transpose(order) if is_transpose else array.reshape(shape))

    is_lazy = isinstance(data, ir.LazyTensor)
    return ir.LazyTensor(look, data.dtype, ir.Shape(shape)) if is_lazy else look()


def _result_layouts(
    proto: onnx.NodeProto,
    types: dict[str, onnx.TypeProto],
    inputs: dict[str, ir.TensorProtocol],
    opset: int,
) -> list[Layout] | None:
    """The results' shapes and types, if all are known without computing them."""
    small = {
        name: onnx.numpy_helper.from_array(tensor.numpy())
        for name, tensor in inputs.items()
        if tensor.nbytes < LARGE
    }
    try:
        schema = onnx.defs.get_schema(proto.op_type, opset)
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, small)
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ):
        return None
    layouts = []
    for name in proto.output:
        result = found.get(name, onnx.TypeProto()).tensor_type
        dims, dtype = result.shape.dim, ir.DataType(result.elem_type)
        known = result.HasField("shape") and all(dim.HasField("dim_value") for dim in dims)
        if not (known and dtype and _is_plain(dtype)):
            return None
        layouts.append((tuple(dim.dim_value for dim in dims), dtype))
    return layouts
