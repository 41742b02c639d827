"""Build small float models, with samples to run them on."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SAMPLES = 64
FLOAT = TensorProto.FLOAT
INT64 = TensorProto.INT64

Shape = Sequence[int | str | None]


@dataclass(frozen=True)
class Case:
    """A float model, its calibration samples and what quantization must achieve."""

    model: onnx.ModelProto
    feeds: dict[str, np.ndarray]
    min_sqnr_db: float
    expect_integer_ops: bool  # at least one product must have quantized data and weights

    def samples(self):
        """One feed for each sample; some models take no other batch size."""
        count = len(next(iter(self.feeds.values())))
        return [{name: rows[i : i + 1] for name, rows in self.feeds.items()} for i in range(count)]

    def save(self, folder):
        """Write model.onnx and data.npz, and return their paths."""
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        np.savez(folder / "data.npz", **self.feeds)
        return folder / "model.onnx", folder / "data.npz"


class Builder:
    """Collects the parts of one graph. Methods return the name of the new tensor."""

    def __init__(self, name: str, prefix: str = "") -> None:
        self.name = name
        self.prefix = prefix
        self.rng = np.random.default_rng(zlib.crc32((name + prefix).encode()))
        self.dtype: type[np.floating[Any]] = np.float32
        self.batch: int | str = "batch"
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.feeds: dict[str, np.ndarray] = {}

    def array(self, values: Any) -> np.ndarray:
        """Convert to an array, giving floats the precision of the model."""
        result = np.asarray(values)
        return result.astype(self.dtype) if result.dtype.kind == "f" else result

    def feed(self, name: str, samples: np.ndarray) -> str:
        """Declare a graph input from its stacked samples."""
        data = self.feeds[name] = self.array(samples)
        elem_type = helper.np_dtype_to_tensor_dtype(data.dtype)
        shape = [self.batch, *data.shape[1:]]
        self.inputs.append(helper.make_tensor_value_info(name, elem_type, shape))
        return name

    def input(self, *shape: int, name: str = "x") -> str:
        """Declare a graph input with samples spread evenly over [-1, 1]."""
        return self.feed(name, self.rng.uniform(-1, 1, (SAMPLES, *shape)))

    def output(self, name: str, shape: Shape, elem_type: int | None = None) -> None:
        """Declare a graph output; ``shape`` leaves out the batch dimension."""
        if elem_type is None:
            elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        info = helper.make_tensor_value_info(name, elem_type, [self.batch, *shape])
        self.outputs.append(info)

    def const(self, values: Any, name: str = "") -> str:
        """Add an initializer."""
        name = name or f"{self.prefix}const{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(self.array(values), name))
        return name

    def ints(self, values: int | Sequence[int]) -> str:
        """Add an int64 initializer."""
        return self.const(np.asarray(values, np.int64))

    def random(self, *shape: int) -> np.ndarray:
        """Draw values that resemble trained weights."""
        return self.array(self.rng.normal(0, 0.25, shape))

    def weight(self, *shape: int, name: str = "") -> str:
        """Add a random initializer."""
        return self.const(self.random(*shape), name)

    def op(self, op_type: str, *inputs: str, out: str = "", **attrs: Any) -> str:
        """Add a node with one output."""
        name = f"{self.prefix}{op_type}{len(self.nodes)}"
        out = out or f"{name}_out"
        self.nodes.append(helper.make_node(op_type, inputs, [out], name, **attrs))
        return out

    def multi(self, op_type: str, *inputs: str, count: int, **attrs: Any) -> list[str]:
        """Add a node with several outputs."""
        first = self.op(op_type, *inputs, **attrs)
        self.nodes[-1].output.extend(f"{first}{index}" for index in range(1, count))
        return list(self.nodes[-1].output)

    def declare(self, name: str, shape: Shape | None, elem_type: int = FLOAT) -> str:
        """Declare an input of a subgraph, with its whole shape."""
        self.inputs.append(helper.make_tensor_value_info(name, elem_type, shape))
        return name

    def result(self, name: str, shape: Shape | None, elem_type: int = FLOAT) -> None:
        """Declare an output with its whole shape."""
        self.outputs.append(helper.make_tensor_value_info(name, elem_type, shape))

    def dense(self, x: str, n_in: int, n_out: int, out: str = "") -> str:
        """Add a Gemm with a bias, laid out as PyTorch exports a linear layer."""
        weight, bias = self.weight(n_out, n_in), self.weight(n_out)
        return self.op("Gemm", x, weight, bias, out=out, transB=1)

    def conv(self, x: str, n_in: int, n_out: int, out: str = "") -> str:
        """Add a size-preserving 3x3 Conv with a bias."""
        weight, bias = self.weight(n_out, n_in, 3, 3), self.weight(n_out)
        return self.op("Conv", x, weight, bias, out=out, pads=[1] * 4)

    def graph(self) -> onnx.GraphProto:
        """Assemble the graph."""
        name = self.prefix + self.name
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)

    def finish(self, opset: int = 17, min_sqnr_db: float = 20.0, integer_ops: bool = True) -> Case:
        """Assemble the model and check it against the ONNX specification."""
        opsets = [helper.make_opsetid("", opset)]
        ir_version = max(helper.find_min_ir_version_for(opsets), 4)
        domains = sorted({item.domain for item in (*self.functions, *self.nodes)} - {""})
        opsets += [helper.make_opsetid(domain, 1) for domain in domains]
        model = helper.make_model(
            self.graph(),
            opset_imports=opsets,
            ir_version=ir_version,
            functions=self.functions,
        )
        onnx.checker.check_model(model, full_check=True)
        return Case(model, self.feeds, min_sqnr_db, integer_ops)


CASES: dict[str, Callable[[], Case]] = {}


def case(build: Callable[[Builder], Case]) -> Callable[[], Case]:
    """Register a builder under its function name, which also seeds its data."""

    @wraps(build, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def make() -> Case:
        return build(Builder(build.__name__))

    CASES[build.__name__] = make
    return make
