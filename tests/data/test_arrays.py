import tracemalloc

import numpy as np
import onnx
import pytest

from quantmill.data.samples import open_samples
from quantmill.data.spool import spool
from quantmill.errors import BadInput
from tests.data.sets import interface, labels, stacked, whole_set

X = np.random.default_rng(0).random((10, 2, 3), np.float32)
MODEL = interface(x=["batch", 2, 3])


def spooled(data, folder, model=MODEL):
    return open_samples(spool(data, folder).without_holdout(), model, "calibration")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f8"), X[:, None]])
def test_arrays_stream_as_numpy_loads_them(tmp_path, save, x):
    save(tmp_path / "d.npz", x=x, y=np.arange(10), names=np.array(["unrelated"]))
    samples = whole_set(tmp_path / "d.npz", MODEL, label="y")
    np.testing.assert_array_equal(stacked(samples, "x"), X, strict=True)
    assert labels(samples) == list(range(10))


def test_a_nameless_array_feeds_a_lone_input(tmp_path):
    np.save(tmp_path / "d.npy", X)
    samples = whole_set(tmp_path / "d.npy", MODEL)
    assert [batch.size for batch in samples.batches(4)] == [4, 4, 2]
    np.testing.assert_array_equal(stacked(samples, "x"), X)


def test_a_fixed_batch_is_filled_and_knows_its_real_size(tmp_path):
    np.save(tmp_path / "d.npy", X)
    samples = whole_set(tmp_path / "d.npy", interface(x=[4, 2, 3]))
    assert [(b.size, len(b.feeds[0]["x"])) for b in samples.batches(1)] == [(4, 4), (4, 4), (2, 4)]
    np.testing.assert_array_equal(stacked(samples, "x"), X)


def test_only_rows_of_one_shape_share_a_batch(tmp_path):
    for index, length in enumerate([2, 2, 5, 2]):
        np.save(tmp_path / f"{index}.npy", np.ones((length, 3)))
    batches = whole_set(tmp_path, interface(x=["batch", "time", 3])).batches(8)
    assert [batch.feeds[0]["x"].shape for batch in batches] == [(2, 2, 3), (1, 5, 3), (1, 2, 3)]


def test_onnx_test_data_goes_by_name_or_position(tmp_path):
    for case in range(2):
        folder = tmp_path / f"test_data_set_{case}"
        folder.mkdir()
        for name, value in [("input_0", X[[case]]), ("input_1", -X[[case]]), ("output_0", X)]:
            onnx.save_tensor(onnx.numpy_helper.from_array(value), folder / f"{name}.pb")
    samples = whole_set(tmp_path, interface(b=[1, 2, 3], a=[1, 2, 3]))
    np.testing.assert_array_equal(stacked(samples, "b"), X[:2])
    np.testing.assert_array_equal(stacked(samples, "a"), -X[:2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"xx": X}, "no column or array x; it has xx. Did you mean xx"),
        ({"x": X.transpose(0, 2, 1)}, r"shape \[batch, 2, 3\], which a sample of shape \[3, 2\]"),
        ({"x": X.astype(np.uint8)}, "takes float32, not uint8"),
        ({"x": X.astype(str)}, "needs numbers"),
        ({"x": X.astype(object)}, "pickled objects"),
        ({"x": X[:0]}, "has no samples"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(BadInput, match=message):
        list(whole_set(tmp_path / "d.npz", MODEL).batches())


def test_fractions_are_not_rounded_into_an_integer_input(tmp_path):
    np.savez(tmp_path / "d.npz", x=[[1.0], [2.5]])
    with pytest.raises(BadInput, match=r"sample 1: input x takes int64, which cannot hold 2\.5"):
        list(whole_set(tmp_path / "d.npz", interface(x=("int64", ["n", 1]))).batches())


def test_arrays_of_different_lengths_are_refused(tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=np.arange(9))
    with pytest.raises(BadInput, match="x has 10, y has 9"):
        whole_set(tmp_path / "d.npz", MODEL, label="y")


@pytest.mark.parametrize(("save", "name"), [(np.save, "d.npy"), (np.savez, "d.npz")])
def test_a_truncated_file_is_refused_at_once(tmp_path, save, name):
    save(tmp_path / name, X)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(BadInput, match="Save it again"):
        whole_set(tmp_path / name, MODEL)


class Reader:
    def __init__(self):
        self.feeds = ({"x": X[[index]]} for index in range(len(X)))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    "make",
    [
        Reader,
        lambda: X,
        lambda: {"x": X},
        lambda: ({"x": x} for x in X),
        lambda: [{"x": X[:7]}, {"x": X[7:]}],
        lambda: {"calibration": Reader()},
    ],
)
def test_python_data_of_any_form_gives_the_same_samples(tmp_path, make):
    samples = spooled(make(), tmp_path)
    assert len(samples) == 10
    np.testing.assert_array_equal(stacked(samples, "x"), X)


def test_a_loaders_labels_follow_their_samples(tmp_path):
    feeds = [{"x": X[:7], "y": np.arange(7)}, {"x": X[7:], "y": np.arange(7, 10)}]
    assert labels(spooled({"path": feeds, "label": "y"}, tmp_path)) == list(range(10))


def test_a_feed_whose_first_axis_is_time_stays_whole(tmp_path):
    model = interface(x=["time", "batch", 3], outputs={"y": ["time", "batch", 3]})
    batches = list(spooled([{"x": X}, {"x": X[:4]}], tmp_path, model).batches(8))
    assert [(b.size, b.whole, len(b.feeds[0]["x"])) for b in batches] == [
        (1, True, 10),
        (1, True, 4),
    ]


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ([None, 6], 10),
        (["unk__3", 1, 2, 3], 10),
        ([5, 1, 2, 3], 10),
        ([None, 2, 3], 2),
        ([5, 6], 2),
        (["nodes", 6], 2),
    ],
)
def test_a_feed_is_taken_apart_only_along_a_likely_batch_axis(tmp_path, shape, count):
    feeds = [{"x": half.reshape(5, *shape[1:])} for half in (X[:5], X[5:])]
    assert len(spooled(feeds, tmp_path, interface({"y": shape}, x=shape))) == count


def test_messages_about_python_data_name_no_temporary_file(tmp_path):
    with pytest.raises(BadInput, match=r"^data \(from Python\), sample 0"):
        spooled({"y": X}, tmp_path)


@pytest.mark.parametrize("data", [[], 7, [("x", 1)], [{"x": object()}]])
def test_python_data_that_is_no_samples_is_refused(tmp_path, data):
    with pytest.raises(BadInput, match="data"):
        spool(data, tmp_path)


def test_column_major_rows_are_right_across_blocks(tmp_path):
    x = np.asfortranarray(np.random.default_rng(0).random((700, 2, 500), np.float32))
    np.savez(tmp_path / "d.npz", x=x)
    samples = whole_set(tmp_path / "d.npz", interface(x=["batch", 2, 500]))
    np.testing.assert_array_equal(stacked(samples, "x"), x)


@pytest.mark.parametrize("form", ["npz", "compressed", "feeds"])
def test_memory_does_not_grow_with_the_samples(tmp_path, form):
    def peak(count):
        x = np.zeros((count, 100_000), np.float32)
        data = ({"x": row} for row in x) if form == "feeds" else tmp_path / "d.npz"
        if form != "feeds":
            (np.savez if form == "npz" else np.savez_compressed)(data, x=x)
        tracemalloc.start()
        samples = spooled(data, tmp_path / str(count), interface(x=["batch", 100_000]))
        assert sum(batch.size for batch in samples.batches(2)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(100) - peak(10) < 10 * 400_000  # ten of the 90 further rows
