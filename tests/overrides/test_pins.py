import pytest

from quantmill.errors import BadInput
from quantmill.overrides.pins import excluded_nodes, pinned_names
from tests.graphs import CASES


@pytest.mark.parametrize(
    ("case", "exclude", "nodes"),
    [
        (None, "Add5", {"Add5"}),
        (None, "/block/*", {"/block/Relu", "/block/Tanh"}),
        (None, {"op_types": ["gemm", "Tanh"]}, {"Gemm1", "/block/Tanh"}),
        (None, "left", {"/block/Relu"}),
        (None, ["x"], {"Gemm1"}),
        (None, "fc.bias", {"Gemm1"}),
        ("tied_embedding", "const0", {"Gather0", "MatMul3"}),
        ("tensor_names_collide", "a/b:0 [\u732b]*", {"Add3"}),
        ("loop_varying_trips", "Loop2", {"Loop2", "body_Identity0", "body_Gemm1", "body_Tanh2"}),
        ("if_same_names", "branch_MatMul0", {"branch_MatMul0", "branch_MatMul0_2"}),
    ],
)
def test_exclusion_by_name_glob_tensor_and_operator(case, exclude, nodes, validated):
    assert excluded_nodes(*validated(case=case and CASES[case](), exclude=exclude)) == nodes


def test_excluding_a_function_call_excludes_what_replaced_it(validated):
    recipe, catalog = validated(case=CASES["local_function"](), exclude="Layer1")
    excluded = [node for node in catalog.nodes if node.name in excluded_nodes(recipe, catalog)]
    assert [node.op_type for node in excluded] == ["Layer", "MatMul", "Relu"]
    assert excluded[-1].outputs == ("y",)


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        ("Gemm2", "Did you mean Gemm1"),
        ("/head/*", "matches no node"),
        ("Tanh", r"op_types: \[Tanh\]"),
        ({"op_types": ["Conv"]}, "has no Conv node"),
    ],
)
def test_an_exclusion_that_matches_nothing_is_an_error(exclude, message, validated):
    with pytest.raises(BadInput, match=message):
        validated(exclude=exclude)


RANGE = [{"rmin": -1, "rmax": 1}]


@pytest.mark.parametrize(
    ("settings", "pinned"),
    [
        ({"overrides": {"x": RANGE, "BatchNormalization1_out": RANGE}}, ()),
        ({"overrides": {"x": RANGE, "const0": RANGE}}, ("const0", "x")),
        ({"overrides": {"Conv0_out": RANGE}}, ("Conv0_out",)),
        ({"exclude": "Conv0"}, ("Conv0",)),
        ({"exclude": {"op_types": ["BatchNormalization"]}}, ("BatchNormalization1",)),
    ],
)
def test_only_what_a_fold_touched_needs_a_load_of_its_own(settings, pinned, validated):
    assert pinned_names(*validated(case=CASES["conv_batchnorm"](), **settings)) == pinned


def test_a_receiver_that_loading_removed_is_pinned(validated):
    convert = {"quant_type": "int8", "recv_nodes": ["Identity3"]}
    assert pinned_names(*validated({"hidden": [{"convert": convert}]})) == ("Identity3", "hidden")
