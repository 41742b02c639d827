"""What `make demo` runs once it has installed everything."""

import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from quantmill.flows import quantization_flow

ROOT = Path(__file__).parents[1]
POOLS = {"MaxPool", "QLinearAveragePool", "QLinearGlobalAveragePool"}


@pytest.mark.slow
def test_the_demo_fits_a_cnn_and_publishes_it_in_integers(tmp_path, prefect_server):
    for name in ("examples", "configs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("generated"))
    subprocess.run([sys.executable, tmp_path / "examples/fit_digits.py"], check=True)
    job, by_size = tmp_path / "configs/demo.yaml", ["objective=size"]  # so no clock decides
    result = quantization_flow(job, tmp_path / "out", tmp_path / "cache", by_size)

    assert result.exit_code == 0
    assert "failed" not in set(result.table.status)
    table = result.table.set_index("recipe").drop("auto")
    assert set(table.status[1:]) == {"ok"}
    assert table.value.min() > 0.95
    assert table.size_mb[1:].max() < 0.3 * table.size_mb["float"]
    graph = onnx.load(result.folder / "models/overridden.onnx").graph
    assert {"QLinearConv", *POOLS} <= {node.op_type for node in graph.node}
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    [first] = [node for node in graph.node if "image" in node.input]
    assert constants[first.input[1]] == 0.0625
