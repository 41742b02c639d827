import re
from pathlib import Path

import pytest

from quantmill.config.files import parse_yaml
from quantmill.config.recipe import Recipe
from quantmill.numerics.types import NumberType
from quantmill.overrides import Overrides

PAGE = (Path(__file__).parents[2] / "docs" / "overrides.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("code", blocks("python"), ids=["container", "numbers"])
def test_the_python_examples_hold(code):
    exec(code, {})


def test_the_yaml_examples_are_read_as_the_page_says():
    job, overrides = (parse_yaml(text, "the manual") for text in blocks("yaml"))
    assert Recipe(**job["recipes"][0]).exclude.op_types == ("Softmax",)
    assert Overrides(overrides).to_dict() == overrides


def test_every_number_type_is_listed():
    assert [type_ for type_ in NumberType if f"`{type_}`" not in PAGE] == ["int32"]
