"""Time and memory with ten times the samples, in each data format.

The models are tiny, so that reading the data is most of the work.
"""

import json
import shutil

import numpy as np
import onnx
import pyarrow
import pyarrow.parquet
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from benchmarks import synthetic
from benchmarks.findings import Check, Findings, ratio
from benchmarks.tables import write_rows

SIDE, WORDS = 64, 1000
COLUMNS = [f"feature{i}" for i in range(20)]
IMAGE_COUNT, ROW_COUNT = 300, 3000

# Each writer fills an empty folder, and returns the job's data settings.


def arrays(count):
    return np.random.default_rng(0).random((count, 3, SIDE, SIDE), np.float32)


def records(count):
    values = np.random.default_rng(0).random((count, len(COLUMNS)))
    return [dict(zip(COLUMNS, row, strict=True)) for row in values.tolist()]


def sentences(count, seed=0):
    ids = np.random.default_rng(seed).integers(WORDS, size=(count, 48))
    return [" ".join(f"word{i}" for i in row) for row in ids]


def npy(folder, count):
    np.save(folder / "x.npy", arrays(count))
    return {"path": folder / "x.npy"}


def npz(folder, count):
    np.savez(folder / "x.npz", x=arrays(count))
    return {"path": folder / "x.npz"}


def npy_folder(folder, count):
    for index, array in enumerate(arrays(count)):
        np.save(folder / f"{index}.npy", array)
    return {"path": folder}


def npz_folder(folder, count):
    for index, array in enumerate(arrays(count)):
        np.savez(folder / f"{index}.npz", x=array)
    return {"path": folder}


def onnx_test_data(folder, count):
    for index, array in enumerate(arrays(count)):
        (case := folder / f"test_data_set_{index}").mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(array[None], "x"), case / "input_0.pb")
    return {"path": folder}


def image_folder(folder, count):
    for index, array in enumerate(arrays(count)):
        (label := folder / str(index % 4)).mkdir(exist_ok=True)
        Image.fromarray(np.uint8(array.T * 255)).save(label / f"{index}.jpg")
    return {"path": folder, "image": {"resize": SIDE}}


def image_table(folder, count):
    settings = image_folder(folder, count)
    rows = [{"image": file.relative_to(folder)} for file in sorted(folder.glob("*/*.jpg"))]
    return settings | {"path": write_rows(rows, folder / "images.csv")}


def csv(folder, count):
    return {"path": write_rows(records(count), folder / "rows.csv")}


def tsv(folder, count):
    return {"path": write_rows(records(count), folder / "rows.tsv", "\t")}


def json_lines(folder, count):
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in records(count)))
    return {"path": folder / "rows.jsonl"}


def parquet(folder, count):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records(count)), folder / "rows.parquet")
    return {"path": folder / "rows.parquet"}


def tokenizer(folder):
    words = Tokenizer(models.WordLevel({f"word{i}": i for i in range(WORDS)}, unk_token="word0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(folder / "tokenizer.json"))
    return {"tokenizer": folder / "tokenizer.json"}


def plain_text(folder, count):
    (folder / "lines.txt").write_text("\n".join(sentences(count)))
    return {"path": folder / "lines.txt", "text": tokenizer(folder)}


def text_pairs(folder, count):
    rows = [{"text": a, "b": b} for a, b in zip(sentences(count), sentences(count, 1), strict=True)]
    text = tokenizer(folder) | {"pair": "b"}
    return {"path": write_rows(rows, folder / "pairs.csv"), "text": text}


def hook(folder, count):
    (folder / "rows.py").write_text(
        "import numpy as np\n"
        "def rows(count):\n"
        "    random = np.random.default_rng(0)\n"
        f"    return ({{'x': random.random((3, {SIDE}, {SIDE}), 'f')}} for _ in range(count))\n"
    )
    return {"path": {"call": f"{folder}/rows.py:rows", "args": {"count": count}}}


def run(contest, _):
    home = contest.work / "formats"
    images = [npy, npz, npy_folder, npz_folder, onnx_test_data, image_folder, image_table, hook]
    groups = [
        (synthetic.for_images(home / "images.onnx", SIDE), IMAGE_COUNT, images),
        (synthetic.for_columns(home / "columns.onnx", COLUMNS), ROW_COUNT, [csv, tsv]),
        (home / "columns.onnx", ROW_COUNT, [json_lines, parquet]),
        (synthetic.for_text(home / "text.onnx", WORDS), ROW_COUNT, [plain_text, text_pairs]),
    ]

    def measure(model, write, count):
        folder = home / "data"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        job = {"model": model, "data": write(folder, count)}
        name = f"{write.__name__}-{count}"
        return contest.ours("formats", name, job, recipe="static-fast", check=False)

    rows = []
    for model, count, writers in groups:
        count = count // 30 if contest.quick else count
        for write in writers:
            few, many = measure(model, write, count), measure(model, write, 10 * count)
            rows.append(
                {
                    "format": write.__name__.replace("_", " "),
                    "samples": count,
                    "seconds": few.cost("seconds"),
                    "peak MB": few.cost("peak_mb"),
                    "time, 10x": ratio(many.cost("seconds"), few.cost("seconds")),
                    "memory, 10x": ratio(many.cost("peak_mb"), few.cost("peak_mb")),
                    "note": few.row()["note"] or many.row()["note"],
                }
            )

    def worst(column):
        values = [row[column] for row in rows]
        return None if None in values else max(values)

    checks = [
        Check("time, 10x the samples / 1x, worst format", worst("time, 10x"), "≤", 11),
        Check("peak memory, 10x the samples / 1x, worst format", worst("memory, 10x"), "≤", 1.1),
    ]
    return Findings(rows, checks)
