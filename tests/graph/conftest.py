import pytest

from quantmill.steps.load import load_model


@pytest.fixture
def load_case(store, tmp_path):
    def load(case, keep=()):
        return load_model(store, str(case.save(tmp_path)[0]), keep)

    return load
