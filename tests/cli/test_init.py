import json

import numpy as np
import onnx
import pytest
from PIL import Image

from quantmill.cli import main
from quantmill.config.job import read_job
from quantmill.data.samples import open_samples
from quantmill.steps.load import load
from tests.data.sets import write_tokenizer


def save_model(path, name, kind, shape):
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node("Neg", [name], ["y"])],
        "negate",
        [helper.make_tensor_value_info(name, kind, shape)],
        [helper.make_tensor_value_info("y", kind, shape)],
    )
    path.parent.mkdir(exist_ok=True)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return str(path)


@pytest.mark.parametrize(
    ("name", "kind", "shape", "data", "fed"),
    [
        ("pixels\nretries: x", onnx.TensorProto.FLOAT, ["n", 8, 8, 3], "photos", (1, 8, 8, 3)),
        ("input_ids", onnx.TensorProto.INT64, ["n", "t"], "texts.txt", (1, 4)),
        ("x", onnx.TensorProto.FLOAT, ["n", 5], "rows.npz", (1, 5)),
    ],
)
def test_the_job_that_it_writes_feeds_the_model(tmp_path, store, name, kind, shape, data, fed):
    model = save_model(tmp_path / "my #1: model" / "model.onnx", name, kind, shape)
    write_tokenizer(tmp_path / "my #1: model")
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (20, 30)).save(tmp_path / "photos/a.png")
    (tmp_path / "texts.txt").write_text("a b")
    np.savez(tmp_path / "rows.npz", x=np.ones((2, 5)))

    path = tmp_path / "jobs" / "job.yaml"
    assert main(["init", model, "--data", str(tmp_path / data), "-o", str(path)]) == 0
    job = read_job(path)
    samples = open_samples(job.data, load(store, job).interface, "calibration")
    assert next(samples.batches()).feeds[0][name].shape == fed


def test_it_never_overwrites(tmp_path):
    model = save_model(tmp_path / "m.onnx", "x", onnx.TensorProto.FLOAT, [1])
    (tmp_path / "job.yaml").write_text("mine")
    assert main(["init", model, "-o", str(tmp_path / "job.yaml")]) == 2
    assert (tmp_path / "job.yaml").read_text() == "mine"


def test_it_prints_the_schema(capsys):
    assert main(["init", "--schema"]) == 0
    assert "recipes" in json.loads(capsys.readouterr().out)["properties"]
