"""Give two models' random operators the same numbers, so that only quantization separates them.

A seed would not do: a generator moves on with every draw, so one output of another length would
put every later row out of step. Each operator reads from a fixed table instead.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_OPERATORS = (
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
    "Bernoulli", "Multinomial",
)  # fmt: skip
_TABLE_LENGTH = 262_139  # a prime, so that no axis falls into step with it


def has_noise(path: Path) -> bool:
    """Looks for the operators as protobuf writes an op_type, which is quicker than parsing."""
    marks = [b"\x22" + bytes([len(name)]) + name.encode() for name in _OPERATORS]
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(mark) >= 0 for mark in marks)


def with_fixed_noise(source: Path | bytes) -> bytes:
    import onnx

    model = onnx.load_from_string(source if isinstance(source, bytes) else source.read_bytes())
    bodies = [body for top in (model.graph, *model.functions) for body in _bodies(top)]
    names = sorted(n.output[0] for body in bodies for n in body.node if n.op_type in _OPERATORS)
    for body in bodies:
        for index, node in reversed(list(enumerate(body.node))):
            if node.op_type in _OPERATORS:
                stand_ins = _stand_ins(node, seed=names.index(node.output[0]))
                del body.node[index]
                for stand_in in reversed(stand_ins):
                    body.node.insert(index, stand_in)
    return bytes(model.SerializeToString())


def _bodies(body: Any) -> Iterator[Any]:
    """Innermost first."""
    for node in body.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _bodies(attribute.g)
    yield body


def _stand_ins(node: Any, seed: int) -> list[Any]:
    from onnx import TensorProto, helper, numpy_helper

    given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    if node.op_type == "Multinomial":  # it draws once per row, whatever the other shapes are
        given["seed"] = float(seed + 1)
        return [helper.make_node(node.op_type, node.input, node.output, **given)]

    nodes: list[Any] = []

    def add(op_type: str, *inputs: str, **attributes: Any) -> str:
        output = f"{node.output[0]}/noise_{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(value: Any) -> str:
        return add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    generator = np.random.default_rng(seed)
    if "Normal" in node.op_type:
        table = generator.normal(given.get("mean", 0), given.get("scale", 1), _TABLE_LENGTH)
    else:
        table = generator.uniform(given.get("low", 0), given.get("high", 1), _TABLE_LENGTH)
    like = node.input[0] if node.input else constant(np.zeros(given["shape"], np.float32))
    places = add("Range", constant(np.int64(0)), add("Size", like), constant(np.int64(1)))
    places = add("Mod", places, constant(np.int64(_TABLE_LENGTH)))
    drawn = add("Gather", constant(table.astype(np.float32)), places)
    drawn = add("Reshape", drawn, add("Shape", like))
    if node.op_type == "Bernoulli":
        drawn = add("Less", drawn, add("Cast", like, to=TensorProto.FLOAT))
    if "dtype" in given:
        add("Cast", drawn, to=given["dtype"])
    elif node.op_type == "Bernoulli":
        add("CastLike", drawn, like)
    nodes[-1].output[0] = node.output[0]
    return nodes
