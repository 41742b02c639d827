"""Read and write models without ever holding a copy of their weights."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import xxhash

from quantmill.errors import BadInput
from quantmill.graph import protos, wire
from quantmill.graph.checks import check_model
from quantmill.graph.records import DATA_SUFFIX, MODEL_NAME
from quantmill.graph.values import all_graphs

_ONE_FILE_LIMIT = 2**31 - 2**20  # protobuf's, less room for framing
_PAGE = 4096


def read_model(path: Path, *, checked_as: str | None = None) -> ir.Model:
    """Open a model, with its large tensors memory-mapped and read-only.

    A user's file is checked first if `checked_as` says what messages should call it.
    """
    content = protos.map_file(path)
    source = checked_as or path
    proto = protos.parse_model(content, source)
    files = {wire.IN_MODEL_FILE: content}
    for location in protos.data_locations(proto, source):
        files[location] = protos.map_file(protos.data_path(path, location))
    if checked_as:
        _make_dense(proto)
        check_model(proto, source)
    model = ir.serde.deserialize_model(proto)
    for graph in all_graphs(model):
        for value in graph.initializers.values():
            if isinstance(value.const_value, ir.ExternalTensor):
                value.const_value = _mapped(value.const_value, files, source)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):
                    tensor = _mapped(attribute.value, files, source)
                    node.attributes[name] = ir.AttrTensor(name, tensor)
    return model


def write_model(model: ir.Model, folder: Path, *, external: bool = False) -> tuple[str, ...]:
    """Write `folder/model.onnx`, and return the names of the data files beside it.

    There is one only if `external` is set or the model passes 2 GB.
    """
    weights = _large_initializers(model)
    total = sum(tensor.nbytes for tensor in weights.values())
    if not external and total < _ONE_FILE_LIMIT:
        streamed = {value: t for value, t in weights.items() if value.graph is model.graph}
        proto = _serialize(model, dict.fromkeys(streamed, ("", 0)))
        if proto.ByteSize() + sum(t.nbytes for t in streamed.values()) < _ONE_FILE_LIMIT:
            _write_inline(proto, {v.name: t for v, t in streamed.items()}, folder / MODEL_NAME)
            return ()
    places = _write_data(weights, folder) if weights else {}
    (folder / MODEL_NAME).write_bytes(_serialize(model, places).SerializeToString())
    return tuple({name for name, _ in places.values()})


def skeleton(model: ir.Model) -> onnx.ModelProto:
    """The model for tools that need only the types and shapes of its large tensors."""
    return _serialize(model, dict.fromkeys(_large_initializers(model), ("", 0)))


def tensor_bytes(tensor: ir.TensorProtocol) -> memoryview:
    """The tensor as ONNX stores it; a view of its array where possible."""
    if tensor.dtype.bitwidth < 8:
        return memoryview(tensor.tobytes())
    return np.ascontiguousarray(tensor.numpy()).reshape(-1).view(np.uint8).data


def _mapped(
    tensor: ir.ExternalTensor, files: Mapping[str, memoryview], source: object
) -> ir.TensorProtocol:
    location, start = str(tensor.location), tensor.offset or 0
    data = files[location][start : start + (tensor.length or tensor.nbytes)]
    if len(data) != tensor.nbytes:
        file = source if location == wire.IN_MODEL_FILE else f"{location}, the data of {source},"
        kind = protos.what_else(files[location]) or (
            f"truncated or damaged: {tensor.name} has {len(data)} of its {tensor.nbytes} bytes. "
            "Download or export it again."
        )
        raise BadInput(f"{file} is {kind}")
    if tensor.dtype.bitwidth < 8:
        packed = np.frombuffer(data, np.uint8)
        return ir.PackedTensor(packed, tensor.dtype, shape=tensor.shape, name=tensor.name)
    array = np.frombuffer(data, tensor.dtype.numpy()).reshape(tensor.shape.numpy())
    return ir.Tensor(array, tensor.dtype, name=tensor.name)


def _make_dense(proto: onnx.ModelProto) -> None:
    """onnx_ir has no sparse initializers; onnxruntime expands them too."""
    for graph in protos.all_graphs(proto):
        for sparse in graph.sparse_initializer:
            values, indices = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
            dense = np.zeros(math.prod(sparse.dims), values.dtype)
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, sparse.dims)
            dense[flat] = values
            tensor = onnx.numpy_helper.from_array(dense.reshape(sparse.dims), sparse.values.name)
            graph.initializer.append(tensor)


def _large_initializers(model: ir.Model) -> dict[ir.Value, ir.TensorProtocol]:
    return {
        value: tensor
        for graph in all_graphs(model)
        for value in graph.initializers.values()
        if (tensor := value.const_value) is not None
        and tensor.dtype != ir.DataType.STRING
        and tensor.nbytes >= wire.LARGE
    }


def _serialize(model: ir.Model, places: Mapping[ir.Value, tuple[str, int]]) -> onnx.ModelProto:
    """Serialise, with some initializers as references to a file and an offset."""
    tensors = {value: tensor for value in places if (tensor := value.const_value) is not None}
    try:
        for value, tensor in tensors.items():
            shape = ir.Shape(tensor.shape.numpy())
            value.const_value = ir.ExternalTensor(
                *places[value], tensor.nbytes, tensor.dtype, shape=shape, name=value.name or ""
            )
        return ir.serde.serialize_model(model)
    finally:
        for value, tensor in tensors.items():
            value.const_value = tensor


def _write_data(
    weights: Mapping[ir.Value, ir.TensorProtocol], folder: Path
) -> dict[ir.Value, tuple[str, int]]:
    offsets, digest = {}, xxhash.xxh3_64()
    staged = folder / f"weights{DATA_SUFFIX}"
    with staged.open("wb") as file:
        for value, tensor in weights.items():
            padding = bytes(-file.tell() % _PAGE)  # so that onnxruntime can map each tensor
            offsets[value] = file.tell() + len(padding)
            for part in (padding, tensor_bytes(tensor)):
                file.write(part)
                digest.update(part)
    name = f"weights-{digest.hexdigest()}{DATA_SUFFIX}"
    staged.replace(folder / name)
    return {value: (name, offset) for value, offset in offsets.items()}


def _write_inline(
    proto: onnx.ModelProto, weights: Mapping[str | None, ir.TensorProtocol], path: Path
) -> None:
    """Write one file, streaming `weights` into the main graph's initializers."""
    initializers = list(_framed_initializers(proto.graph, weights))
    proto.graph.ClearField("initializer")
    graph = proto.graph.SerializeToString()
    proto.ClearField("graph")
    length = len(graph) + sum(len(head) + (t.nbytes if t else 0) for head, t in initializers)
    with path.open("wb") as file:
        file.writelines([proto.SerializeToString(), wire.field_header(wire.GRAPH, length), graph])
        for head, tensor in initializers:
            file.writelines([head, tensor_bytes(tensor) if tensor else b""])


def _framed_initializers(
    graph: onnx.GraphProto, weights: Mapping[str | None, ir.TensorProtocol]
) -> Iterator[tuple[bytes, ir.TensorProtocol | None]]:
    """Each initializer's serialised field, short of the data of the tensor beside it."""
    for proto in graph.initializer:
        tensor = weights.get(proto.name)
        size, data_header = 0, b""
        if tensor is not None:
            proto.ClearField("external_data")
            proto.ClearField("data_location")
            size, data_header = tensor.nbytes, wire.field_header(wire.RAW_DATA, tensor.nbytes)
        head = proto.SerializeToString() + data_header
        yield wire.field_header(wire.INITIALIZER, len(head) + size) + head, tensor
