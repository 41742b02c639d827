"""Arrays in .npy, .npz and ONNX's .pb files. Pickles are never loaded."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from quantmill.data.access import blaming, open_binary, suffix_of
from quantmill.data.rows import UNNAMED, Entry, Row, find_column
from quantmill.errors import BadInput

_BLOCK_BYTES = 2 << 20
_CURE = "Save it again with numpy.save or numpy.savez."


class _StoredArray:
    """An array in an open file, read a row at a time: a memory map would stay resident."""

    def __init__(self, file: IO[bytes], size: int, title: str, stack: ExitStack) -> None:
        self.file, self.title, self._stack = file, title, stack
        self._block_start, self._block = 0, np.empty(0)
        with blaming(title, _CURE):
            old = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        self.shape, self.by_columns, self.dtype = header
        self.start = file.tell()
        needed = math.prod(self.shape) * self.dtype.itemsize
        if not self.dtype.hasobject and self.start + needed > size:
            raise BadInput(f"{title} is cut short: its shape is {list(self.shape)}. {_CURE}")

    @cached_property
    def whole(self) -> NDArray[Any]:
        return self._read(0, self.shape[::-1]).T if self.by_columns else self._read(0, self.shape)

    def row(self, index: int) -> Any:
        if not self.shape:
            return self.whole[()]
        if self.by_columns and not self.dtype.hasobject:
            return self._gathered(index)
        return self._read(index, self.shape[1:])[()]

    def _gathered(self, index: int) -> Any:
        """A column-major row is strewn over the file, so a block of rows is gathered at once."""
        count, width, item = self.shape[0], math.prod(self.shape[1:]), self.dtype.itemsize
        if not self._block_start <= index < self._block_start + len(self._block):
            if isinstance(self.file, zipfile.ZipExtFile):  # it rereads all to seek backwards
                with blaming(self.title, _CURE):
                    self.file.seek(0)
                    unpacked = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                    shutil.copyfileobj(self.file, unpacked)
                self.file = unpacked
            rows = min(count - index, max(1, _BLOCK_BYTES // max(1, width * item)))
            block = bytearray()
            for column in range(width):
                self.file.seek(self.start + (column * count + index) * item)
                block += self.file.read(rows * item)
            self._block_start = index
            self._block = np.frombuffer(block, self.dtype).reshape(*self.shape[:0:-1], rows).T
        return self._block[index - self._block_start].copy()

    def _read(self, index: int, shape: tuple[int, ...]) -> NDArray[Any]:
        if self.dtype.hasobject:
            raise BadInput(
                f"{self.title} holds pickled objects, which are never loaded. Save plain arrays; "
                "for samples of varying shape, use a folder with one file each."
            )
        size = math.prod(shape) * self.dtype.itemsize
        with blaming(self.title, _CURE):
            self.file.seek(self.start + index * size)
            return np.frombuffer(bytearray(self.file.read(size)), self.dtype).reshape(shape)


@contextmanager
def _opened(location: str, title: str) -> Iterator[dict[str, _StoredArray]]:
    with ExitStack() as stack:
        file = stack.enter_context(open_binary(location))
        if suffix_of(location) == ".npy":
            size = file.seek(0, 2)
            file.seek(0)
            yield {UNNAMED: _StoredArray(file, size, title, stack)}
            return
        arrays = {}
        with blaming(title, _CURE):
            archive = stack.enter_context(zipfile.ZipFile(file))
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                content = stack.enter_context(archive.open(member))
                place = f"{title}, array {name}"
                arrays[name] = _StoredArray(content, member.file_size, place, stack)
        yield arrays


def read_array_rows(location: str, title: str, wanted: Collection[str]) -> Iterator[Entry]:
    """The samples that lie along axis 0 of every array."""
    with _opened(location, title) as arrays:
        used = {column for name in wanted if (column := find_column(arrays, name))} or set(arrays)
        lengths = {n: array.shape[0] for n, array in arrays.items() if n in used and array.shape}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise BadInput(f"{title}: every array needs one row per sample, but {found}.")
        count = max(lengths.values(), default=0)
        columns = {
            name: array
            for name, array in arrays.items()
            if name in used or (array.shape[:1] in ((), (count,)) and not array.dtype.hasobject)
        }
        if any(math.prod(array.shape) for array in columns.values()):
            for index in range(count):
                yield Entry(f"{title}, sample {index}", partial(_row, columns, index))


def _row(columns: dict[str, _StoredArray], index: int) -> Row:
    return {name: array.row(index) for name, array in columns.items()}


def load_arrays(location: str, title: str) -> Row:
    """All of a file, as one row."""
    with _opened(location, title) as arrays:
        return {name: array.whole[()] for name, array in arrays.items()}


def load_tensors(locations: list[str], title: str, inputs: list[str]) -> Row:
    """The input_N.pb files of a test_data_set folder. Nameless tensors go by position."""
    import onnx

    row = {}
    for position, location in enumerate(locations):
        with open_binary(location) as file, blaming(title, "It must hold ONNX tensors."):
            tensor = onnx.load_tensor_from_string(file.read())
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                raise BadInput(f"{title} has external data. Save its tensors whole.")
            by_position = tensor.name not in inputs and position < len(inputs)
            name = inputs[position] if by_position else tensor.name
            row[name] = onnx.numpy_helper.to_array(tensor)
    return row
