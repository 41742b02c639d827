"""Small real jobs, for tests of how jobs are run."""

import json

import numpy as np
import onnx
from onnx import numpy_helper

CLASSIFIER = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[batch, 32] x) => (float[batch, 8] logits) {
    hidden = Gemm(x, w1, b1)
    active = Relu(hidden)
    logits = Gemm(active, w2, b2)
}
"""
SHAPES = {"w1": (32, 256), "b1": (256,), "w2": (256, 8), "b2": (8,)}
IMPOSSIBLE = {"max_size_mb": 1e-6}


def write_model(path, seed=0):
    random = np.random.default_rng(seed)
    model = onnx.parser.parse_model(CLASSIFIER)
    for name, shape in SHAPES.items():
        weight = random.normal(size=shape) / np.sqrt(shape[0])
        model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), name))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def samples(seed=0):
    return np.random.default_rng(seed).normal(size=(160, 32)).astype(np.float32)


def write_job(folder, name="tiny", seed=0, **keys):
    """A job file with its model and data. It is judged by size, so no verdict rests on a clock."""
    write_model(folder / f"{name}.onnx", seed)
    np.savez(folder / "samples.npz", x=samples())
    job = {
        "model": f"{name}.onnx",
        "data": "samples.npz",
        "objective": "size",
        "latency": {"seconds": 0, "min_runs": 6},
        "retry_delay": 0,
        "recipes": ["static-fast"],
    }
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(job | keys))
    return path


def distance_from_float(float_path, quantized_path):
    """The largest difference between their outputs, in stock onnxruntime, on fresh samples."""
    import onnxruntime

    expected, actual = (
        onnxruntime.InferenceSession(path).run(None, {"x": samples(99)})[0]
        for path in (float_path, quantized_path)
    )
    return np.abs(expected - actual).max()
