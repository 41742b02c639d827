"""Quantize a test case, and look at what onnxruntime makes of the result."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime as ort
from onnx import numpy_helper

from quantmill.config.job import read_job
from quantmill.graph.protos import all_graphs, all_nodes
from quantmill.graph.records import Candidate
from quantmill.steps.load import load
from quantmill.steps.rewrite import rewrite
from quantmill.steps.validate_overrides import validate_overrides
from quantmill.store import Store
from tests.graphs.judging import INTEGER_PRODUCTS

FORMATS = ("qoperator", "qdq")
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass
class Result:
    candidate: Candidate
    folder: Path

    @property
    def path(self):
        return self.candidate.file.path

    @property
    def model(self):
        return onnx.load(self.path)

    @property
    def notes(self):
        return {note.name: note for note in self.candidate.notes()}

    @property
    def about(self):
        return json.loads({p.key: p.value for p in self.model.metadata_props}["quantmill"])

    def nodes(self, op_type):
        return [node for node in all_nodes(self.model) if node.op_type == op_type]

    def ops(self):
        return Counter(node.op_type for node in all_nodes(self.model))

    def constants(self):
        tensors = (tensor for graph in all_graphs(self.model) for tensor in graph.initializer)
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}

    def kernels(self):
        """The operators that run, after onnxruntime's own optimization."""
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(self.folder / "optimized.onnx")
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        ort.InferenceSession(self.path, options)
        optimized = onnx.load(options.optimized_model_filepath)
        return Counter(node.op_type for node in all_nodes(optimized))

    def integer_products(self):
        return sum(count for op, count in self.kernels().items() if op in INTEGER_PRODUCTS)

    def promised_products(self):
        layers = (note for note in self.notes.values() if note.op_type in WEIGHTED)
        return sum(note.precision in ("static", "per-token", "per-tensor") for note in layers)


def quantized(case, folder, base="static-fast", *, data=True, target="portable", **settings):
    model, samples = case.save(folder)
    job = read_job(
        {
            "model": str(model),
            "data": {"path": str(samples), "holdout": 0} if data else None,
            "recipes": [{"base": base, **settings}],
            "target": target,
        }
    )
    store = Store(folder / "store")
    loaded = load(store, job)
    recipe = validate_overrides(store, job, loaded, job.recipes[0])
    return Result(rewrite(store, job, loaded, recipe), folder)
