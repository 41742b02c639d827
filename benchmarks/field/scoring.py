"""Run any ONNX file on a field model's samples, in stock onnxruntime."""

import hashlib
import os

import numpy as np

from benchmarks.catalog import HOME
from benchmarks.field.feeds import read_feeds
from benchmarks.scoring import digest, open_session


def predictions(model, path, samples):
    """What the judge needs of each run, and a hash of the whole outputs. Kept by content."""
    saved = HOME / "predictions" / f"{model.name}-{digest(path, samples)}.npz"
    if not saved.exists():
        rows, fingerprint = _run(model, path, samples)
        saved.parent.mkdir(parents=True, exist_ok=True)
        partial = saved.with_suffix(f".{os.getpid()}.npz")
        np.savez_compressed(partial, rows=rows, fingerprint=fingerprint)
        partial.replace(saved)
    with np.load(saved) as found:
        return found["rows"], str(found["fingerprint"])


def _run(model, path, samples):
    session = open_session(path, threads=1)  # these models are too small to gain from more
    rows, hashed = [], hashlib.sha256()
    for feed in read_feeds(model, samples):
        outputs = session.run(None, feed)
        rows.append(model.judge.predict(outputs))
        for output in outputs:
            hashed.update(output.tobytes())
    return np.stack(rows), hashed.hexdigest()
