"""Facts about the image processors of transformers 5.27 that Quantmill reproduces.

tests/data/test_preprocessor_oracle.py compares every entry with transformers itself.
"""

from dataclasses import dataclass
from typing import Any, Literal

Resizing = Literal[
    "plain", "convnext", "levit", "poolformer", "detr", "yolos", "maskformer", "dpt", "glpn"
]

# What every processor starts from, in the words of preprocessor_config.json.
COMMON: dict[str, Any] = {
    "do_resize": True,
    "size": None,
    "default_to_square": True,  # a number as `size` is both sides, not the short one
    "resample": 2,
    "do_center_crop": False,
    "crop_size": None,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.5, 0.5, 0.5],
    "image_std": [0.5, 0.5, 0.5],
}


@dataclass(frozen=True)
class Processor:
    """A processor reads the keys of COMMON and of `defaults`, less those that it `ignores`."""

    defaults: dict[str, Any]
    resizing: Resizing = "plain"
    ignores: tuple[str, ...] = ()


_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_OPENAI = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
_BICUBIC = {"resample": 3}
_SHORT_SIDE = {"default_to_square": False}
_CROP = {"do_center_crop": True, "crop_size": 224}
_NEVER_CROPS = ("do_center_crop",)


def _square(side: int) -> dict[str, Any]:
    return {"size": {"height": side, "width": side}}


def _short(side: int) -> dict[str, Any]:
    return _SHORT_SIDE | {"size": {"shortest_edge": side}}


_CLIP = _short(224) | _CROP | _BICUBIC | _OPENAI
_MOBILENET = Processor(_short(256) | _CROP)
_COCO_SIZE = {"size": {"shortest_edge": 800, "longest_edge": 1333}}
_COCO = _IMAGENET | _COCO_SIZE | {"max_size": 1333}
_DETR = Processor(_COCO, "detr", _NEVER_CROPS)
_DPT = Processor(
    _square(384)
    | _BICUBIC
    | {"keep_aspect_ratio": False, "ensure_multiple_of": 1}
    | {"do_pad": False, "size_divisor": None},
    "dpt",
    _NEVER_CROPS,
)
_MASKFORMER = Processor(
    _IMAGENET | {"size": 800, "max_size": 1333, "size_divisor": 32}, "maskformer", _NEVER_CROPS
)

# By class name, less "ImageProcessor".
PROCESSORS = {
    "Beit": Processor(_square(224) | _BICUBIC | {"crop_size": 224}),
    "Bit": Processor(_CLIP),
    "Blip": Processor(_square(384) | _BICUBIC | _OPENAI),
    "Chameleon": Processor(
        _short(512)
        | {"do_center_crop": True, "crop_size": 512, "resample": 1, "rescale_factor": 0.0078}
        | {"image_mean": [1, 1, 1], "image_std": [1, 1, 1]}
    ),
    "ChineseCLIP": Processor(_CLIP),
    "CLIP": Processor(_CLIP),
    "ConditionalDetr": _DETR,
    "ConvNext": Processor(_short(384) | _BICUBIC | {"crop_pct": 0.875}, "convnext"),
    "DeformableDetr": _DETR,
    "DeiT": Processor(_square(256) | _CROP | _BICUBIC),
    "Detr": _DETR,
    "DPT": _DPT,
    "EfficientNet": Processor(
        _square(346) | _BICUBIC | {"crop_size": 289, "rescale_offset": False, "include_top": True}
    ),
    "Eomt": Processor(
        _SHORT_SIDE
        | _IMAGENET
        | {"size": {"shortest_edge": 640, "longest_edge": 640}, "do_pad": False},
        ignores=_NEVER_CROPS,
    ),
    "Flava": Processor(_square(224) | _CROP | _BICUBIC | _OPENAI),
    "Gemma3": Processor(_square(224), ignores=_NEVER_CROPS),
    "GLPN": Processor(
        {"size_divisor": 32, "do_normalize": False, "image_mean": None, "image_std": None},
        "glpn",
        _NEVER_CROPS,
    ),
    "GotOcr2": Processor(_square(384) | _BICUBIC | _OPENAI, ignores=_NEVER_CROPS),
    "GroundingDino": _DETR,
    "LayoutLMv3": Processor(_square(224)),
    "Levit": Processor(_short(224) | _CROP | _BICUBIC | _IMAGENET, "levit"),
    "Llava": Processor(_CLIP | {"do_pad": False}),
    "Mask2Former": _MASKFORMER,
    "MaskFormer": _MASKFORMER,
    "MobileNetV1": _MOBILENET,
    "MobileNetV2": _MOBILENET,
    "MobileViT": Processor(
        _short(224)
        | _BICUBIC
        | {"do_center_crop": True, "crop_size": 256, "do_flip_channel_order": True},
        ignores=("do_normalize",),
    ),
    "OneFormer": Processor(_SHORT_SIDE | _IMAGENET | _COCO_SIZE, ignores=_NEVER_CROPS),
    "Ovis2": Processor(_square(384) | _BICUBIC | _OPENAI),
    "OwlViT": Processor(_square(768) | _BICUBIC | _OPENAI | {"crop_size": 768, "rescale": None}),
    "PoolFormer": Processor(
        _short(224) | _CROP | _BICUBIC | _IMAGENET | {"crop_pct": 0.9}, "poolformer"
    ),
    "PPChart2Table": Processor(_square(1024) | _BICUBIC | _OPENAI),
    "PromptDepthAnything": _DPT,
    "Pvt": Processor(_square(224) | _BICUBIC | _IMAGENET),
    "RTDetr": Processor(
        _square(640) | _SHORT_SIDE | _IMAGENET | {"do_normalize": False}, "detr", _NEVER_CROPS
    ),
    "Segformer": Processor(_square(512) | _IMAGENET, ignores=_NEVER_CROPS),
    "SegGpt": Processor(_square(448) | _BICUBIC | _IMAGENET, ignores=_NEVER_CROPS),
    "Siglip": Processor(_square(224) | _SHORT_SIDE | _BICUBIC),
    "SuperPoint": Processor(
        _SHORT_SIDE | {"size": {"height": 480, "width": 640}},
        ignores=("do_center_crop", "do_normalize"),
    ),
    "ViT": Processor(_square(224)),
    "Yolos": Processor(_COCO, "yolos", _NEVER_CROPS),
}

# The processor of a config.json's `model_type`, for files from before processors wrote their name.
MODEL_TYPES = {
    "beit": "Beit",
    "clip": "CLIP",
    "convnext": "ConvNext",
    "deit": "DeiT",
    "detr": "Detr",
    "dinov2": "Bit",
    "dpt": "DPT",
    "regnet": "ConvNext",
    "resnet": "ConvNext",
    "segformer": "Segformer",
    "swin": "ViT",
    "vit": "ViT",
    "vit_mae": "ViT",
    "yolos": "Yolos",
}

# Keys that leave the pixels of a single image alone. `do_pad` pads a batch to its largest image,
# except in the processors that list it above.
HARMLESS = frozenset(
    {"image_processor_type", "feature_extractor_type", "processor_class", "_processor_class"}
    | {"_valid_processor_keys", "data_format", "device", "disable_grouping", "return_tensors"}
    | {"do_convert_rgb", "do_pad", "pad_and_return_pixel_mask", "image_seq_length"}
    # For labels and text
    | {"format", "do_convert_annotations", "do_reduce_labels", "reduce_labels", "ignore_index"}
    | {"num_labels", "apply_ocr", "ocr_lang", "tesseract_config", "prompt_scale_to_meter"}
    | {"repo_path", "class_info_file", "class_names", "metadata", "num_text"}
    # For tiles and masks, which a key that is not listed here would have to switch on
    | {"min_patches", "max_patches", "use_covering_area_grid"}
    | {"input_size_patches", "total_mask_patches"}
    # In older files, and no longer read by transformers
    | {"_max_size", "do_flip_channels", "size_divisibility"}
)
HARMLESS_PREFIXES = ("codebook_", "mask_group_")  # FLAVA's, for its other outputs

# transformers passes over a key that only other processors read.
KNOWN = HARMLESS.union(COMMON, *(processor.defaults for processor in PROCESSORS.values()))
