"""Bad jobs stop at the check, with the place and the cure."""

import numpy as np
import pytest

from quantmill.config.job import read_job
from quantmill.errors import BadInput
from quantmill.steps.check import check
from quantmill.steps.load import load
from tests.evaluation.models import Classifier


def checked(store, job):
    return check(store, job, load(store, job))


@pytest.mark.parametrize("batch", ["batch", 1])  # all rows run where that is cheap, else a few
class TestData:
    def test_a_sound_job_passes(self, store, tmp_path, batch):
        found = checked(store, Classifier(tmp_path, batch=batch).job())
        assert (found.samples, found.metrics) == (300, ("accuracy",))

    @pytest.mark.parametrize("label", [6, -1])
    def test_a_label_out_of_range_names_its_row(self, store, tmp_path, batch, label):
        case = Classifier(tmp_path, batch=batch)
        case.labels[250] = label
        with pytest.raises(BadInput, match=rf"evaluation.npz.*25\d.*label {label} .*from 0 to 5"):
            checked(store, case.job())

    @pytest.mark.parametrize("metric", ["accuracy", "top2", "f1", "auc"])
    def test_a_float_model_no_better_than_chance(self, store, tmp_path, batch, metric):
        case = Classifier(tmp_path, batch=batch)
        with pytest.raises(BadInput, match=r"no better than chance.*preprocessing"):
            checked(store, case.job(np.roll(case.labels, 1), metric=metric))


def test_always_answering_the_common_class_is_chance(store, tmp_path):
    case = Classifier(tmp_path, classes=2)
    case.x[:] = case.x[case.expected.argmax(1).argmin()] * np.linspace(1, 2, 300)[:, None]
    with pytest.raises(BadInput, match=r"no better than chance.*accuracy is 0\.9 "):
        checked(store, case.job((np.arange(300) % 10 == 0).astype(int)))


def test_nan_from_the_float_model_names_its_row(store, tmp_path):
    case = Classifier(tmp_path)
    case.x[123] = np.inf
    with pytest.raises(BadInput, match=r"evaluation.npz.*12[34].*logits holds NaN"):
        checked(store, case.job())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outputs": {"logit": "values"}}, "no output logit. Did you mean logits"),
        ({"outputs": {"logits": {"axis": 4}}}, "its rank is 2"),
        ({"labels": False, "metric": "accuracy"}, "needs labels"),
        ({"metric": "perplexity"}, "needs input_ids"),
        ({"metric": "rmse"}, "does not fit logits"),
        ({"metric": "acuracy"}, "Did you mean accuracy"),
        ({"metric": ["f1", "f1"]}, "listed twice"),
        ({"labels": np.array(["cat", "dog"] * 150)}, "data.classes"),
        ({"budget": {"metrics": {"acc": {"min": 0.5}}}}, "no such metric"),
        ({"labels": False, "budget": {"min": 0.5}}, "no metric to limit"),
        ({"budget": {"max_cosine_distance": 0.1}}, "no output has this figure"),
        ({"budget": {"outputs": {"y": {"max_kl": 0.1}}}}, "no such output"),
        ({"latency": {"providers": "NoSuchExecutionProvider"}}, "has no NoSuchExecutionProvider"),
        ({"latency": {"shapes": {"x": [1, 9]}}}, r"float model fails on x \[1, 9\]"),
        ({"latency": {"shapes": {"rows": 4}}}, "no axis named rows. It has batch"),
        ({"data": {"limit": 31}}, "needs at least 32"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(store, tmp_path, keys, message):
    with pytest.raises(BadInput, match=message):
        checked(store, Classifier(tmp_path).job(**keys))


def test_a_job_without_data_cannot_be_judged(store, tmp_path):
    job = read_job({"model": Classifier(tmp_path).model, "recipes": ["fp16"]})
    with pytest.raises(BadInput, match="--no-check"):
        checked(store, job)
