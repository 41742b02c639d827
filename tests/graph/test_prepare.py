import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from quantmill.graph.files import read_model
from quantmill.graph.values import all_nodes, all_values
from tests.graphs import CASES, Builder, judge, random_case

EXACT_DB = 90


def operators(loaded):
    return [node.op_type for node in all_nodes(read_model(loaded.prepared.path))]


def assert_normal_form(case, loaded):
    judge(case, loaded.prepared.path, 55 if "fp16" in case.model.graph.name else EXACT_DB, False)
    onnx.checker.check_model(loaded.prepared.path, full_check=True)
    model = read_model(loaded.prepared.path)
    assert model.opset_imports[""] >= 13
    assert not model.functions
    assert "Constant" not in operators(loaded)
    assert all(value.dtype for value in all_values(model))
    for items in (all_nodes(model), all_values(model)):
        assert len({item.name for item in items} - {"", None}) == len(items)
    present = {value.name for value in all_values(model)}
    for name, tensor in loaded.catalog().tensors.items():
        assert tensor.fate == "unused" or (name in present) == (tensor.fate != "removed")
        assert bool(tensor.reason) == (tensor.fate != "kept"), name


@pytest.mark.parametrize("name", CASES)
def test_hard_graphs_reach_the_normal_form_and_compute_the_same(name, load_case):
    case = CASES[name]()
    assert_normal_form(case, load_case(case))


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_reach_the_normal_form_and_compute_the_same(seed, load_case):
    case = random_case(seed)
    assert_normal_form(case, load_case(case))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tied_embedding", "Gather MatMul MatMul"),
        ("weight_norm", "Conv"),
        ("fp16_model", "Cast Gemm Relu Gemm Cast"),
        ("nested_functions", "MatMul LeakyRelu MatMul LeakyRelu"),
        ("unused_parts", "Gemm"),
        ("outputs_pass_through", "Gemm Identity Dropout"),
        ("already_quantized", "QuantizeLinear DequantizeLinear DequantizeLinear MatMul Gemm"),
    ],
)
def test_what_remains_after_folding(name, expected, load_case):
    assert operators(load_case(CASES[name]())) == expected.split()


def batch_norm(b, x, channels):
    variance = b.const(b.rng.uniform(0.1, 2, channels))
    return b.op("BatchNormalization", x, *(b.weight(channels) for _ in range(3)), variance)


def test_scales_and_shifts_fold_into_every_kind_of_layer(load_case):
    b = Builder("affine")
    x = batch_norm(b, b.op("Conv", b.input(4, 3, 3), b.weight(6, 2, 1, 1), group=2), 6)
    x = b.op("Add", b.weight(6, 1, 1), b.op("Mul", x, b.const(3.0)))
    x = b.op("Mul", b.op("Conv", x, b.weight(6, 6, 1, 1)), b.weight(1, 6, 1, 1))
    x = batch_norm(b, b.op("ConvTranspose", x, b.weight(6, 2, 1, 1), b.weight(4), group=2), 4)
    x = b.op("Gemm", b.op("Flatten", x), b.weight(36, 5), b.weight(1, 5), alpha=2.0, beta=0.5)
    b.output(batch_norm(b, b.dense(batch_norm(b, x, 5), 5, 7), 7), [7])
    case = b.finish()
    loaded = load_case(case)
    assert_normal_form(case, loaded)
    assert operators(loaded) == ["Conv", "Conv", "ConvTranspose", "Flatten", "Gemm", "Gemm"]


def test_a_factor_that_varies_over_space_is_not_folded(load_case):
    b = Builder("spatial")
    b.output(b.op("Mul", b.conv(b.input(3, 4, 4), 3, 4), b.weight(4)), [4, 4, 4])
    assert operators(load_case(b.finish())) == ["Conv", "Mul"]


def test_a_mask_is_not_folded_into_a_bias(load_case):
    assert operators(load_case(CASES["mask_after_conv"]())).count("Add") == 2


def test_the_catalog_says_what_a_fold_did(load_case):
    tensors = load_case(CASES["conv_batchnorm"]()).catalog().tensors
    fates = {name: tensors[name].fate for name in ("x", "const0", "const1", "Conv0_out", "y")}
    assert list(fates.values()) == ["kept", "changed", "removed", "removed", "kept"]
    assert "BatchNormalization1 was folded into Conv0" in tensors["const0"].reason


@pytest.mark.parametrize("kept", ["const0", "const1", "Conv0_out", "Conv0", "BatchNormalization1"])
def test_no_fold_touches_what_is_kept(kept, load_case):
    case = CASES["conv_batchnorm"]()
    loaded = load_case(case, (kept,))
    assert operators(loaded) == ["Conv", "BatchNormalization", "Relu"]
    weight = read_model(loaded.prepared.path).graph.initializers["const0"].const_value.numpy()
    np.testing.assert_array_equal(weight, numpy_helper.to_array(case.model.graph.initializer[0]))


def test_folding_neither_grows_the_model_nor_freezes_noise(load_case):
    b = Builder("growth")
    x = b.input(1, 1)
    huge = b.op("ConstantOfShape", b.ints([50_000, 50_000]))
    wide = b.op("Expand", b.weight(200), b.ints([200, 200]))
    tiled = b.op("Tile", b.weight(2, 2), b.ints([100, 100]))
    noise = b.op("RandomNormalLike", b.weight(2))
    for value in (huge, wide, tiled, noise, b.op("RandomUniform", shape=[2])):
        b.output(b.op("Add", x, value), [None, None])
    kinds = set(operators(load_case(b.finish()))) - {"Add"}
    assert kinds == {"ConstantOfShape", "Expand", "Tile", "RandomNormalLike", "RandomUniform"}


def test_equal_weights_are_stored_once_unless_one_is_kept(load_case):
    b = Builder("ties")
    x, values = b.input(64), b.random(64, 64)
    nearly = values.copy()
    nearly[-1, -1] += 1
    for name, weight in {"first": values, "second": values, "third": nearly}.items():
        x = b.op("MatMul", x, b.const(weight, name))
    b.output(x, [64])
    case = b.finish()
    for keep, stored in [((), {"first", "third"}), (("first",), {"first", "second", "third"})]:
        loaded = load_case(case, keep)
        assert_normal_form(case, loaded)
        assert set(read_model(loaded.prepared.path).graph.initializers) == stored


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("avgpool_dilations", "dilations"), ("avgpool_ceil_count_pad", "count_include_pad")],
)
def test_average_pool_loses_only_attributes_that_change_nothing(name, attribute, load_case):
    graph = read_model(load_case(CASES[name]()).prepared.path).graph
    pools = [node for node in graph if node.op_type == "AveragePool"]
    assert [attribute in node.attributes for node in pools] == [False, True]


def test_an_old_softmax_over_the_last_axis_of_a_reshape_stays_one_node(load_case):
    b = Builder("heads")
    x = b.input(8)
    shape = b.op("Concat", b.op("Gather", b.op("Shape", x), b.ints([0])), b.ints([2, 4]), axis=0)
    b.output(b.op("Softmax", b.op("Reshape", x, shape), axis=2), [2, 4])
    assert operators(load_case(b.finish(opset=11)))[-2:] == ["Reshape", "Softmax"]


def test_unsorted_nodes_sparse_weights_and_negative_dimensions_load(load_case):
    b = Builder("untidy")
    x = b.op("MatMul", b.input(4, 4), b.weight(4, 4, name="w"))
    b.output(b.op("Relu", b.op("Flatten", x, axis=2)), [4])
    case = b.finish()
    graph = case.model.graph
    graph.node.reverse()
    del graph.initializer[:]
    parts = numpy_helper.from_array(b.random(3), "w"), numpy_helper.from_array(np.array([1, 6, 15]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [4, 4]))
    for dim in graph.input[0].type.tensor_type.shape.dim[:2]:
        dim.dim_value = -1
    loaded = load_case(case)
    judge(case, loaded.prepared.path, EXACT_DB, False)
    assert loaded.interface.inputs[0].shape == (None, None, 4)
    assert loaded.catalog().tensors["Flatten1_out"].shape == (None, 4)
