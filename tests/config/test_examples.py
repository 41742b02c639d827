"""The examples in configs/ and in the manual are valid jobs, and read data of their kind."""

import json
import re
import shutil
import wave
from pathlib import Path

import jsonschema
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from quantmill.config.data import DataConfig, ImageConfig, TextConfig
from quantmill.config.files import read_document
from quantmill.config.job import Job, job_files, read_jobs
from quantmill.config.schema import job_schema
from quantmill.data.fingerprint import fingerprint
from quantmill.data.hooks import load_hook
from quantmill.data.samples import open_samples
from tests.data.sets import interface, write_tokenizer

ROOT = Path(__file__).parents[2]
JOBS, DATA, IMAGES = ((ROOT / f"docs/{name}.md").read_text() for name in ("jobs", "data", "images"))
SCHEMA = jsonschema.Draft202012Validator(job_schema())
TOKENS = ("int64", ["batch", "tokens"])
CONFIGS = [file.name for file in job_files([ROOT / "configs"])]
NEED_MORE = {"demo.yaml", "minilm.yaml", "nightly.yaml", "piper.yaml"}  # than files made here


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """configs/, with a small stand-in for every file that an example names."""
    folder = shutil.copytree(ROOT / "configs", tmp_path_factory.mktemp("examples") / "configs")

    def place(name):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / name

    for name in ("photos/cat/1.png", "photos/dog/1.png"):
        Image.new("RGB", (30, 20)).save(place(name))
    for prefix in ("", "imagenet/"):
        for part in ("calibration", "evaluation"):
            place(f"{prefix}{part}.csv").write_text(f"image,label\n{folder}/photos/cat/1.png,0")
    for model in ("vit", "detr"):
        place(f"models/{model}/preprocessor_config.json").write_text(
            '{"image_processor_type": "ViTImageProcessor"}'
        )
    place("models/vit/config.json").write_text('{"id2label": {"0": "cat", "1": "dog"}}')
    for model in (".", "models/sentiment", "models/reranker", "models/smollm2"):
        write_tokenizer(place(f"{model}/tokenizer.json").parent)
    place("models/nightly/a.onnx").touch()
    review = {"text": "a", "review": "a", "sentiment": "positive", "product": 1}
    place("reviews.jsonl").write_text(json.dumps(review))
    objects = [{"class": 1, "box": [0.25, 0.25, 0.75, 0.75]}, {"class": 0, "box": [0, 0, 1, 1]}]
    place("objects.jsonl").write_text(json.dumps({"image": "photos/cat/1.png", "objects": objects}))
    place("pairs.tsv").write_text("query\tpassage\trelevance\na\tb\t0.5")
    sales = {"region_id": [1], "area": [2], "rooms": [3], "age": [4], "price": [5]}
    pq.write_table(pa.table(sales), place("sales.parquet"))
    place("sales.csv").write_text(",".join(sales) + "\n1,2,3,4,5")
    np.savez(place("samples.npz"), x=np.ones((2, 4)), label=[0, 1], patient=[0, 1])
    np.savetxt(place("signals.dat"), np.eye(4))
    place("hooks.py").write_text(blocks(DATA, "python")[0])
    with wave.open(str(place("clips/tone.wav")), "wb") as clip:
        clip.setparams((1, 2, 8000, 0, "NONE", ""))
        clip.writeframes((np.sin(np.arange(8000) * np.pi / 4) * 9000).astype("<i2").tobytes())
    return folder


def first_batch(data):
    if data.image:
        model = interface(pixels=["batch", 3, 224, 224])
    elif data.text:
        model = interface(input_ids=TOKENS, attention_mask=TOKENS)
    elif data.inputs:
        model = interface(region=("int64", ["batch"]), features=["batch", 3], temperature=[])
    elif "speech" in str(data.path):
        model = interface(input_features=["batch", 80, 3000])
    else:
        model = interface(x=["batch", 4])
    assert fingerprint(data, "calibration")
    return next(open_samples(data.without_holdout(), model, "calibration").batches())


def answer(feeds):
    logits = np.float32([[[0, 9, 0], [0, 0, 9]]])  # an object of class 1, and no object
    return {"logits": logits, "pred_boxes": np.full((1, 2, 4), 0.5)}


def check_example(path, reads_data=True):
    SCHEMA.validate(read_document(path))
    (job,) = read_jobs([path])
    SCHEMA.validate(job.to_mapping())
    if reads_data:
        assert first_batch(job.data).all_feeds(answer)[0]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_valid_and_reads_its_data(folder, name):
    check_example(folder / name, reads_data=name not in NEED_MORE)


@pytest.mark.parametrize("text", blocks(JOBS + DATA + IMAGES, "yaml"), ids=lambda text: text[:40])
def test_an_example_of_the_manual_is_valid_and_reads_its_data(folder, text):
    (folder / "page.yaml").write_text(text if "model:" in text else f"model: m.onnx\n{text}")
    check_example(folder / "page.yaml")


def test_each_set_of_the_manual_changes_the_job(folder):
    (folder / "page.yaml").write_text(blocks(JOBS, "yaml")[0])
    assignments = re.findall(r"^\| `([\w.]+=.*?)` \|", JOBS, re.MULTILINE)
    jobs = [read_jobs([folder / "page.yaml"], sets)[0] for sets in [[], *zip(assignments)]]
    assert len({job.model_dump_json() for job in jobs}) == len(jobs) > 1


@pytest.mark.parametrize(
    ("settings", "page"),
    [(Job, JOBS), (DataConfig, DATA), (ImageConfig, IMAGES), (TextConfig, DATA)],
    ids=["job", "data", "image", "text"],
)
def test_the_manual_lists_every_key(settings, page):
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    assert [key for key in settings.model_fields if f"`{key}`" not in first_cells] == []


@pytest.mark.parametrize(
    "wrong", [{"modle": "m"}, {"retries": "two"}, {"recipes": [{"grid": {"rnage": []}}]}]
)
def test_the_schema_refuses_mistakes(wrong):
    SCHEMA.check_schema(SCHEMA.schema)
    with pytest.raises(jsonschema.ValidationError):
        SCHEMA.validate({"model": "m.onnx", **wrong})


def test_the_detection_hooks_score_one_of_two_objects(folder):
    (job,) = read_jobs([folder / "detr.yaml"])
    batch = first_batch(job.data)
    assert load_hook(job.metric[0])(batch.predict(answer), batch.rows) == {"f1": 2 / 3}


def test_the_speech_hook_puts_a_tone_in_its_band(folder):
    (job,) = read_jobs([folder / "whisper-encoder.yaml"])
    features = first_batch(job.data).feeds[0]["input_features"][0]
    assert features[:, 50].argmax() == 26  # 1 kHz is mel 15, and bands are 45.2 / 81 apart
