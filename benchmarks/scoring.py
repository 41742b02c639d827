"""Score any ONNX file on a model's evaluation data, in stock onnxruntime."""

import hashlib
import os
from dataclasses import dataclass
from itertools import islice

import numpy as np
import onnxruntime

from benchmarks import measures
from benchmarks.catalog import HOME
from benchmarks.inputs import feeds, read_rows
from benchmarks.machine import cpu_name


@dataclass(frozen=True)
class Score:
    error: float
    metric: str | None
    value: float | None
    drop: float | None
    size: float  # as a share of the float file's


def open_session(path, threads=0):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # A session that spins after its run takes a core from whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def input_names(session):
    return [node.name for node in session.get_inputs()]


def digest(*files):
    """Covers the CPU and the runtime too, because integer kernels differ between them."""
    hashed = hashlib.sha256(f"{cpu_name()} {onnxruntime.__version__}".encode())
    for file in files:
        with file.open("rb") as content:
            hashed.update(hashlib.file_digest(content, "sha256").digest())
    return hashed.hexdigest()[:24]


def run_model(model, path, table, limit=None):
    session = open_session(path)
    samples = islice(feeds(model, input_names(session), table), limit)
    rows = [measures.predict(model.task, session.run(None, feed)[0], feed) for feed in samples]
    return np.concatenate(rows)


def predictions(model, path, table):
    """Kept by content, so a file that has not changed is never run again."""
    saved = HOME / "predictions" / f"{model.name}-{digest(path, table)}.npy"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        partial = saved.with_suffix(f".{os.getpid()}.npy")
        np.save(partial, run_model(model, path, table))
        partial.replace(saved)
    return np.load(saved)


def score(model, path, table):
    rows = read_rows(table)
    reference, predicted = predictions(model, model.path, table), predictions(model, path, table)
    metric, baseline = measures.task_metric(model.task, reference, rows)
    _, value = measures.task_metric(model.task, predicted, rows)
    return Score(
        error=measures.error(model.task, reference, predicted),
        metric=metric,
        value=value,
        drop=metric and measures.relative_drop(metric, baseline, value),
        size=path.stat().st_size / model.path.stat().st_size,
    )
