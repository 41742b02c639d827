import json

import numpy as np
import pytest
from PIL import Image

from quantmill.config.data import ImageConfig
from quantmill.data.images import ImageReader
from quantmill.errors import BadInput
from tests.data.processor_oracle import picture, probe
from tests.data.sets import interface

PICTURE = picture(333, 250)
EARLY_VIT = {"do_resize": True, "size": 224, "do_normalize": True}
EARLY_VIT |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}

# What transformers 5.27.1 makes of PICTURE: its size, and the mean and deviation of its probe.
RECORDED = [
    ("ViTImageProcessor", {}, [224, 224], 0.01827, 0.30289),
    ("DeiTFeatureExtractor", {"size": 256, "crop_size": 224}, [224, 224], 0.0511, 0.39647),
    ("BeitImageProcessor", {}, [224, 224], 0.02596, 0.37254),
    ("ConvNextFeatureExtractor", {"size": 224}, [224, 224], -0.01345, 0.46052),
    ("ConvNextImageProcessor", {}, [384, 384], 0.03631, 0.44729),
    ("CLIPImageProcessorFast", {}, [224, 224], 0.21951, 0.799),
    ("SiglipImageProcessor", {}, [224, 224], 0.02596, 0.37254),
    ("BitImageProcessor", {"size": {"shortest_edge": 256}}, [224, 224], 0.17897, 0.86869),
    ("BlipImageProcessor", {}, [384, 384], 0.26962, 0.8554),
    ("MobileNetV2ImageProcessor", {}, [224, 224], -0.01906, 0.37146),
    ("MobileViTImageProcessor", {}, [256, 256], 0.44141, 0.26173),
    (
        "MobileViTFeatureExtractor",
        {"size": 288, "do_flip_channels": True},
        [256, 256],
        0.48457,
        0.22415,
    ),
    ("EfficientNetImageProcessor", {}, [346, 346], -0.05176, 0.86589),
    ("EfficientNetImageProcessor", {"rescale_offset": True}, [346, 346], -4.05176, 0.86589),
    ("LevitImageProcessor", {}, [224, 224], 0.21863, 1.035),
    ("PoolFormerImageProcessor", {}, [224, 224], 0.23794, 1.02821),
    ("SegformerImageProcessor", {"reduce_labels": True}, [512, 512], 0.30148, 0.86774),
    ("DetrImageProcessor", {}, [1065, 800], 0.3004, 0.9262),
    ("DetrFeatureExtractor", {"size": 90, "max_size": 100}, [100, 75], 0.20896, 0.28939),
    ("RTDetrImageProcessor", {}, [640, 640], 0.50571, 0.19238),
    ("YolosImageProcessor", {}, [1056, 800], 0.23174, 0.83928),
    ("Mask2FormerImageProcessor", {}, [1088, 800], 0.23383, 0.86756),
    ("Mask2FormerImageProcessor", {"size": [100, 100]}, [128, 128], 0.28807, 0.38332),
    (
        "DPTImageProcessor",
        {"keep_aspect_ratio": True, "ensure_multiple_of": 14},
        [378, 294],
        0.00388,
        0.468,
    ),
    ("GLPNImageProcessor", {}, [320, 224], 0.51094, 0.16977),
]


def write(folder, name=None, **settings):
    key = "feature_extractor_type" if "Extractor" in str(name) else "image_processor_type"
    named = {key: name} if name else {}
    (folder / "preprocessor_config.json").write_text(json.dumps(named | settings))
    return folder


def read(preprocessor=None, size=("height", "width"), image=PICTURE, **job):
    config = ImageConfig(preprocessor=preprocessor, **job)
    config = ImageConfig.model_validate_json(config.model_dump_json())  # as a stored job holds it
    return ImageReader(config, interface(x=["batch", 3, *size]).inputs[0])(image, "row 1")


@pytest.mark.parametrize(("name", "settings", "size", "mean", "deviation"), RECORDED)
def test_a_processor_gives_what_transformers_gave(tmp_path, name, settings, size, mean, deviation):
    shape, values = probe(read(write(tmp_path, name, **settings)))
    assert shape == [3, *size]
    assert [np.mean(values), np.std(values)] == pytest.approx([mean, deviation], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("DonutImageProcessor", {}, "DonutImageProcessor"),
        ("Owlv2ImageProcessor", {}, "Owlv2ImageProcessor"),
        ("WhisperFeatureExtractor", {}, "WhisperFeatureExtractor"),
        ("ViTImageProcessor", {"do_blur": True, "do_turn": False}, "with do_blur."),
        ("ViTImageProcessor", {"auto_map": {"AutoImageProcessor": "a.B"}}, "with auto_map"),
        ("DetrImageProcessor", {"pad_size": {"height": 9, "width": 9}}, "with pad_size"),
        ("DPTImageProcessor", {"do_pad": True, "size_divisor": 14}, "with do_pad"),
        ("LlavaImageProcessor", {"do_pad": True}, "with do_pad"),
        ("RTDetrImageProcessor", {"size": {"max_height": 9, "max_width": 9}}, "max_height"),
        ("ConvNextImageProcessor", {"size": 224, "crop_pct": 0}, '"crop_pct": 0'),
        ("ViTImageProcessor", {"image_std": "wide"}, '"image_std": "wide"'),
        ("ViTImageProcessor", {"resample": 9}, "9 is not a valid"),
        (None, {"size": 224}, "does not name its processor"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, name, settings, cause):
    with pytest.raises(BadInput, match=r"preprocessor_config.json.*resize, crop, mean") as refusal:
        read(write(tmp_path, name, **settings))
    assert cause in str(refusal.value)


def test_an_unnamed_processor_is_that_of_the_models_type(tmp_path):
    vit = read(write(tmp_path, "ViTImageProcessor"))
    deit = read(write(tmp_path, "DeiTImageProcessor", size=224))
    np.testing.assert_array_equal(read(write(tmp_path, **EARLY_VIT)), vit)
    (tmp_path / "config.json").write_text('{"model_type": "deit"}')
    np.testing.assert_array_equal(read(tmp_path), deit)
    (tmp_path / "config.json").write_text('{"model_type": "donut-swin"}')
    with pytest.raises(BadInput, match="does not name its processor"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["MobileViT", "EfficientNet", "Yolos", "Mask2Former", "DPT"])
@pytest.mark.parametrize("resize", [50, [45, 35]])
def test_keys_of_the_job_win_even_at_their_defaults(tmp_path, name, resize):
    write(tmp_path, f"{name}ImageProcessor", rescale_factor=0.5, keep_aspect_ratio=True)
    defaults = {"interpolation": "bilinear", "channels": "rgb", "scale": 1 / 255}
    found = read(tmp_path, resize=resize, crop=30, mean=0, std=1, **defaults)
    np.testing.assert_array_equal(found, read(resize=resize, crop=30))


def test_the_jobs_max_side_wins(tmp_path):
    assert read(write(tmp_path, "Mask2FormerImageProcessor"), max_side=100).shape == (3, 100, 75)


def test_a_model_of_another_size_is_not_fitted_unasked(tmp_path):
    write(tmp_path, "DetrImageProcessor")
    with pytest.raises(BadInput, match=r"makes it \[1065, 800\].*takes \[64, 64\]. Set resize"):
        read(tmp_path, size=(64, 64))
    assert read(tmp_path, size=(64, 64), resize=64).shape == (3, 64, 64)


def test_a_large_jpeg_is_decoded_in_full(tmp_path):
    write(tmp_path, "ViTImageProcessor", size=16)
    PICTURE.save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as decoded:
        expected = read(tmp_path, image=decoded)
    np.testing.assert_array_equal(read(tmp_path, image=tmp_path / "a.jpg"), expected)


def test_an_image_that_would_vanish_is_refused(tmp_path):
    with pytest.raises(BadInput, match="would be resized to 1328 x 0 pixels"):
        read(write(tmp_path, "YolosImageProcessor"), image=picture(2, 400))
