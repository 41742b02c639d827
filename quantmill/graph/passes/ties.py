"""Store equal weights once."""

from collections import defaultdict

import onnx_ir as ir
import xxhash

from quantmill.graph.edits import Edits
from quantmill.graph.files import tensor_bytes
from quantmill.graph.values import all_graphs, constant_tensor

_WORTH_SHARING = 4096  # elements


def tie_equal_weights(model: ir.Model, edits: Edits) -> None:
    for graph in all_graphs(model):
        alike = defaultdict(list)
        for value in graph.initializers.values():
            tensor = constant_tensor(value)
            if tensor is None or tensor.size < _WORTH_SHARING or value.is_graph_output():
                continue
            if tensor.dtype != ir.DataType.STRING and edits.may_touch(value):
                array = tensor.numpy()
                # A glance tells most weights apart, and spares hashing them.
                alike[tensor.dtype, array.shape, array.flat[:16].tobytes()].append((value, tensor))
        for group in alike.values():
            first: dict[bytes, ir.Value] = {}
            for value, tensor in group if len(group) > 1 else ():
                twin = first.setdefault(xxhash.xxh3_128_digest(tensor_bytes(tensor)), value)
                if twin is not value:
                    edits.note(value, f"it equals {twin.name}, which is stored instead")
                    edits.note(twin, f"it also stands for {value.name}, which is equal")
                    value.replace_all_uses_with(twin)
