import json
import math

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

from quantmill.errors import BadInput
from tests.graphs import CASES

W = "fc.weight"
FIXED = {"scale": 0.1, "zero_point": 0}
RANGE = {"rmin": -1, "rmax": 1}
WIDE = {"quant_type": "uint16"}


def channels(first, later, last=None):
    return {W: [{"axis": 1, **first}, later, later if last is None else last]}


def converted(**settings):
    return {"hidden": [{"convert": settings}]}


REFUSED = {
    "unknown name": ({"fc.wieght": []}, "fc.wieght: no such tensor. Did you mean fc.weight?"),
    "node name": ({"Gemm1": [RANGE]}, "That is a node; its output is hidden"),
    "no list": ({W: FIXED}, "needs a list of entries"),
    "no mapping": ({W: ["int8"]}, "must be a mapping"),
    "lone scale": ({W: [{"scale": 1}]}, "come together"),
    "lone zero point": ({"x": [{"zero_point": 1}]}, "come together"),
    **{
        f"fixed with {key}": ({W: [{**FIXED, key: value}]}, f"final, so remove {key}")
        for key, value in {"symmetric": False, "reduce_range": True, **RANGE}.items()
    },
    "reduced activation": ({"x": [{"reduce_range": True}]}, "applies only to weights"),
    "reduced convert": (converted(**WIDE, reduce_range=True), "not allowed inside convert"),
    "converted weight": ({W: [{"convert": WIDE}]}, "applies only to activations"),
    "converted channel": (channels({}, {}, {"convert": WIDE}), "channel 2: convert applies only"),
    "convert without type": (converted(symmetric=True), "convert: needs a quant_type"),
    "convert to default": (converted(quant_type="uint8"), "must differ"),
    "convert to own": ({"x": [{**WIDE, "convert": WIDE}]}, "tensor's own, uint16"),
    "convert lone scale": (converted(**WIDE, scale=1), "convert: scale and zero_point come"),
    "convert fixed range": (
        converted(**WIDE, **FIXED, rmax=1),
        "convert: scale and zero_point are",
    ),
    "activation axis": ({"x": [{"axis": 1}]}, "only weights take per-channel"),
    "activation entries": ({"x": [RANGE, RANGE]}, "only weights take per-channel"),
    "no axis": ({W: [RANGE] * 3}, "must state axis"),
    "axis too high": ({W: [{"axis": 2}]}, "axis 2 is outside a tensor of shape [4, 3]"),
    "axis too low": ({W: [{"axis": -3}]}, "axis -3 is outside"),
    "entry count": ({W: [{"axis": 0}, {}]}, "has 2 entries, but axis 0 needs 1 or 4"),
    "other axis": (channels({}, {}, {"axis": 0}), "fc.weight, channel 2: axis is 0, but channel 0"),
    "other type": (channels({"quant_type": "int8"}, WIDE), "channel 1: quant_type is uint16"),
    "late flag": (channels({}, {"symmetric": True}), "channel 0 does not state it"),
    "channel without scale": (channels(FIXED, FIXED, {}), "channel 2: either every channel"),
    "one bound per channel": ({W: [{"axis": 0, "rmax": 1}]}, "both rmin and rmax"),
    "channel without range": (channels(RANGE, {}), "channel 1: either every channel has rmin"),
    "misspelt key": ({"x": [{"symetric": True}]}, "symetric. Did you mean symmetric?"),
    "flag as text": ({"x": [{"symmetric": "false"}]}, "must be true or false"),
    "number as flag": ({"x": [{"rmax": True}]}, "must be one number"),
    "number as text": ({"x": [{"rmax": "6"}]}, "must be one number (without quotes)"),
    "unknown type": ({"x": [{"quant_type": "int7"}]}, "must be one of uint8, int8"),
    "fractional zero point": ({"x": [{"scale": 1, "zero_point": 0.5}]}, "whole number"),
    **{
        f"scale {scale}": ({"x": [{"scale": scale, "zero_point": 0}]}, "finite and positive")
        for scale in (0, -1, math.nan, math.inf, 1e-50, 1e50)
    },
    "weight zero point": (
        channels(FIXED, FIXED, {"scale": 1, "zero_point": 300}),
        "fc.weight, channel 2: zero_point 300 is outside int8 (-128 to 127)",
    ),
    "activation zero point": ({"x": [{"scale": 1, "zero_point": -1}]}, "outside uint8"),
    "convert zero point": (converted(quant_type="int4", scale=1, zero_point=8), "outside int4"),
    "float8 zero point": (
        {"x": [{"quant_type": "float8e4m3fn", "scale": 1, "zero_point": 1}]},
        "must be 0 for float8e4m3fn",
    ),
    "float8 range": ({W: [{"quant_type": "float8e5m2", "reduce_range": True}]}, "full range"),
    "reversed range": ({"x": [{"rmin": 2, "rmax": 1}]}, "rmin 2.0 is above rmax 1.0"),
    "nan bound": ({"x": [{"rmin": math.nan}]}, "rmin nan must be finite"),
    "missing receiver": (converted(**WIDE, recv_nodes=["/block/relu"]), "mean /block/Relu?"),
    "receiver elsewhere": (converted(**WIDE, recv_nodes=["Add5"]), "does not read this tensor"),
    "receiver as text": (converted(**WIDE, recv_nodes="Add5"), "must be a list of node names"),
    "receiver outside convert": ({"x": [{"recv_nodes": []}]}, "belongs inside convert"),
    "empty first entry": ({W: [{}, FIXED, FIXED]}, "must state axis"),
    "late scale": (channels({}, FIXED), "channel 1: either every channel has scale"),
    "late lone scale": (channels({}, {"scale": 1}), "channel 1: scale and zero_point come"),
    "null axis": ({W: [{"axis": None}]}, "axis is null"),
    "axis as text": ({W: [{"axis": "0"}]}, "axis is '0', but must be one whole number"),
    "convert as text": ({"x": [{"convert": "int8"}]}, "convert: 'int8' must be a mapping"),
    "vector scale": ({W: [{"axis": 1, "scale": [1, 2, 3], "zero_point": 0}]}, "an entry each"),
    "bias": ({"fc.bias": [{"scale": 1, "zero_point": np.int32(0)}]}, "the bias of Gemm1"),
    "integer tensor": ({"shape": [RANGE]}, "it is int64"),
    "unused weight": ({"spare": [RANGE]}, "no output depends on it"),
    "future format": ({"version": 2, "tensors": {}}, "version 2 is unknown"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_honoured_is_refused_with_the_reason(name, validated):
    overrides, message = REFUSED[name]
    with pytest.raises(BadInput) as caught:
        validated(overrides)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "overrides",
    [
        {"x": [{"rmax": 6}], "y": [{"quant_type": "int8", "scale": 0.5, "zero_point": -128}]},
        {W: [{"axis": 1, **FIXED}]},
        {W: [{"axis": 0, "reduce_range": True, "symmetric": False, "quant_type": "uint4"}]},
        channels(RANGE, RANGE),
        channels({"symmetric": True}, {"symmetric": True}, {}),
        converted(**WIDE, **RANGE, recv_nodes=["/block/Relu"]),
    ],
)
def test_valid_overrides_pass_unchanged(overrides, validated):
    assert validated(overrides)[0].overrides == overrides


def test_the_factors_of_a_resize_are_refused_because_they_decide_a_shape(validated):
    with pytest.raises(BadInput, match="const2: it is a setting of Resize"):
        validated({"const2": [FIXED]}, CASES["resize_modes"]())


def test_empty_overrides_change_nothing(validated):
    assert validated({"x": [], "fc.bias": [{}]})[0].overrides is None


@pytest.mark.parametrize("axes", [(1, -1), (-1, 1)])
def test_an_axis_may_be_counted_from_either_end(axes, validated):
    recipe, _ = validated({W: [{"axis": axes[0]}, {"axis": axes[1]}, {}]})
    assert recipe.overrides == {W: [{"axis": 1}, {"axis": 1}, {}]}


def test_every_problem_is_reported_at_once(validated):
    overrides = {"x": [RANGE], "nope": [RANGE], W: [{"scael": 1, "axis": 5}], "y": [{"rmin": "a"}]}
    with pytest.raises(BadInput, match="has 6 problems"):
        validated(overrides, exclude=["absent*"], layers={"Gemm": "float"})


def test_a_zero_point_is_checked_against_the_recipes_type(validated):
    overrides = {"x": [{"scale": 1, "zero_point": -5}], W: [{"scale": 1, "zero_point": 200}]}
    assert validated(overrides, activation_type="int8", weight_type="uint8")[0].overrides


def test_onnxruntimes_own_dict_works_unchanged(validated):
    convert = {"quant_type": QuantType.QUInt16, "recv_nodes": {"Identity3", "/block/Relu"}}
    fixed = {"scale": np.array(0.25, np.float32), "zero_point": np.array([3], np.int8)}
    recipe, _ = validated({W: [fixed], "hidden": [{"rmax": np.float32(2), "convert": convert}]})
    assert recipe.overrides == {
        W: [{"scale": 0.25, "zero_point": 3}],
        "hidden": [{"rmax": 2, "convert": {**WIDE, "recv_nodes": ["/block/Relu", "Identity3"]}}],
    }


def test_a_file_is_read_afresh_and_named_in_messages(validated, tmp_path):
    path = tmp_path / "overrides.yaml"
    path.write_text("x:\n  - {scale: 1e-3, zero_point: 0, quant_type: QInt8}\n")
    entry = {"scale": 0.001, "zero_point": 0, "quant_type": "int8"}
    assert validated(path)[0].overrides == {"x": [entry]}
    path.write_text(json.dumps([entry]))
    with pytest.raises(BadInput, match=r"(?s)overrides\.yaml.*must map each tensor"):
        validated(path)


@pytest.mark.parametrize(
    ("overrides", "settings", "message"),
    [
        ({W: [RANGE]}, {"base": "fp16"}, "takes no overrides"),
        ({"x": [RANGE]}, {"base": "weights-int8"}, "quantizes no activations"),
        ({W: [RANGE]}, {"exclude": "Gemm1"}, "Gemm1, which is excluded"),
        ({"left": [RANGE]}, {"exclude": ["/block/Relu", "Add5"]}, "which is excluded"),
        ({"left": [RANGE]}, {"exclude": "left"}, "which is excluded"),
        (None, {"layers": {"Gemm": "float"}}, "Did you mean Gemm1"),
        (None, {"layers": {"Identity3": "float"}}, "does not remain"),
    ],
)
def test_a_recipe_may_not_contradict_its_overrides(overrides, settings, message, validated):
    with pytest.raises(BadInput, match=message):
        validated(overrides, **settings)


@pytest.mark.parametrize(
    ("case", "name", "targets"),
    [
        ("fp16_model", "x", ["x_float32"]),
        ("fp16_model", "y", ["y_float32"]),
        ("if_same_names", "branch_MatMul0_out", ["branch_MatMul0_out", "branch_MatMul0_out_2"]),
    ],
)
def test_a_name_of_the_file_reaches_every_tensor_that_it_became(case, name, targets, validated):
    recipe, _ = validated({name: [RANGE]}, CASES[case]())
    assert recipe.overrides == {target: [RANGE] for target in targets}
    assert validated(recipe.overrides, CASES[case]())[0] == recipe
