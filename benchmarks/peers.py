"""Other quantizers, by name: `python -m benchmarks.peers PEER MODEL TABLE OUTPUT`.

Each imports its library only when it runs, so it pays for its own imports and no others.
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.catalog import MODELS
from benchmarks.field.catalog import FIELD_MODELS
from benchmarks.field.feeds import read_feeds
from benchmarks.inputs import feeds

INT4_BLOCK = 32


def load(model, table):
    import onnx

    proto = onnx.load(model.path)
    if model.name in FIELD_MODELS:
        return proto, read_feeds(model, table)
    return proto, list(feeds(model, [value.name for value in proto.graph.input], table))


class Reader:
    """onnxruntime's calibration reader, with the methods that strided calibration needs."""

    def __init__(self, samples):
        self.samples = samples
        self.set_range(0, len(samples))

    def __len__(self):
        return len(self.samples)

    def set_range(self, start_index, end_index):
        self.pending = iter(self.samples[start_index:end_index])

    def get_next(self):
        return next(self.pending, None)


def ort_static(model, table, output, **settings):
    from onnxruntime.quantization import quantize_static

    reader = Reader(load(model, table)[1])
    quantize_static(model.path, output, reader, **settings)


def ort_percentile(model, table, output, *, reduce_range):
    from onnxruntime.quantization import CalibrationMethod, QuantType

    ort_static(
        model,
        table,
        output,
        activation_type=QuantType.QUInt8,
        per_channel=True,
        reduce_range=reduce_range,
        calibrate_method=CalibrationMethod.Percentile,
        # Without a stride it holds every activation of every image: 15 GB on ResNet-50.
        extra_options={"CalibStridedMinMax": 4},
    )


def ort_dynamic(model, table, output, **settings):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(model.path, output, **settings)


def ort_int4(model, table, output):
    """The default algorithm, on every product with weights.

    It passes over Gemm, so those become MatMul and Add first, as in `quantize_dynamic`.
    """
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.quantization.onnx_model import ONNXModel

    source = ONNXModel(onnx.load(model.path))
    source.replace_gemm_with_matmul()
    quantizer = MatMulNBitsQuantizer(source.model, block_size=INT4_BLOCK)
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


def nncf_settings(model):
    """What NNCF's documentation advises for this kind of model."""
    import nncf

    if model.convolutional:
        return {"preset": nncf.QuantizationPreset.MIXED}
    return {"model_type": nncf.ModelType.TRANSFORMER}


def nncf_quantize(model, table, output, *, tuned):
    import nncf
    import onnx

    proto, samples = load(model, table)
    settings = nncf_settings(model) if tuned else {}
    result = nncf.quantize(proto, nncf.Dataset(samples), subset_size=len(samples), **settings)
    onnx.save(result, output)


PEERS = {
    "ort-static": ort_static,
    "ort-percentile-7bit": partial(ort_percentile, reduce_range=True),
    "ort-percentile-8bit": partial(ort_percentile, reduce_range=False),
    "ort-dynamic": ort_dynamic,
    "ort-dynamic-7bit": partial(ort_dynamic, per_channel=True, reduce_range=True),
    "ort-dynamic-8bit": partial(ort_dynamic, per_channel=True),
    "ort-int4": ort_int4,
    "nncf": partial(nncf_quantize, tuned=False),
    "nncf-tuned": partial(nncf_quantize, tuned=True),
}


def peers_of(model):
    """Each 8-bit quantizer at its defaults, and at the settings that suit this kind of model."""
    method = "percentile" if model.convolutional else "dynamic"
    tuned = [f"ort-{method}-7bit", f"ort-{method}-8bit"]
    return ["ort-static", "ort-dynamic", *tuned, "nncf", "nncf-tuned"]


if __name__ == "__main__":
    peer, name, table, output = sys.argv[1:]
    PEERS[peer]((MODELS | FIELD_MODELS)[name], Path(table), Path(output))
