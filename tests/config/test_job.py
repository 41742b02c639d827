import json
import pickle

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

from quantmill.config.job import Job, job_files, read_job, read_jobs
from quantmill.errors import BadInput
from quantmill.overrides import Overrides


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


def recipes(*entries, sets=()):
    return read_job({"model": "m.onnx", "recipes": entries}, sets).recipes


def test_a_model_is_all_that_a_job_needs(write):
    job = read_job(write("my job.yaml", "model: m.onnx\nbudget:\n"))
    assert (job.name, [recipe.base for recipe in job.recipes]) == ("my-job", ["auto"])


def test_each_path_is_relative_to_the_file_that_holds_it(write, tmp_path, monkeypatch):
    write("recipes/mine.yaml", "{base: static, overrides: o.json}")
    write(
        "shared/base.yaml",
        "name: base\nmodel: m.onnx\nrecipes: [../recipes/mine.yaml]\n"
        "data: {path: d.csv, label: y, predict: {call: h.py:f, args: {a: t, b: u}, depends: t}}",
    )
    path = write("jobs/j.yaml", "extends: ../shared/base.yaml\ndata: {calibration: c.csv}")
    monkeypatch.chdir(tmp_path)
    job = read_job(path, ["data.evaluation=e.csv"])
    assert (job.name, job.model, job.data.label) == ("j", f"{tmp_path}/shared/m.onnx", "y")
    assert (job.data.path, job.data.calibration) == (None, f"{tmp_path}/jobs/c.csv")
    assert job.data.evaluation == f"{tmp_path}/e.csv"
    assert job.data.predict.file == tmp_path / "shared/h.py"
    assert job.data.predict.args == {"a": f"{tmp_path}/shared/t", "b": "u"}
    assert (job.recipes[0].name, job.recipes[0].overrides) == ("mine", tmp_path / "recipes/o.json")
    assert Job.model_validate_json(job.model_dump_json()) == pickle.loads(pickle.dumps(job)) == job
    monkeypatch.chdir("/")
    assert read_job(job.to_mapping()) == job


def test_another_hook_does_not_inherit_arguments(write):
    write("base.yaml", "model: m\nmetric: {call: a.py:f, args: {k: 1}}")
    assert (
        read_job(write("j.yaml", "extends: base.yaml\nmetric: {call: b.py:g}")).metric[0].args == {}
    )


def test_files_that_extend_each_other_are_refused(write):
    write("a.yaml", "extends: b.yaml")
    with pytest.raises(BadInput, match="extends itself"):
        read_job(write("b.yaml", "extends: a.yaml"))


def test_all_problems_come_at_once_with_near_misses(write):
    text = "Model: m\ndata: {path: d, image: {rezise: 1}}\nretries: -1\nrecipes: [statc, {rang: x}]"
    with pytest.raises(BadInput) as caught:
        read_job(write("j.yaml", text))
    assert set(str(caught.value).split("\n  ")[1:]) == {
        "model: missing; add it",
        "Model: unknown key. Did you mean model?",
        "data.image.rezise: unknown key. Did you mean resize?",
        "retries: should be greater than or equal to 0, not -1",
        "recipes.0: statc is not a preset. Did you mean static?",
        "recipes.1.rang: unknown key. Did you mean range?",
    }


def test_a_later_format_is_refused():
    with pytest.raises(BadInput, match="has version 2; this Quantmill reads version 1"):
        read_job({"version": 2, "new": 1})


def test_choices_may_have_any_letter_case():
    assert recipes({"base": "Static", "format": "QDQ"})[0].format == "qdq"


def test_set_reaches_into_short_forms_and_lists():
    job = read_job({"model": "m", "data": "d.npz"}, ["data.limit=9", "budget.max_drop=1e-3"])
    assert (job.data.limit.calibration, job.budget.max_drop) == (9, 0.001)
    sets = ["recipes.format=qdq", "recipes.0.range=minmax", "recipes.dynamic.range=entropy"]
    found = recipes("static", "dynamic", sets=sets)
    assert [(r.format, r.range) for r in found] == [("qdq", "minmax"), ("qdq", "entropy")]


@pytest.mark.parametrize(
    "assignment", ["retries", "recipes.4.range=mse", "name=[", "a." * 999 + "a=1"]
)
def test_a_bad_set_is_refused(assignment):
    with pytest.raises(BadInput, match="--set"):
        recipes("static", sets=[assignment])


def test_a_grid_makes_a_named_recipe_of_each_combination():
    found = recipes(
        {"base": "static", "grid": {"range": ["mse", "minmax"], "force": [True, False]}}
    )
    assert len({(recipe.range, recipe.force) for recipe in found}) == 4
    assert found[-1].name == "static+range=minmax+force=false"


def test_a_huge_grid_is_refused_without_being_expanded():
    with pytest.raises(BadInput, match="limit of 256 recipes"):
        recipes({"grid": {f"key{n}": list(range(100)) for n in range(20)}})


def test_recipes_get_distinct_names_or_are_refused():
    found = recipes("static", {"base": "static", "format": "qdq"})
    assert [recipe.name for recipe in found] == ["static", "static+format=qdq"]
    with pytest.raises(BadInput, match="another recipe is named A"):
        recipes({"name": "a"}, {"name": "A"})


def test_onnxruntimes_overrides_become_json():
    entry = {
        "quant_type": QuantType.QInt8,
        "scale": np.array(0.5),
        "convert": {"recv_nodes": {"n"}},
    }
    (recipe,) = recipes({"overrides": {"t": [entry]}})
    expected = {"quant_type": "QInt8", "scale": 0.5, "convert": {"recv_nodes": ["n"]}}
    assert json.loads(recipe.model_dump_json())["overrides"] == {"t": [expected]}


def test_an_overrides_object_survives_the_job():
    overrides = Overrides.parse({"w": [{"quant_type": "int8", "axis": 0}]})
    assert Overrides.parse(recipes({"overrides": overrides})[0].overrides) == overrides


def test_the_mapping_and_messages_hold_no_credentials():
    url = "https://me:secret@example.org/m.onnx?signature=secret"
    assert "secret" not in json.dumps(read_job({"model": url, "publish": url}).to_mapping())
    with pytest.raises(BadInput) as caught:
        read_job({"model": url, "retries": "https://me:" + "secret" * 20 + "@example.org"})
    assert "secret" not in str(caught.value)


def test_a_glob_makes_a_job_of_each_model(write):
    models = [write(f"[x]/models/{name}/model.onnx") for name in "ab"]
    jobs = read_jobs([write("[x]/j.yaml", "model: models/*/model.onnx")])
    assert [job.name for job in jobs] == ["j-a-model", "j-b-model"]
    assert [job.model for job in jobs] == list(map(str, models))
    with pytest.raises(BadInput, match="nothing matches"):
        read_jobs([write("k.yaml", "model: none/*.onnx")])


def test_a_folder_gives_its_jobs_broken_ones_too_but_not_their_parts(write, tmp_path):
    write("a.yaml", "extends: base.yaml\nmodel: m\nrecipes: [{overrides: pins.yaml}]")
    write("b.json", '{"model": "m"}')
    write("broken.yml", "model: [")
    write("base.yaml", "retries: 1")
    write("pins.yaml", "w: []")
    write("tokenizer.json", '{"model": {}}')
    assert [file.name for file in job_files([tmp_path])] == ["a.yaml", "b.json", "broken.yml"]
