import contextlib
import gzip
import os

import numpy as np
import onnx
import pytest

from quantmill.errors import BadInput
from quantmill.graph.sessions import open_session
from quantmill.steps.load import load_model
from tests.graphs import CASES

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n"


@pytest.fixture
def model():
    return CASES["plain_mlp"]().model


@pytest.fixture
def path(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models" / "net.onnx"


def assert_refused(store, path, message):
    with pytest.raises(BadInput, match=message) as caught:
        load_model(store, str(path))
    assert path.name in str(caught.value)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: b"", "empty"),
        (lambda good: good[: len(good) // 2], "truncated"),
        (lambda good: good[:-6], "truncated"),  # between two fields
        (lambda good: LFS_POINTER, "git lfs pull"),
        (lambda good: b"PK\x03\x04" + good, "PyTorch checkpoint"),
        (gzip.compress, "Unpack"),
        (lambda good: b"<!doctype html><html>", "web page"),
        (lambda good: b"name,label\ncat.png,3\n", "not an ONNX model"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(store, path, model, spoil, message):
    path.write_bytes(spoil(model.SerializeToString()))
    assert_refused(store, path, message)


def test_a_wrong_path_gets_a_hint(store, path, model):
    onnx.save(model, path)
    assert_refused(store, path.with_name("nte.onnx"), "Did you mean net.onnx")
    assert_refused(store, path.parent, "is a folder.*net.onnx")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: setattr(m.graph.node[1], "op_type", "Rellu"), "Relu1: .* no operator Rellu"),
        (lambda m: setattr(m.graph.node[1], "domain", "my.ops"), "no operator my.ops.Relu"),
        (lambda m: m.graph.node[1].input.append("x"), "node Relu1: .*input size 2"),
        (lambda m: m.graph.initializer.pop(0), "Gemm0: nothing produces its input const0"),
        (lambda m: m.graph.node.pop(), "output y: nothing"),
        (lambda m: m.graph.node[0].input.__setitem__(0, "y"), "not a valid model.*acyclic"),
        (lambda m: m.graph.node.append(m.graph.node[1]), "not a valid model.*Relu1"),
        (lambda m: m.graph.output.pop(), "no outputs"),
        (lambda m: m.graph.initializer[0].dims.append(2), "const0 has 1024 of its 2048 bytes"),
        (lambda m: m.graph.initializer[1].dims.append(2), "const1: its data does not fit"),
        (lambda m: setattr(m.opset_import[0], "version", 6), "opset 6 is too old"),
        (lambda m: setattr(m.opset_import[0], "version", 99), "opset 99 .* too new"),
        (lambda m: setattr(m, "ir_version", 99), "IR version 99 is too new"),
    ],
)
def test_an_invalid_graph_is_refused_with_the_place(store, path, model, spoil, message):
    spoil(model)
    onnx.save(model, path)
    assert_refused(store, path, message)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.unlink(), "net.data, which is missing"),
        (lambda data: os.truncate(data, 100), "net.data.* is truncated"),
        (lambda data: os.truncate(data, 0), "net.data.* is truncated"),
        (lambda data: data.write_bytes(LFS_POINTER), "net.data.* Git LFS pointer"),
        (lambda data: data.symlink_to(data.rename(data.parents[1] / "moved")), "leaves the model"),
    ],
)
def test_damaged_external_data_is_refused_even_after_a_good_run(store, path, model, spoil, message):
    onnx.save(model, path, save_as_external_data=True, location="net.data")
    load_model(store, str(path))
    spoil(path.with_name("net.data"))
    assert_refused(store, path, message)


@pytest.mark.parametrize("location", ["../net.data", "{parent}/net.data", "a/../../net.data"])
def test_external_data_outside_the_folder_is_refused(store, path, model, location):
    onnx.save(model, path, save_as_external_data=True, location="net.data")
    path.with_name("net.data").rename(path.parents[1] / "net.data")
    model.graph.initializer[0].external_data[0].value = location.format(parent=path.parents[1])
    path.write_bytes(model.SerializeToString())
    assert_refused(store, path, "leaves the model's folder")


@pytest.mark.parametrize("name", ["conv_batchnorm", "nested_functions", "loop_carried_state"])
def test_a_damaged_byte_is_bad_input_or_harmless_but_never_a_crash(store, path, name):
    good, rng = CASES[name]().model.SerializeToString(), np.random.default_rng(0)
    refused = 60
    for _ in range(60):
        damaged = bytearray(good)
        damaged[rng.integers(len(good))] = rng.integers(256)
        path.write_bytes(damaged)
        with contextlib.suppress(BadInput):
            load_model(store, str(path))
            refused -= 1
    assert refused > 0


def test_a_session_blames_the_model_and_prints_nothing(model, capfd):
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    with pytest.raises(BadInput, match=r"onnxruntime cannot load the model: .*Gemm0"):
        open_session(model.SerializeToString())
    assert capfd.readouterr() == ("", "")


def test_a_missing_provider_is_an_error(model):
    with pytest.raises(BadInput, match="has no AbsentExecutionProvider"):
        open_session(model.SerializeToString(), providers=["AbsentExecutionProvider"])
