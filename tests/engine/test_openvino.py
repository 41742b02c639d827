"""The QDQ format runs right in a second runtime."""

import numpy as np
import pytest

from tests.engine.running import quantized
from tests.engine.test_refinements import gated_block, language_model, loud_tokens
from tests.graphs import CASES, outputs_of, sqnr_db

NAMES = [
    *("plain_cnn", "plain_mlp", "tied_embedding", "shared_bias", "dead_channels"),
    *("same_sign_weights", "concat_mixed_ranges", "mask_neg_inf", "gemm_alpha_beta"),
    *("depthwise_conv", "conv_transpose_groups", "conv_batchnorm", "avgpool_padding"),
]
MAKERS = {name: CASES[name] for name in NAMES} | {
    "hard_swish": lambda: gated_block("HardSwish", residual=True),
    "swish": lambda: gated_block("Sigmoid", residual=False),
    "loud_tokens": loud_tokens,
    "language_model": lambda: language_model(16384),
}


@pytest.mark.slow
@pytest.mark.parametrize("base", ["static-fast", "static", "dynamic", "weights-int8"])
@pytest.mark.parametrize("name", MAKERS)
def test_openvino_agrees_with_onnxruntime(tmp_path, monkeypatch, name, base):
    monkeypatch.setenv("CI", "true")  # or importing it sends usage data
    import openvino

    case = MAKERS[name]()
    path, samples = quantized(case, tmp_path, base, format="qdq").path, case.samples()[:16]
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    outputs = zip(*(model(feeds).to_tuple() for feeds in samples), strict=True)
    for expected, got in zip(outputs_of(path, samples), outputs, strict=True):
        assert sqnr_db(np.array(expected), np.array(got)) > 28
