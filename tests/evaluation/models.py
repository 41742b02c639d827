"""Tiny models whose outputs a test controls, and jobs around them."""

import numpy as np
import onnx
from onnx import numpy_helper

from quantmill.config.job import read_job
from quantmill.evaluation.reference import Reference
from quantmill.steps.load import load

QUICK = {"seconds": 0, "min_runs": 6}


def save(path, text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    for name, weight in weights.items():
        weight = np.asarray(weight)
        weight = weight.astype(np.float32) if weight.dtype.kind == "f" else weight
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, path)
    return path


def linear(path, weight, output="logits", batch="batch"):
    rows, columns = np.shape(weight)
    signature = f"(float[{batch}, {rows}] x) => (float[{batch}, {columns}] {output})"
    return save(path, f"{signature} {{ {output} = MatMul(x, w) }}", w=weight)


def job_for(model, arrays, data=None, **keys):
    """Every row of `arrays` is held out."""
    folder = model.parent
    np.savez(folder / "evaluation.npz", **arrays)
    spare = {name: np.flip(a[:8], -1) if a.ndim > 1 else a[:8] for name, a in arrays.items()}
    np.savez(folder / "calibration.npz", **spare)
    sets = {part: str(folder / f"{part}.npz") for part in ("calibration", "evaluation")}
    sets |= {"label": "label"} if "label" in arrays else {}
    settings = {"model": str(model), "data": sets | (data or {}), "latency": QUICK}
    return read_job({**settings, "objective": "size", "recipes": ["static-fast"], **keys})


def compared(store, job, other):
    return Reference(store, job, load(store, job), "evaluation").compare(other)


def sqnr_db(expected, actual):
    """The variance between samples over the power of the error."""
    expected = np.asarray(expected, float)
    return 10 * np.log10(expected.var(0).mean() / np.square(expected - actual).mean())


def cosine_distance(expected, actual):
    """The mean distance from float's embedding, over that between two of float's."""
    a, b = (
        x / np.linalg.norm(x, axis=1, keepdims=True) for x in np.array([expected, actual], float)
    )
    return (1 - (a * b).sum(1).mean()) / (1 - (a @ a.T).mean())


class Classifier:
    """A linear model that is right on most rows, and a copy with disturbed weights."""

    def __init__(self, folder, classes=6, rows=300, noise=0.15, **options):
        random = np.random.default_rng(0)
        weight = random.normal(size=(8, classes)).astype(np.float32)
        disturbed = (weight + noise * random.normal(size=weight.shape)).astype(np.float32)
        self.x = random.normal(size=(rows, 8)).astype(np.float32)
        self.expected, self.actual = self.x @ weight, self.x @ disturbed
        self.truth = self.expected + random.normal(size=self.expected.shape)
        self.labels = self.truth.argmax(1) if classes > 1 else (self.truth[:, 0] > 0).astype(int)
        self.model = linear(folder / "float.onnx", weight, **options)
        self.other = linear(folder / "other.onnx", disturbed, **options)

    def job(self, labels=None, **keys):
        labels = self.labels if labels is None else labels
        arrays = {"x": self.x} | ({} if labels is False else {"label": labels})
        return job_for(self.model, arrays, **keys)
