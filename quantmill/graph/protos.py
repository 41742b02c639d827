"""Parse a model file, without its weights, and find the files that hold them."""

import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError

from quantmill.errors import BadInput
from quantmill.graph.wire import IN_MODEL_FILE, without_weights

_EXPORT = "Export the model to ONNX, and give that file."
_SIGNATURES = {
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the real file.",
    b"PK\x03\x04": f"a zip archive, such as a PyTorch checkpoint. {_EXPORT}",
    b"\x1f\x8b": "a gzip archive. Unpack it first.",
    b"\x89HDF": f"an HDF5 file. {_EXPORT}",
    b"GGUF": f"a GGUF file. {_EXPORT}",
    b"<!": "a web page. Download the raw file instead.",
}


def map_file(path: Path) -> memoryview:
    """The file's bytes, read on demand. It stays open as long as any view of it lives."""
    if not path.stat().st_size:
        return memoryview(b"")
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def what_else(content: memoryview) -> str:
    """What a file that ought to be a model or its weights really is, if it is a known mix-up."""
    return next((v for k, v in _SIGNATURES.items() if content[: len(k)] == k), "")


def parse_model(content: memoryview, source: object) -> onnx.ModelProto:
    """The model, with its large tensors left in `content`. Messages call it `source`."""
    if kind := what_else(content) or ("" if content else "empty. Download or export it again."):
        raise BadInput(f"{source} is not an ONNX model: it is {kind}")
    try:
        proto = onnx.ModelProto.FromString(without_weights(content))
    except DecodeError:
        proto = onnx.ModelProto()
    if proto.ir_version and proto.HasField("graph") and proto.opset_import:
        return proto
    if content[0] == 0x08:  # the tag of ir_version, which exporters write first
        raise BadInput(f"{source} is truncated or damaged. Download or export it again.")
    raise BadInput(f"{source} is not an ONNX model. {_EXPORT}")


def bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        elif attribute.type == onnx.AttributeProto.GRAPHS:
            yield from attribute.graphs


def nested_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for body in bodies(node):
            yield from nested_nodes(body.node)


def all_nodes(proto: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from nested_nodes(proto.graph.node)
    for function in proto.functions:
        yield from nested_nodes(function.node)


def all_graphs(proto: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [proto.graph, *(body for node in all_nodes(proto) for body in bodies(node))]


def data_locations(proto: onnx.ModelProto, source: object) -> list[str]:
    """The external data files, relative to the model's folder."""
    tensors = [tensor for graph in all_graphs(proto) for tensor in graph.initializer]
    tensors += [a.t for node in all_nodes(proto) for a in node.attribute if a.HasField("t")]
    locations = {
        {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        for tensor in tensors
        if tensor.data_location == onnx.TensorProto.EXTERNAL
    } - {IN_MODEL_FILE}
    for location in locations:
        path = PureWindowsPath(location)  # which splits on both kinds of slash
        if path.anchor or ".." in path.parts or not PurePosixPath(location).name:
            raise _outside(source, location)
    return sorted(locations)


def data_path(model: Path, location: str) -> Path:
    """Where an external data file is. Links may lead only where onnxruntime follows them."""
    path = model.parent / location
    if not path.is_file():
        raise BadInput(
            f"{model} keeps its weights in {location}, which is missing. "
            f"Copy that file to {path.parent}."
        )
    # In the Hugging Face cache, the model and its data are both links into one folder of blobs.
    homes = model.parent.resolve(), model.resolve().parent
    if not any(path.resolve().is_relative_to(home) for home in homes):
        raise _outside(model, location)
    return path


def _outside(source: object, location: str) -> BadInput:
    return BadInput(
        f"{source} keeps its weights in {location!r}, which leaves the model's folder. "
        "Save the model again with its external data in a real file beside it."
    )
