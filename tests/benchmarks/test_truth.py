import math
import sys

import numpy as np
import onnx
import pytest
from onnx import parser

from benchmarks.field import catalog, judges, scoring
from benchmarks.truth import truths


def save_adder(path, amount):
    text = f"""
        <ir_version: 9, opset_import: ["" : 17]>
        add (float[N, 1] x) => (float[N, 1] y) <float amount = {{{amount}}}> {{
            y = Add(x, amount)
        }}
    """
    onnx.save(parser.parse_model(text), path)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="the CPU is named in /proc")
def test_only_distinct_files_that_run_get_a_loss(tmp_path, monkeypatch):
    for module in (catalog, scoring):
        monkeypatch.setattr(module, "HOME", tmp_path)
    model = catalog.FieldModel("adder", None, judges.VALUES)
    model.folder.mkdir()
    save_adder(model.path, 0.0)
    np.savez(model.rows("fresh"), x=np.float32([[-1], [1]]))
    amounts = {"unchanged": 0.0, "off": 0.3, "copy": 0.3, "broken": math.nan}
    files = {name: save_adder(tmp_path / name, amount) for name, amount in amounts.items()}
    files["empty"] = tmp_path / "empty"
    files["empty"].touch()

    found = truths(model, files, model.rows("fresh"))

    assert found["off"].loss == pytest.approx(2)
    assert found["broken"].loss == math.inf
    assert found["unchanged"].left_out == "the same outputs as float"
    assert found["copy"].left_out == "the same outputs as off"
    assert found["empty"].left_out.startswith("it does not run")
