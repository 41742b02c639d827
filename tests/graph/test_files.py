import mmap

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper

from quantmill.graph import files
from quantmill.graph.files import read_model, write_model
from quantmill.numerics.types import NumberType
from tests.graphs import CASES, Builder, judge


def weights_of(proto):
    return {t.name: numpy_helper.to_array(t).astype(np.float64) for t in proto.graph.initializer}


@pytest.fixture
def assorted(tmp_path):
    b = Builder("assorted")
    b.output(b.dense(b.input(64), 64, 32), [32])
    for name in ("int4", "float8e5m2", "int8"):
        b.initializers.append(
            numpy_helper.from_array(
                b.rng.integers(-7, 8, (51, 53)).astype(NumberType(name).dtype), name
            )
        )
    b.initializers.append(helper.make_tensor("listed", 1, [600], b.random(600)))
    b.initializers.append(helper.make_tensor("counts", 7, [900], range(900)))
    b.const(np.zeros((0, 3)), "empty")
    b.initializers[0].data_location = onnx.TensorProto.DEFAULT  # as onnx.load leaves it
    return b.finish(21).save(tmp_path / "source")[0]


@pytest.mark.parametrize("external", [False, True])
def test_onnx_reads_back_every_kind_of_tensor(assorted, tmp_path, external):
    companions = write_model(read_model(assorted), tmp_path, external=external)
    assert len(companions) == external
    np.testing.assert_equal(
        *(weights_of(onnx.load(p)) for p in (tmp_path / "model.onnx", assorted))
    )
    onnx.checker.check_model(tmp_path / "model.onnx")


def test_the_same_model_gives_the_same_bytes_from_either_form(assorted, tmp_path):
    folders = [tmp_path / name for name in ("direct", "external", "again")]
    for folder in folders:
        folder.mkdir()
    write_model(read_model(assorted), folders[0])
    write_model(read_model(assorted), folders[1], external=True)
    write_model(read_model(folders[1] / "model.onnx"), folders[2])
    assert (folders[0] / "model.onnx").read_bytes() == (folders[2] / "model.onnx").read_bytes()


def test_inline_weights_are_mapped_and_not_copied(assorted):
    initializers = read_model(assorted).graph.initializers
    for name in ("const0", "listed"):
        owner = initializers[name].const_value.numpy()
        while isinstance(owner, np.ndarray):
            owner = owner.base
        assert isinstance(owner.obj, mmap.mmap)


def test_external_data_is_page_aligned_and_named_by_its_content(assorted, tmp_path):
    model = read_model(assorted)
    first = write_model(model, tmp_path, external=True)
    proto = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    entries = [entry for tensor in proto.graph.initializer for entry in tensor.external_data]
    assert {int(entry.value) % 4096 for entry in entries if entry.key == "offset"} == {0}
    assert write_model(model, tmp_path, external=True) == first
    model.graph.initializers["listed"].const_value = ir.Tensor(np.ones(600, np.float32))
    assert write_model(model, tmp_path, external=True) != first


def test_a_model_past_the_limit_gets_external_data(assorted, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_ONE_FILE_LIMIT", assorted.stat().st_size - 1000)
    assert len(write_model(read_model(assorted), tmp_path)) == 1


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["constant_node_weights", "if_same_names"])
def test_weights_in_attributes_and_subgraphs_survive(name, external, tmp_path):
    case, source = CASES[name](), tmp_path / "source.onnx"
    options = {"save_as_external_data": external, "size_threshold": 0, "convert_attribute": True}
    onnx.save(CASES[name]().model, source, **options)
    write_model(read_model(source), tmp_path, external=not external)
    assert judge(case, tmp_path / "model.onnx", integer_ops=False) == np.inf
