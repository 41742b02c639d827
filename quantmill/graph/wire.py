"""Protobuf's wire format, as far as is needed to keep weights out of protobuf.

Parsing a model copies every weight, and so does serialising one. Reading therefore leaves large
tensors where they lie in the file, and writing frames them by hand.
"""

from collections.abc import Iterator

from google.protobuf.message import DecodeError
from onnx import TensorProto

LARGE = 1024  # bytes; smaller tensors stay in the graph, where shape inference can read them
IN_MODEL_FILE = "\0"  # a location that no real file can have
GRAPH, INITIALIZER, RAW_DATA = 7, 5, 9  # field numbers in onnx.proto
_FLOAT_DATA = 4
_SIZED = 2  # the wire type of messages and bytes
_FIXED_WIDTHS = {1: 8, 5: 4}
_MAX_DEPTH = 100  # as in protobuf's own parser

# The fields of each message that can lead to a tensor.
_CHILDREN = {
    "model": {GRAPH: "graph"},
    "graph": {1: "node", INITIALIZER: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}


def field_header(number: int, length: int) -> bytes:
    """What precedes `length` bytes that are the value of a field."""
    header = bytearray()
    for value in (number << 3 | _SIZED, length):
        while value > 0x7F:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header)


def without_weights(file: memoryview) -> bytes:
    """A serialised model in which large tensors are external data located in `file` itself."""
    return _strip(file, 0, len(file), "model", 0)


def _strip(file: memoryview, start: int, end: int, kind: str, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise DecodeError("nested too deeply")
    parts: list[bytes | memoryview] = []
    large = [field for field in _sized_fields(file, start, end) if field[3] - field[2] >= LARGE]
    for number, head, body, tail in large:
        if child := _CHILDREN[kind].get(number):
            stripped = _strip(file, body, tail, child, depth + 1)
            parts += file[start:head], field_header(number, len(stripped)), stripped
            start = tail
        elif kind == "tensor" and number in (RAW_DATA, _FLOAT_DATA) and len(large) == 1:
            # The pointer goes last, to win over a data_location that the file states.
            return b"".join([file[start:head], file[tail:end], _pointer(body, tail - body)])
    return b"".join([*parts, file[start:end]])


def _pointer(offset: int, length: int) -> bytes:
    tensor = TensorProto(data_location=TensorProto.EXTERNAL)
    for key, value in {"location": IN_MODEL_FILE, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor.SerializeToString()


def _sized_fields(file: memoryview, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where its header starts, its value starts and its value ends."""
    while at < end:
        head = at
        tag, at = _varint(file, at, end)
        if tag & 7 == _SIZED:
            length, body = _varint(file, at, end)
            at = body + length
            if at <= end:
                yield tag >> 3, head, body, at
        elif tag & 7 == 0 and tag:
            _, at = _varint(file, at, end)
        elif tag & 7 in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[tag & 7]
        else:
            raise DecodeError("not a field")
    if at > end:
        raise DecodeError("a field is cut short")


def _varint(file: memoryview, at: int, end: int) -> tuple[int, int]:
    value = 0
    for index in range(at, min(at + 10, end)):
        byte = file[index]
        value |= (byte & 0x7F) << 7 * (index - at)
        if byte < 0x80:
            return value, index + 1
    raise DecodeError("a number is cut short")
