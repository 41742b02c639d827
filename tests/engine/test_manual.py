"""The manual's tables agree with the code, and its examples run."""

import re
from pathlib import Path
from typing import get_args

import pytest
from ruamel.yaml import YAML

import quantmill
from quantmill.config.recipe import PRESETS, Precision, Recipe
from quantmill.planning.rules import RULES
from quantmill.rewrite.lowering import KERNELS
from tests.graphs import CASES, judge

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def examples(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def table(name, heading):
    """The rest of each row, by each name in its first cell."""
    rows = page(name).split(f"\n| {heading} |")[1].split("\n\n")[0].splitlines()[2:]
    cells = (row.split("|", 2)[1:] for row in rows)
    return {key: rest for first, rest in cells for key in re.findall(r"`(.+?)`", first)}


def test_the_operator_table_lists_every_rule_with_its_kernel():
    rows = table("docs/operators.md", "Operators")
    assert rows.keys() == RULES.keys()
    assert all(kernel in rows[op_type] for op_type, (_, kernel, _) in KERNELS.items())


def test_every_preset_setting_and_precision_is_described():
    assert table("docs/recipes.md", "Preset").keys() == PRESETS.keys()
    assert table("docs/recipes.md", "Key").keys() == Recipe.model_fields.keys()
    assert table("docs/recipes.md", "Precision").keys() == set(get_args(Precision))


@pytest.mark.parametrize("example", examples("docs/recipes.md", "yaml"))
def test_the_recipes_make_models(tmp_path, example):
    case = CASES["plain_cnn"]()
    first, *_, last = (n for n in case.model.graph.node if n.op_type in ("Conv", "Gemm"))
    first.name, last.name = "conv1", "fc"
    recipes = YAML(typ="safe").load(example)["recipes"]
    keys = {"objective": "size", "budget": {"max_size_mb": 1, "min_sqnr_db": 15}}  # it is tiny
    result = quantmill.quantize(
        *case.save(tmp_path), tmp_path / "out.onnx", recipes=recipes, **keys
    )
    assert result.table["status"].tolist() == ["baseline", *["ok"] * len(recipes)]


def test_the_migration_example_runs_with_onnxruntimes_reader(tmp_path, monkeypatch):
    from onnxruntime.quantization import CalibrationDataReader

    case = CASES["plain_mlp"]()
    case.save(tmp_path)
    monkeypatch.chdir(tmp_path)
    samples = iter(case.samples())

    class Reader(CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    (code,) = examples("docs/migrating.md", "python")
    exec(code, {"reader": Reader()})
    judge(case, "int8.onnx")
    judge(case, "dynamic.onnx")


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_every_link_leads_somewhere(file):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", file.read_text(encoding="utf-8")):
        target = file.parent / path if path else file
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
