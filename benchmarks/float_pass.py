"""The baseline for calibration time: `python -m benchmarks.float_pass MODEL TABLE`."""

import sys
from pathlib import Path

import onnxruntime

from benchmarks.catalog import MODELS
from benchmarks.inputs import feeds

if __name__ == "__main__":
    model = MODELS[sys.argv[1]]
    session = onnxruntime.InferenceSession(model.path)
    for feed in feeds(model, [node.name for node in session.get_inputs()], Path(sys.argv[2])):
        session.run(None, feed)
