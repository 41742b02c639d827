import json

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

from quantmill.cli import main
from tests.graphs import CASES


def inspect(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_it_lists_the_names_that_overrides_use(tmp_path, capsys):
    path, _ = CASES["conv_batchnorm"]().save(tmp_path)
    lines = [" ".join(line.split()) for line in inspect(capsys, path).splitlines()]
    assert {"x float32 [batch, 3, 6, 6]", "BatchNormalization 1", "Relu2 Relu y"} <= set(lines)
    assert "const0 weight float32 [8, 3, 3, 3] BatchNormalization1 was folded into Conv0" in lines
    assert "Quantized tensors" not in lines


def test_match_narrows_the_lists_or_says_that_nothing_matches(tmp_path, capsys):
    path, _ = CASES["plain_mlp"]().save(tmp_path)
    found = json.loads(inspect(capsys, path, "--json", "--match", "Gemm*"))
    assert [row["name"] for row in found["nodes"] + found["tensors"]] == [
        "Gemm0",
        "Gemm2",
        "Gemm0_out",
    ]
    assert main(["inspect", str(path), "--match", "Gem0"]) == 2
    assert "Did you mean Gemm0" in capsys.readouterr().err


class Reader(CalibrationDataReader):
    def __init__(self, case):
        self.samples = iter(case.samples()[:4])

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("form", QuantFormat)
def test_it_reads_the_parameters_that_another_tool_wrote(form, tmp_path, capsys):
    case, path = CASES["plain_cnn"](), tmp_path / "quantized.onnx"
    quantize_static(case.save(tmp_path)[0], path, Reader(case), form, per_channel=True)
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    rows = json.loads(inspect(capsys, path, "--json"))["quantized"]
    weight = next(row for row in rows if row["name"] == "const0_quantized")
    assert (weight["dtype"], weight["zero_point"]) == ("int8", [0] * 8)
    np.testing.assert_array_equal(weight["scale"], stored["const0_scale"])
    assert [float(stored["y_scale"])] in [row["scale"] for row in rows]
    assert "(8 values)" in inspect(capsys, path)


def test_a_bad_file_exits_with_2_and_no_traceback(tmp_path, capsys):
    (tmp_path / "model.onnx").write_text("not a model")
    assert main(["inspect", str(tmp_path / "model.onnx")]) == 2
    assert "model.onnx is not an ONNX model" in capsys.readouterr().err
