"""Run a model as its users will: on stock onnxruntime, with default options."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from quantmill.config.recipe import Target
from quantmill.data.samples import Batch
from quantmill.data.tensors import Feeds
from quantmill.evaluation.noise import with_fixed_noise
from quantmill.evaluation.outputs import Pass
from quantmill.graph.sessions import blaming_input, open_session

T = TypeVar("T")
R = TypeVar("R")
Source = Path | bytes

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
STREAMS = min(_CORES, 8)  # each holds a batch's outputs in memory


class Runnable:
    """A session that several streams can share."""

    def __init__(
        self,
        source: Source,
        *,
        is_float: bool = False,
        streamed: bool = True,
        fixed_noise: bool = False,
        config: dict[str, str] | None = None,
    ) -> None:
        self._is_float, config = is_float, dict(config or {})
        if fixed_noise:
            if isinstance(source, Path):
                config["session.model_external_initializers_file_folder_path"] = str(source.parent)
            source = with_fixed_noise(source)
        threads = _CORES // STREAMS if streamed else _CORES
        self._session = open_session(source, threads, config=config, ours=not is_float)
        self._inputs = [info.name for info in self._session.get_inputs()]
        self.output_names = [info.name for info in self._session.get_outputs()]

    def __call__(self, feeds: Feeds, place: str = "its input") -> dict[str, Any]:
        with blaming_input(f"The float model fails on {place}", unless=not self._is_float):
            wanted = {name: feeds[name] for name in self._inputs if name in feeds}
            return dict(zip(self.output_names, self._session.run(None, wanted), strict=True))

    def passes(self, batch: Batch) -> list[Pass]:
        return [as_pass(batch, feeds, self(feeds, batch.places[0])) for feeds in batch.feeds]

    @np.errstate(all="ignore")
    def treats_rows_alone(self, together: Batch, apart: Iterable[Batch]) -> bool:
        """Does a row get the same outputs in a batch as by itself?"""
        singles = [self.passes(batch)[0].outputs for batch in apart]
        for name, array in self.passes(together)[0].outputs.items():
            rows = [single[name] for single in singles]
            if len(array) != len(rows) or any(row.shape != array[:1].shape for row in rows):
                return False
            joined = np.concatenate(rows)
            if array.dtype.kind == "f":
                scale = np.abs(array).max(0, initial=0)
                if not np.all(np.abs(joined - array) <= 1e-4 * scale):
                    return False
            elif not np.array_equal(joined, array):
                return False
        return True


def as_pass(batch: Batch, feeds: Feeds, outputs: dict[str, Any]) -> Pass:
    run = Pass.of(feeds, outputs, batch.size)
    return run.first_rows(batch.size, batch.size + batch.filler) if batch.filler else run


def in_streams(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. One-thread streams keep the cores busier than one session on all of them,
    and they overlap scoring with inference."""
    with ThreadPoolExecutor(STREAMS, "evaluate") as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > STREAMS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def kernel_config(target: Target) -> dict[str, str]:
    """A model for other CPUs is judged here with the exact kernels that they would use."""
    return {"session.x64quantprecision": "1"} if target != "portable" and saturates() else {}


@cache
def saturates() -> bool:
    """Does this CPU clamp the sum of two uint8 by int8 products to 16 bits?"""
    from onnx import TensorProto, helper, numpy_helper

    size = 64
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "worst_case",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [size, size])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [size, size])],
        [numpy_helper.from_array(np.full((size, size), 127, np.int8), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    session = open_session(model.SerializeToString(), 1, ours=True)
    (product,) = session.run(None, {"x": np.full((size, size), 255, np.uint8)})
    return bool((product != size * 255 * 127).any())
