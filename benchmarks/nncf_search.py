"""NNCF's accuracy control: `python -m benchmarks.nncf_search MODEL TABLE LIMIT SECONDS OUTPUT`.

Its metric is 1 minus the benchmark's error, so an absolute drop of LIMIT is a limit on that error.
Like `auto`, it chooses on the calibration samples.
"""

import signal
import sys
from pathlib import Path

import nncf
import numpy as np
import onnx

from benchmarks import measures
from benchmarks.catalog import MODELS
from benchmarks.peers import load, nncf_settings
from benchmarks.scoring import open_session


def search(model, table, limit, output):
    proto, samples = load(model, table)

    def predict(session, feed):
        return measures.predict(model.task, session.run(None, feed)[0], feed)

    def validate(candidate, items):
        session = open_session(candidate.SerializeToString())
        errors = [
            measures.error(model.task, right, predict(session, feed)) for feed, right in items
        ]
        return 1 - float(np.mean(errors)), [1 - error for error in errors]

    original = open_session(model.path)
    items = [(feed, predict(original, feed)) for feed in samples]
    result = nncf.quantize_with_accuracy_control(
        proto,
        nncf.Dataset(samples),
        nncf.Dataset(items, lambda item: item[0]),
        validate,
        max_drop=limit,
        drop_type=nncf.DropType.ABSOLUTE,
        subset_size=len(samples),
        **nncf_settings(model),
    )
    onnx.save(result, output)


if __name__ == "__main__":
    name, table, limit, seconds, output = sys.argv[1:]
    signal.alarm(int(seconds))
    search(MODELS[name], Path(table), float(limit), output)
