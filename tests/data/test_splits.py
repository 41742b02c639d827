import numpy as np
import pytest

from quantmill.config.data import DataConfig
from quantmill.data.samples import open_samples
from quantmill.errors import BadInput
from tests.data.sets import interface, stacked

MODEL = interface(x=["batch"])


def numbers(path, values, **others):
    np.savez(path, x=np.array(values), **others)
    return path


def parts(**settings):
    config = DataConfig(**settings)
    opened = [open_samples(config, MODEL, p) for p in ("calibration", "search", "evaluation")]
    return [set(stacked(samples, "x").astype(int).tolist()) for samples in opened]


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(40, [8, 8, 32]), (200, [100, 100, 100]), (512, [128, 128, 256]), (2000, [256, 256, 1488])],
)
def test_evaluation_is_what_calibration_and_search_never_see(tmp_path, count, sizes):
    calibration, search, evaluation = found = parts(path=numbers(tmp_path / "d.npz", range(count)))
    assert list(map(len, found)) == sizes
    assert evaluation == set(range(count)) - calibration - search
    assert search == calibration or not search & calibration


def test_groups_stay_together(tmp_path):
    path = numbers(tmp_path / "d.npz", range(600), who=np.arange(600) // 7)
    groups = [{row // 7 for row in part} for part in parts(path=path, group="who")]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 86
    assert all(groups)


def test_one_group_cannot_be_split(tmp_path):
    with pytest.raises(BadInput, match="too few groups of who"):
        parts(path=numbers(tmp_path / "d.npz", range(60), who=np.zeros(60)), group="who")


def test_a_limit_draws_from_the_whole_set(tmp_path):
    path = numbers(tmp_path / "d.npz", range(400))
    calibration, _, evaluation = parts(path=path, limit={"calibration": 20})
    assert (len(calibration), len(evaluation)) == (20, 200)
    assert min(calibration) < 100 and max(calibration) > 300


def test_a_further_draw_stays_within_its_part(tmp_path):
    config = DataConfig(path=numbers(tmp_path / "d.npz", range(100)))
    samples = open_samples(config, MODEL, "evaluation")
    drawn = set(stacked(samples.drawn(7), "x"))
    assert len(drawn) == 7 and drawn < set(stacked(samples, "x"))


def test_a_small_set_can_calibrate_but_not_check(tmp_path):
    config = DataConfig(path=numbers(tmp_path / "d.npz", range(20)))
    with pytest.raises(BadInput, match=r"has 20 samples.*32 held out"):
        open_samples(config, MODEL, "evaluation")
    assert len(open_samples(config.without_holdout(), MODEL, "calibration")) == 20


def test_separate_sets_are_used_whole(tmp_path):
    first, second = range(10), range(10, 50)
    found = parts(
        calibration=numbers(tmp_path / "c.npz", first),
        evaluation=numbers(tmp_path / "e.npz", second),
    )
    assert found == [set(first), set(first), set(second)]


def test_evaluation_leaves_out_what_calibration_has_too(tmp_path):
    calibration = numbers(tmp_path / "c.npz", range(10))
    found = parts(calibration=calibration, evaluation=numbers(tmp_path / "e.npz", range(50)))
    assert found[2] == set(range(10, 50))
    with pytest.raises(BadInput, match="shares 10 of its 40 samples"):
        parts(calibration=calibration, evaluation=numbers(tmp_path / "e.npz", range(40)))


def test_one_file_named_for_both_parts_is_split(tmp_path):
    path = numbers(tmp_path / "d.npz", range(100))
    assert parts(calibration=path, evaluation=path) == parts(path=path)
