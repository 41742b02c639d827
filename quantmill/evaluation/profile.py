"""Where the time goes, in the graph that onnxruntime really runs after its own optimization."""

import json
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from quantmill.data.tensors import Feeds
from quantmill.evaluation.latency import opened
from quantmill.evaluation.records import NodeTime
from quantmill.evaluation.running import Source
from quantmill.graph.sessions import CPU
from quantmill.store import alone

_KERNEL = "_kernel_time"
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Cast")
_INTEGER_INSIDE = ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
_NARROW = re.compile(r"u?int(4|8|16)", re.IGNORECASE)
_SUFFIXES = re.compile(r"(_quant(ized)?|_nchwc|_token_\d+|/\w+Fusion/?|_bn|_\d+)$")


def node_times(
    source: Source,
    feeds: Feeds,
    threads: int = 1,
    runs: int = 3,
    kernels: Mapping[str, str] | None = None,
) -> list[NodeTime]:
    """Each kernel's median time, in the order of running. A body's nodes count, not their owner."""
    import onnx

    with tempfile.TemporaryDirectory() as scratch:
        optimized = Path(scratch, "optimized.onnx")
        config = {
            **(kernels or {}),
            "session.optimized_model_external_initializers_file_name": "weights",
        }
        session, run = opened(
            source,
            feeds,
            threads,
            CPU,
            config,
            enable_profiling=True,
            profile_file_prefix=str(Path(scratch, "profile")),
            optimized_model_filepath=str(optimized),
        )
        with alone():
            for _ in range(runs + 1):
                run()
        events = json.loads(Path(session.end_profiling()).read_bytes())
        nodes = {
            node.name: node for node in _nodes(onnx.load_from_string(optimized.read_bytes()).graph)
        }

    durations: dict[str, list[float]] = defaultdict(list)
    details = {}
    for event in events:
        if event.get("cat") == "Node" and event["name"].endswith(_KERNEL):
            name = event["name"].removesuffix(_KERNEL)
            durations[name].append(event["dur"] / 1e3)
            details[name] = event["args"]
    times = []
    for name, all_ms in durations.items():
        op_type, node = details[name]["op_name"], nodes.get(name)
        if op_type not in ("If", "Loop", "Scan"):
            per_run = len(all_ms) / (runs + 1)  # more than 1 inside a loop
            times.append(
                NodeTime(
                    name=name,
                    op_type=op_type,
                    ms=statistics.median(all_ms[int(per_run) :] or all_ms) * per_run,
                    integer=_is_integer(op_type, details[name]),
                    inputs=tuple(node.input) if node else (),
                    outputs=tuple(node.output) if node else (),
                )
            )
    return times


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def _is_integer(op_type: str, details: Mapping[str, Any]) -> bool:
    if op_type in _CONVERSIONS:
        return False
    first_input = next(iter(details.get("input_type_shape") or [{}]))
    return op_type in _INTEGER_INSIDE or any(map(_NARROW.match, first_input))


def ms_by_node(
    times: Iterable[NodeTime], outputs_of: Mapping[str, Iterable[str]]
) -> dict[str, float]:
    """Charge each kernel to a node of the source graph, given their outputs by name.

    onnxruntime names a fused kernel after one of its nodes or tensors. One that cannot be traced,
    such as a change of layout, is left out.
    """
    owners = {output: node for node, outputs in outputs_of.items() for output in outputs}
    owners |= {node: node for node in outputs_of}
    totals: dict[str, float] = defaultdict(float)
    for kernel in times:
        for name in (kernel.name.removeprefix("fused "), *kernel.outputs):
            while name not in owners and (shorter := _SUFFIXES.sub("", name)) != name:
                name = shorter
            if name in owners:
                totals[owners[name]] += kernel.ms
                break
    return dict(totals)
