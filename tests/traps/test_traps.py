from contextlib import suppress

import numpy as np
import pytest

from quantmill import BadInput, OverBudget
from tests.traps import data_cases, decision_cases, value_cases

# A good model exists for each of these, so a refusal fails too.
MUST_PUBLISH = [
    value_cases.output_with_a_large_mean,
    value_cases.regression_named_features,
    value_cases.regression_named_like_a_cache,
    value_cases.output_in_huge_units,
    decision_cases.stating_the_default_budget,
    decision_cases.rare_class,
    decision_cases.several_tags_at_once,
    decision_cases.embeddings_with_a_common_mean,
    data_cases.a_few_large_rows,
    data_cases.served_in_batches,
]
MAY_REFUSE = [data_cases.repeated_rows, data_cases.features_in_another_order]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


@pytest.fixture(params=SEEDS)
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("trap", MUST_PUBLISH)
def test_a_default_run_publishes_a_right_model(trap, rng):
    trap(rng)


@pytest.mark.parametrize("trap", MAY_REFUSE)
def test_a_default_run_publishes_a_right_model_or_none(trap, rng):
    with suppress(BadInput, OverBudget):
        trap(rng)
