import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quantmill.errors import BadInput
from tests.data.sets import interface, labels, stacked, whole_set

MODEL = interface(x=["batch", 2])
CLEAN = "a,b,label\n1.5,2,0\n-3,0.001,1\n"
VALUES = np.float32([[1.5, 2], [-3, 0.001]])


def table(tmp_path, text, name="t.csv", **settings):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return whole_set(tmp_path / name, MODEL, **{"label": "label", **settings})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("label", " Label "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "Export of 3 May, all shops,\n\n" + CLEAN,
        "sep=;\na;b;label\n1,5;2;0\n-3;1e-3;1\n",
        '"a","b","label"\n"1.5","2","FALSE"\n"-3","1E-03","1.0"',
        ",a,b,label\n0,1.5,2,0\n1,-3,0.001,1\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    samples = table(tmp_path, text)
    np.testing.assert_array_equal(stacked(samples, "x"), VALUES)
    assert labels(samples) == [0, 1]


def test_a_header_is_found_above_row_numbers_when_the_job_names_no_column(tmp_path):
    samples = table(tmp_path, ",a,b\n0,1.5,2\n1,-3,0.001\n", label=None)
    np.testing.assert_array_equal(stacked(samples, "x"), VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "Total\n", "line 4 has 1 cells where the header has 3"),
        (CLEAN + "1,2,3,4\n", "line 4 has 4 cells"),
        (CLEAN + '1,"2,0\n3,4,1\n', "line 4 cannot be read.*Close every quote"),
        (CLEAN + "1,,0\n", "line 4, b: input x needs numbers"),
        (CLEAN + '1,"1,234",0\n', "line 4, b: input x needs numbers.*1,234"),
        ("a;b;label\n1,5;2;0\n1.234;2;0", r"line 3: 1\.234 is ambiguous"),
        (CLEAN + "1,2,\n", "line 4 has no label"),
        (CLEAN + "1,1e60,0\n", "line 4, b: input x takes float32, which cannot hold"),
        (CLEAN.replace("label", "lable"), "no column or array label.*Did you mean lable"),
        (CLEAN.replace("b,", "a,"), "column a twice"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,b,label\n", "has no samples"),
        ("", "has no samples"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_broken_table_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(BadInput, match=f"t.csv.*{message}"):
        list(table(tmp_path, text).batches())


def test_json_lines_hold_vectors_and_name_their_bad_line(tmp_path):
    lines = "".join(json.dumps({"x": x, "label": 1}) + "\n\n" for x in VALUES.tolist())
    np.testing.assert_array_equal(stacked(table(tmp_path, lines, "t.jsonl"), "x"), VALUES)
    with pytest.raises(BadInput, match="line 5 cannot be read"):
        list(table(tmp_path, lines + "{oops", "t.jsonl").batches())


def test_parquet_feeds_twenty_named_inputs(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {f"in{i}": rng.random((37, *[(), (3,), (2, 2)][i % 3])) for i in range(20)}
    pq.write_table(pa.table({n: a.tolist() for n, a in arrays.items()}), tmp_path / "t.parquet", 10)
    model = interface(**{name: ["batch", *(a.shape[1:] or [1])] for name, a in arrays.items()})
    samples = whole_set(tmp_path / "t.parquet", model)
    for name, array in arrays.items():
        np.testing.assert_array_equal(
            stacked(samples, name).reshape(array.shape), np.float32(array)
        )


def test_inputs_come_from_columns_lists_of_columns_and_constants(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    model = interface(pair=["n", 2], id=("int64", ["n"]), scales=[2])
    inputs = {"pair": ["b", "a"], "id": "label", "scales": {"value": [0.5, 1]}}
    (batch,) = whole_set(tmp_path / "t.csv", model, inputs=inputs).batches(8)
    np.testing.assert_array_equal(batch.feeds[0]["pair"], VALUES[:, ::-1])
    np.testing.assert_array_equal(batch.feeds[0]["id"], np.int64([0, 1]), strict=True)
    np.testing.assert_array_equal(batch.feeds[0]["scales"], np.float32([0.5, 1]), strict=True)


def test_labels_are_named_through_id2label(tmp_path):
    names = {"0": "tench, Tinca tinca", "1": "Great white", "2": "crane", "3": "crane"}
    (tmp_path / "config.json").write_text(json.dumps({"id2label": names}))
    rows = "a,b,label\n1,1,GREAT_WHITE\n1,1,tench\n1,1,3\n"
    assert labels(table(tmp_path, rows, classes=tmp_path / "config.json")) == [1, 0, 3]
    with pytest.raises(BadInput, match="line 5: 'crane' names no one class"):
        labels(table(tmp_path, rows + "1,1,crane\n", classes=tmp_path))
