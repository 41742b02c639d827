import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import quantmill
from tests.jobs import IMPOSSIBLE, distance_from_float, samples, write_model

QUICK = {"objective": "size", "latency": {"seconds": 0}}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "float.onnx")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "made" / "int8.onnx"


class Reader:
    def __init__(self):
        self.rows = iter(samples())

    def get_next(self):
        row = next(self.rows, None)
        return None if row is None else {"x": row[None]}


def test_by_default_auto_writes_a_checked_model(model, output):
    result = quantmill.quantize(model, {"x": samples()}, output, **QUICK)
    assert list(result.table.status) == ["baseline", "ok"]
    assert result.model == output
    assert output.stat().st_size < model.stat().st_size
    assert 0 < distance_from_float(model, output) < 0.5


def test_every_form_of_data_gives_the_same_model(model, output, tmp_path):
    np.savez(tmp_path / "samples.npz", x=samples())
    forms = [
        tmp_path / "samples.npz",
        {"calibration": str(tmp_path / "samples.npz")},
        ({"x": row[None]} for row in samples()),
        Reader(),
    ]
    weights = []
    for data in forms:
        quantmill.quantize(model, data, output, "static-fast", check=False, range="minmax")
        weights.append([onnx.numpy_helper.to_array(t) for t in onnx.load(output).graph.initializer])
    for other in weights[1:]:
        for expected, actual in zip(weights[0], other, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_over_budget_carries_the_table_and_leaves_the_output(model, output):
    output.parent.mkdir()
    output.write_text("the last good model")
    with pytest.raises(quantmill.OverBudget) as caught:
        quantmill.quantize(model, Reader(), output, "static-fast", budget=IMPOSSIBLE, **QUICK)
    assert list(caught.value.table.status) == ["baseline", "over_budget"]
    assert [path.read_text() for path in output.parent.iterdir()] == ["the last good model"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"check": False}, "Name one recipe"),
        ({"budgett": {}}, "Did you mean budget"),
        ({"publish": "elsewhere"}, "quantmill run"),
        ({"recipe": "static-fast", "overrides": {"hiden": [{"rmax": 1}]}}, "Did you mean hidden"),
    ],
)
def test_bad_input_writes_nothing(model, output, keys, message):
    with pytest.raises(quantmill.BadInput, match=message):
        quantmill.quantize(model, {"x": samples()}, output, **keys)
    assert not output.exists()


def test_the_float_model_is_never_overwritten(model):
    with pytest.raises(quantmill.BadInput, match="the float model itself"):
        quantmill.quantize(model, None, model, "weights-int8", check=False)


def modules_after(code):
    script = f"import sys, json, quantmill\n{code}\nprint(json.dumps(list(sys.modules)))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", script]).splitlines()[-1]))


def test_importing_and_asking_for_help_load_no_large_library():
    code = (
        "import quantmill.cli\ntry: quantmill.cli.main(['run', '--help'])\nexcept SystemExit: ..."
    )
    assert not modules_after(code) & {"prefect", "onnxruntime", "numpy", "pydantic", "rich"}


def test_an_unchecked_run_loads_neither_prefect_nor_the_report(model, output, tmp_path):
    np.savez(tmp_path / "samples.npz", x=samples(5))
    paths = ", ".join(repr(str(path)) for path in (model, tmp_path / "samples.npz", output))
    loaded = modules_after(f"quantmill.quantize({paths}, 'static-fast', check=False)")
    assert "onnxruntime" in loaded
    assert not loaded & {"prefect", "pandas", "matplotlib", "jinja2", "quantmill.steps.report"}


@pytest.mark.parametrize("name", quantmill.__all__)
def test_public_names_exist(name):
    assert getattr(quantmill, name).__name__.endswith(name)
