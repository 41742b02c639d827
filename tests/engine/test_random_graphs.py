"""Seeded random graphs load, keep their interface, agree between formats and stay near float."""

import numpy as np
import pytest

from tests.engine.running import FORMATS, quantized
from tests.graphs import judge, outputs_of, random_case, sqnr_db

SEEDS = [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 300))]
RECIPES = [
    {"base": "static"},
    {"base": "static-fast"},
    {"base": "static", "activation_type": "int8", "symmetric": True},
    {"base": "static", "placement": "regions"},
    {"base": "dynamic"},
]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_survives(tmp_path, seed):
    case, recipe = random_case(seed), RECIPES[seed % len(RECIPES)]
    results = [quantized(case, tmp_path, format=form, **recipe) for form in FORMATS]
    for result in results:
        judge(case, result.path, 15 if len(recipe) == 1 else 12)
        if len(recipe) == 1 and recipe["base"] != "dynamic":
            assert result.integer_products() >= result.promised_products()
    sides = (outputs_of(result.path, case.samples()) for result in results)
    for one, other in zip(*sides, strict=True):
        if one[0].dtype.kind == "f":
            assert sqnr_db(np.array(one), np.array(other)) > 25
