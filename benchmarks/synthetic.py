"""Models with random weights, for the suites that measure only time and memory."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, weights, input_type=TensorProto.FLOAT):
    """`inputs` maps names to shapes. The last node's output is the model's."""
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info(name, input_type, shape) for name, shape in inputs.items()],
        [],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    model.graph.output.extend(value for value in inferred if value.name == nodes[-1].output[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def node(op_type, inputs, output, **attributes):
    return helper.make_node(op_type, inputs, [output], f"{output}.node", **attributes)


def weight(name, shape, spread, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32) * spread
    return numpy_helper.from_array(values, name)


def deep(path, node_count):
    """Residual blocks of Conv, Relu, Conv and Add, on an input x of [batch, 8, 4, 4]."""
    nodes, weights, x = [], [], "x"
    for block in range(node_count // 4):
        a, b = f"a{block}", f"b{block}"
        weights += [weight(f"{a}.w", (8, 8, 1, 1), 0.3, 2 * block)]
        weights += [weight(f"{b}.w", (8, 8, 1, 1), 0.005, 2 * block + 1)]
        nodes += [node("Conv", [x, f"{a}.w"], a), node("Relu", [a], f"relu{block}")]
        nodes += [node("Conv", [f"relu{block}", f"{b}.w"], b), node("Add", [x, b], f"x{block}")]
        x = f"x{block}"
    return save(path, nodes, {"x": ["batch", 8, 4, 4]}, weights)


def wide(path, layers, width):
    """MatMul and Relu on an input x of [batch, width], with the weights in a file beside it."""
    nodes, weights, x = [], [], "x"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".data").open("wb") as file:
        for layer in range(layers):
            tensor = weight(f"w{layer}", (width, width), (2 / width) ** 0.5, layer)
            offset, length = file.tell(), file.write(tensor.raw_data)
            stub = TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
            stub.data_location = TensorProto.EXTERNAL
            place = {"location": path.with_suffix(".data").name, "offset": offset, "length": length}
            for key, value in place.items():
                stub.external_data.add(key=key, value=str(value))
            weights.append(stub)
            nodes += [node("MatMul", [x, stub.name], f"y{layer}")]
            nodes += [node("Relu", [f"y{layer}"], x := f"x{layer}")]
    return save(path, nodes, {"x": ["batch", width]}, weights)


def for_images(path, side):
    nodes = [
        node("Conv", ["x", "w"], "maps", strides=[4, 4]),
        node("GlobalAveragePool", ["maps"], "y"),
    ]
    return save(path, nodes, {"x": ["batch", 3, side, side]}, [weight("w", (16, 3, 4, 4), 0.1)])


def for_columns(path, names):
    nodes = [node("Concat", names, "row", axis=1), node("MatMul", ["row", "w"], "y")]
    inputs = {name: ["batch", 1] for name in names}
    return save(path, nodes, inputs, [weight("w", (len(names), 64), 0.2)])


def for_text(path, vocabulary):
    nodes = [node("Gather", ["table", "input_ids"], "rows"), node("MatMul", ["rows", "w"], "y")]
    weights = [weight("table", (vocabulary, 64), 1.0), weight("w", (64, 64), 0.1)]
    return save(path, nodes, {"input_ids": ["batch", "tokens"]}, weights, TensorProto.INT64)
