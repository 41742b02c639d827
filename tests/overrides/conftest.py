import pytest

from quantmill.config.recipe import Recipe
from quantmill.steps.load import load_model
from quantmill.steps.validate_overrides import validate_overrides
from tests.graphs import Builder


@pytest.fixture
def validated(store, tmp_path):
    """Validate a recipe against a case, by default one with every kind of tensor."""

    def validate(overrides=None, case=None, **settings):
        model = load_model(store, str((case or sample_case()).save(tmp_path)[0]))
        recipe = Recipe(name="mine", overrides=overrides, **settings)
        return validate_overrides(store, None, model, recipe), model.catalog()

    return validate


def sample_case():
    b = Builder("sample")
    weight, bias = b.weight(4, 3, name="fc.weight"), b.weight(3, name="fc.bias")
    hidden = b.op("Gemm", b.input(4), weight, b.op("Identity", bias), out="hidden")
    left, right = b.op("Relu", hidden, out="left"), b.op("Identity", hidden)
    total = b.op("Add", left, b.op("Tanh", right))
    b.output(b.op("Reshape", total, b.const([0, 3], "shape"), out="y"), [3])
    b.weight(2, name="spare")
    for node in b.nodes:
        node.name = f"/block/{node.op_type}" if node.op_type in ("Relu", "Tanh") else node.name
    return b.finish()
