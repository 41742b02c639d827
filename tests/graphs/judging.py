"""Judge a quantized model against the float case it came from, in stock onnxruntime."""

import numpy as np
import onnx
import onnxruntime as ort

from quantmill.graph.protos import all_nodes

INTEGER_PRODUCTS = {
    *("QLinearConv", "QLinearMatMul", "QGemm", "ConvInteger", "MatMulInteger"),
    *("MatMulIntegerToFloat", "DynamicQuantizeMatMul"),
}


def session_of(model, optimize=True):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"])


def outputs_of(model, samples):
    """For each output of a proto or a file, its value for each sample."""
    session = session_of(model)
    return list(zip(*(session.run(None, feeds) for feeds in samples), strict=True))


def sqnr_db(expected, got):
    expected, got = np.asarray(expected, np.float64), np.asarray(got, np.float64)
    noise = np.sum((expected - got) ** 2)
    with np.errstate(divide="ignore"):
        return np.inf if noise == 0 else 10 * np.log10(np.sum(expected**2) / noise)


def judge(case, path, min_sqnr_db=None, integer_ops=None):
    """Assert that the model at `path` keeps the case's interface and stays near its outputs.

    Float outputs are scored one by one over all samples, and others must be equal. Returns the
    lowest score. The last two arguments replace what the case expects.
    """
    model = onnx.load(path, load_external_data=False)
    assert _interface(model) == _interface(case.model)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert {e.key: e.value for e in case.model.metadata_props}.items() <= metadata.items()
    if case.expect_integer_ops if integer_ops is None else integer_ops:
        assert has_integer_product(model), "no product has quantized data and weights"
    floor = case.min_sqnr_db if min_sqnr_db is None else min_sqnr_db
    samples, scores = case.samples(), [np.inf]
    pairs = outputs_of(case.model, samples), outputs_of(path, samples)
    for output, expected, got in zip(model.graph.output, *pairs, strict=True):
        assert list(map(np.shape, got)) == list(map(np.shape, expected)), output.name
        expected, got = (np.concatenate(list(map(np.ravel, side))) for side in (expected, got))
        exact = ~np.isfinite(expected) if expected.dtype.kind == "f" else np.ones(len(got), bool)
        np.testing.assert_array_equal(got[exact], expected[exact], err_msg=output.name)
        if not exact.all():
            scores.append(sqnr_db(expected[~exact], got[~exact]))
            assert scores[-1] >= floor, f"{output.name}: {scores[-1]:.1f} dB is under {floor}"
    return min(scores)


def has_integer_product(model):
    nodes = list(all_nodes(model))
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    return any(
        node.op_type in INTEGER_PRODUCTS
        or (
            node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")
            and dequantized.issuperset(node.input[:2])
        )
        for node in nodes
    )


def _interface(model):
    defaults = {tensor.name for tensor in model.graph.initializer}
    required = [info for info in model.graph.input if info.name not in defaults]
    return [[(info.name, info.type) for info in side] for side in (required, model.graph.output)]
