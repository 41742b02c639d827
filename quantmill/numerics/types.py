"""The number types that tensors are quantized to."""

from enum import StrEnum
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np


class _Traits(NamedTuple):
    onnx_type: int
    bits: int
    min: int
    max: int
    min_opset: int


_TRAITS = {
    "uint8": _Traits(2, 8, 0, 255, 10),
    "int8": _Traits(3, 8, -128, 127, 10),
    "uint16": _Traits(4, 16, 0, 65535, 21),
    "int16": _Traits(5, 16, -32768, 32767, 21),
    "uint4": _Traits(21, 4, 0, 15, 21),
    "int4": _Traits(22, 4, -8, 7, 21),
    "float8e4m3fn": _Traits(17, 8, -448, 448, 19),
    "float8e4m3fnuz": _Traits(18, 8, -240, 240, 19),
    "float8e5m2": _Traits(19, 8, -57344, 57344, 19),
    "float8e5m2fnuz": _Traits(20, 8, -57344, 57344, 19),
    "int32": _Traits(6, 32, -(2**31), 2**31 - 1, 10),
}


class NumberType(StrEnum):
    """A quantized element type. int32 is for biases: QuantizeLinear cannot produce it."""

    UINT8 = "uint8"
    INT8 = "int8"
    UINT16 = "uint16"
    INT16 = "int16"
    UINT4 = "uint4"
    INT4 = "int4"
    FLOAT8E4M3FN = "float8e4m3fn"
    FLOAT8E4M3FNUZ = "float8e4m3fnuz"
    FLOAT8E5M2 = "float8e5m2"
    FLOAT8E5M2FNUZ = "float8e5m2fnuz"
    INT32 = "int32"

    @classmethod
    def of(cls, given: Any) -> "NumberType":
        """The type for a name, an ONNX `TensorProto` code or a numpy dtype."""
        if isinstance(given, int):
            name = next((k for k, v in _TRAITS.items() if v.onnx_type == given), str(given))
        else:
            name = given if isinstance(given, str) else np.dtype(given).name
        try:
            return cls(name.lower().replace("_", ""))
        except ValueError:
            raise ValueError(f"{name} is not a quantized type; use {', '.join(cls)}") from None

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.bits != 4 and not self.is_float8:
            return np.dtype(self.value)
        scalar: type[np.generic] = getattr(ml_dtypes, self.value.replace("float8", "float8_"))
        return np.dtype(scalar)

    @property
    def onnx_type(self) -> int:
        return _TRAITS[self].onnx_type

    @property
    def bits(self) -> int:
        return _TRAITS[self].bits

    @property
    def min(self) -> int:
        return _TRAITS[self].min

    @property
    def max(self) -> int:
        return _TRAITS[self].max

    @property
    def min_opset(self) -> int:
        """The first opset whose DequantizeLinear takes this type."""
        return _TRAITS[self].min_opset

    @property
    def signed(self) -> bool:
        return self.min < 0

    @property
    def is_float8(self) -> bool:
        return self.value.startswith("float8")

    def limits(self, *, symmetric: bool = False, reduce_range: bool = False) -> tuple[int, int]:
        """The codes that a range is spread over, as onnxruntime's quantizer chooses them."""
        if self.is_float8:
            return self.min, self.max
        low, high = (self.min // 2, self.max // 2) if reduce_range else (self.min, self.max)
        if not self.signed or self.bits == 4:  # four bits cannot spare a code for symmetry
            return low, high
        if reduce_range:
            return low, -low
        return (-high if symmetric else low), high
