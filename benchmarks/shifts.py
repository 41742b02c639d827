"""Inputs unlike a model's calibration data."""

import sysconfig
from pathlib import Path

import numpy as np

from benchmarks.inputs import read_image, read_rows, text_encoder

SOURCE = Path(__file__)  # saved predictions stand only for this version of the inputs
IMAGES, TEXTS = 48, 64
LONG_TOKENS = 256  # twice the limit that the jobs calibrate at


def dark(pixels, rng):
    return pixels * 0.2


def harsh(pixels, rng):
    return (pixels - 0.5) * 3 + 0.5


def noisy(pixels, rng):
    return pixels + rng.normal(0, 0.15, pixels.shape)


def passages(model, data):
    """Encyclopedia articles, two paragraphs at a time."""
    texts = [row["text"] for row in read_rows(data / "wikitext2/evaluation.csv")]
    return [f"{a} {b}" for a, b in zip(texts[::2], texts[1::2], strict=True)]


def code(model, data):
    """The middle of each module of Python's standard library."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    sources = [file.read_text(encoding="utf-8") for file in files]
    return [source[len(source) // 2 :][:500] for source in sources if len(source) > 4000]


def other_domain(model, data):
    """Film reviews; or captions and news, for the model that is calibrated on those reviews."""
    dataset = "stsb" if model.dataset == "sst2" else "sst2"
    return [row["text"] for row in read_rows(data / dataset / "evaluation.csv")[::10]]


IMAGE_SHIFTS = {"dark": dark, "harsh": harsh, "noisy": noisy}
TEXT_SHIFTS = {"passages": passages, "code": code, "other domain": other_domain}


def kinds_of(model):
    return list(IMAGE_SHIFTS if model.reads_images else TEXT_SHIFTS)


def shifted_feeds(model, names, data, kind):
    if model.reads_images:
        return _images(model, names[0], data, IMAGE_SHIFTS[kind])
    texts, encode = TEXT_SHIFTS[kind](model, data), text_encoder(model, names, LONG_TOKENS)
    if model.task == "rank":  # each text's opening words are its query
        texts = [(" ".join(text.split()[:8]), text) for text in texts]
    return [encode(text) for text in texts[:TEXTS]]


def _images(model, name, data, change):
    table, rng = data / "imagenet/evaluation.csv", np.random.default_rng(0)
    mean, std = (np.reshape(values, (3, 1, 1)) for values in (model.mean, model.std))
    rows, feeds = read_rows(table), []
    for row in rows[:: max(len(rows) // IMAGES, 1)][:IMAGES]:
        pixels = change(read_image(table.parent / row["image"], 0, 1), rng).clip(0, 1)
        pixels = np.rint(pixels * 255) / 255  # as a file would hold them
        feeds.append({name: ((pixels - mean) / std).astype(np.float32)})
    return feeds
