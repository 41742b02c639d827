"""Every image processor of transformers is reproduced or refused."""

import json
import subprocess
import sys

import numpy as np
import PIL
import pytest

from quantmill.config.data import ImageConfig
from quantmill.data.image_processors import MODEL_TYPES, PROCESSORS
from quantmill.data.images import ImageReader
from quantmill.errors import BadInput
from tests.data import processor_oracle
from tests.data.processor_oracle import SHAPES, picture, probe
from tests.data.sets import interface

pytestmark = pytest.mark.slow

TRANSFORMERS = "transformers==5.27.1"
[INPUT] = interface(x=["batch", 3, "height", "width"]).inputs
TOLERANCE = 1e-6  # of the largest value: a few roundings in float32

# Each is tried on each processor, whether or not that reads it. Small sizes keep this quick.
SMALL = {"size": {"shortest_edge": 60, "longest_edge": 100}}
SQUARE = {"size": {"height": 56, "width": 56}}
SIZES = [
    SMALL,
    SQUARE,
    {"size": 60},
    {"size": 60, "max_size": 100},
    {"size": 60, "default_to_square": True},
    {"size": 60, "default_to_square": False},
    {"size": 384, "crop_pct": None},
    {"size": [40, 50]},
    {"size": {"height": 50, "width": 70}},
    {"size": {"shortest_edge": 60}},
    {"size": {"longest_edge": 60}},
    {"size": {"max_height": 60, "max_width": 70}},
    {"size": None},
    {"max_size": 900},
    {"do_resize": False},
]
OPTIONS = [
    {"do_center_crop": True},
    {"do_center_crop": True, "crop_size": 60},
    {"do_center_crop": True, "crop_size": {"height": 45, "width": 75}, "crop_pct": 0.8},
    {"do_center_crop": False, "resample": 0, "do_rescale": False},
    {"do_center_crop": None, "do_normalize": None, "crop_pct": None},
    {"do_normalize": False, "rescale_factor": 0.01, "rescale_offset": True},
    {"do_normalize": True, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]},
    {"image_mean": 0.3, "image_std": 0.7, "rescale_offset": True, "include_top": False},
    {"do_flip_channel_order": True},
    {"rescale": False},
    {"do_flip_channel_order": False, "do_flip_channels": True, "size_divisibility": 7},
    {"keep_aspect_ratio": True, "ensure_multiple_of": 14, "size_divisor": 10},
    {"ensure_multiple_of": 9, "size_divisor": 0},
    {"do_pad": True},
    {"do_pad": True, "size_divisor": 12},
    {"do_pad": True, "pad_size": {"height": 300, "width": 300}},
    {"use_square_size": True},
]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """The command that runs processor_oracle.py beside transformers, without torch."""
    uv, venv = [sys.executable, "-m", "uv"], tmp_path_factory.mktemp("transformers")
    run(*uv, "venv", "--python", sys.executable, venv)
    run(*uv, "pip", "install", "--python", venv, TRANSFORMERS, f"pillow=={PIL.__version__}")
    return [venv / "bin/python", processor_oracle.__file__]


def cases(defaults):
    """Each is (preprocessor_config.json, model_type, whether it must be reproduced)."""
    for written, saved in defaults.items():
        name = written.removesuffix("ImageProcessor")
        is_known, named = name in PROCESSORS, {"image_processor_type": written}
        yield saved, None, is_known
        yield {"feature_extractor_type": f"{name}FeatureExtractor"}, None, is_known
        yield {"image_processor_type": f"{written}Fast"}, None, is_known
        yield {key: saved[key] for key in saved.keys() - named.keys()}, None, False
        if not is_known:
            continue
        for size in SIZES:
            yield named | size, None, False
        size = SQUARE if "height" in saved.get("size", {}) else SMALL
        for option in OPTIONS:
            yield named | size | option, None, False
    for model_type in MODEL_TYPES:
        yield {"size": 60, "max_size": 100}, model_type, True


def differences(reader, answers):
    """The relative error on each image for which transformers has an answer."""
    for shape, answer in zip(SHAPES, answers, strict=True):
        if isinstance(answer, str):
            continue
        found_shape, found = probe(reader(picture(*shape), "picture"))
        error = np.abs(np.subtract(found, answer[1])).max() / (np.abs(answer[1]).max() or 1)
        yield error if found_shape == answer[0] else np.inf


def test_every_processor_is_reproduced_or_refused(oracle, tmp_path):
    run(*oracle, "defaults", tmp_path / "defaults.json")
    defaults = json.loads((tmp_path / "defaults.json").read_text())
    assert {f"{name}ImageProcessor" for name in PROCESSORS} <= defaults.keys()

    (tmp_path / "accepted").mkdir()
    accepted, refused = [], 0
    for number, (settings, model_type, is_required) in enumerate(cases(defaults)):
        folder = tmp_path / str(number)
        folder.mkdir()
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
        if model_type:
            (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
        try:
            reader = ImageReader(ImageConfig(preprocessor=folder), INPUT)
        except BadInput as refusal:
            assert not is_required, refusal
            assert "resize, crop, mean and std" in str(refusal)
            refused += 1
        else:
            folder = folder.rename(tmp_path / "accepted" / folder.name)
            accepted.append((folder, reader, settings, is_required))

    run(*oracle, "pixels", tmp_path / "accepted")
    errors, wrong = [], []
    for folder, reader, settings, is_required in accepted:
        answers = json.loads((folder / "answers.json").read_text())
        found = list(differences(reader, answers))
        assert found or not is_required, (settings, answers)
        errors += found
        if max(found, default=0) > TOLERANCE:
            wrong.append(f"{settings}: {found}")
    assert not wrong, "\n".join(wrong)
    print(
        f"{len(PROCESSORS)} of {len(defaults)} processors; {len(accepted)} files accepted and "
        f"{refused} refused; {len(errors)} images, worst relative error {max(errors):.1e}"
    )
