"""Turn a Hugging Face preprocessor_config.json into image settings, or refuse it."""

import json
import re
from functools import partial
from typing import Any

from PIL import Image
from pydantic import ValidationError

from quantmill.config.data import ImageConfig
from quantmill.config.problems import describe
from quantmill.credentials import redact
from quantmill.data import image_sizes
from quantmill.data.access import blaming, model_type_beside, read_json_object, settings_file
from quantmill.data.image_processors import (
    COMMON,
    HARMLESS_PREFIXES,
    KNOWN,
    MODEL_TYPES,
    PROCESSORS,
    Resizing,
)
from quantmill.data.image_sizes import Size, Sizing
from quantmill.errors import BadInput

_CURE = (
    "Replace data.image.preprocessor with resize, crop, mean and std, "
    "or prepare the images in a hook."
)
_CLASS_SUFFIX = re.compile(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$")
_VIT_KEYS = {"do_resize", "size", "do_normalize", "image_mean", "image_std"}
_CONVNEXT_SQUASHES_FROM = 384  # below this size it keeps the aspect ratio, and crops
_LEVIT_MARGIN = 256 / 224

Keys = dict[str, Any]


class _Refused(ValueError):
    """Says what of a processor cannot be reproduced."""


def with_preprocessor(config: ImageConfig) -> tuple[ImageConfig, Sizing | None]:
    """Fill in what the job leaves open. A sizing, if any, takes the place of `resize`."""
    if config.preprocessor is None:
        return config, None
    location = settings_file(config.preprocessor, "preprocessor_config.json")
    given = read_json_object(location)
    own = config.model_dump(exclude_none=True)
    with blaming(location, _CURE):
        try:
            name = _processor_name(given, location)
            theirs, resizing = _in_force(name, given), PROCESSORS[name].resizing
            ours = _geometry(theirs, resizing) | _colours(theirs)
            merged = ImageConfig.model_validate(ours | own)
            job_sizes = config.resize or (config.max_side and isinstance(merged.resize, int))
            return merged, None if job_sizes else _sizing(theirs, resizing, merged)
        except _Refused as refusal:
            raise BadInput(redact(f"{location}: {refusal}. {_CURE}")) from None
        except ValidationError as error:
            raise BadInput.listing(redact(location), describe(error, ImageConfig)) from None


def _processor_name(given: Keys, location: str) -> str:
    written = given.get("image_processor_type") or given.get("feature_extractor_type")
    if not written:
        return _unnamed_processor(given, location)
    name = _CLASS_SUFFIX.sub("", str(written))
    if name not in PROCESSORS:
        raise _Refused(f"Quantmill cannot reproduce {written}")
    return name


def _unnamed_processor(given: Keys, location: str) -> str:
    """Ask the config.json beside the file, as transformers does."""
    model_type = model_type_beside(location)
    if name := MODEL_TYPES.get(model_type or ""):
        return name
    # A processor saves all its settings, and only the early ViT one has just these.
    is_early_vit = given.keys() - {"resample"} == _VIT_KEYS and isinstance(given["size"], int)
    if is_early_vit and model_type is None:
        return "ViT"
    raise BadInput(
        redact(
            f"{location} does not name its processor, and no config.json beside it tells. Add "
            'the name, as in "image_processor_type": "ViTImageProcessor", or replace '
            "data.image.preprocessor with resize, crop, mean and std."
        )
    )


def _in_force(name: str, given: Keys) -> Keys:
    """The settings that the processor reads, with its defaults for those that the file lacks."""
    processor = PROCESSORS[name]
    theirs = {
        key: given.get(key, default)
        for key, default in (COMMON | processor.defaults).items()
        if key not in processor.ignores
    }
    if theirs.get("rescale") is not None:  # OWL-ViT's older word
        theirs["do_rescale"] = theirs["rescale"]
    unknown = [key for key in given if key not in KNOWN and not key.startswith(HARMLESS_PREFIXES)]
    switched_on = [key for key in unknown if given[key]]
    if theirs.get("do_pad") and theirs.get("size_divisor", True):  # DPT pads only to a divisor
        switched_on.append("do_pad")
    if switched_on:
        raise _Refused(
            f"Quantmill cannot reproduce {name}ImageProcessor with {', '.join(switched_on)}"
        )
    return theirs


def _colours(theirs: Keys) -> Keys:
    """Our scale, mean, std and channels."""
    ours: Keys = {}
    scale = _positive(theirs, "rescale_factor") if theirs["do_rescale"] else 1
    if scale != 1 / 255:
        ours["scale"] = scale
    if theirs.get("do_flip_channel_order"):
        ours["channels"] = "bgr"
    if theirs.get("do_normalize"):
        ours["mean"] = _per_channel(theirs, "image_mean")
        ours["std"] = _per_channel(theirs, "image_std")
    # EfficientNet subtracts 1 before it normalises, and divides by std once more afterwards.
    if theirs.get("rescale_offset") and theirs["do_rescale"]:
        ours["mean"] = [mean + 1 for mean in ours.get("mean", [0])]
    if theirs.get("include_top"):
        power = 2 if theirs["do_normalize"] else 1
        ours["std"] = [std**power for std in _per_channel(theirs, "image_std")]
    return ours


def _geometry(theirs: Keys, resizing: Resizing) -> Keys:
    """Our resize, max_side, crop and interpolation."""
    ours: Keys = {}
    if theirs["resample"] is not None:
        ours["interpolation"] = Image.Resampling(theirs["resample"]).name
    if theirs.get("do_center_crop"):
        crop, _ = _sides(theirs, "crop_size", square=True)
        if isinstance(crop, int):
            raise _unusable(theirs, "crop_size")
        ours["crop"] = crop
    if not theirs["do_resize"] or resizing == "glpn":
        return ours

    # Those that read max_size take a number for the short side, whatever the file says.
    size, longest = _sides(theirs, "size", theirs["default_to_square"] and "max_size" not in theirs)
    match resizing, size:
        case ("convnext", tuple()) | ("dpt", int()):
            raise _unusable(theirs, "size")
        case "detr" | "yolos" | "maskformer", int() if not longest:
            raise _unusable(theirs, "size")
        case "convnext", int(side) if side >= _CONVNEXT_SQUASHES_FROM:
            return ours | {"resize": (side, side)}
        case "convnext", int(side):
            if ours.get("crop", (side, side)) != (side, side):
                raise _Refused("Quantmill cannot crop twice, by crop_pct and by do_center_crop")
            return ours | {"resize": int(side / _positive(theirs, "crop_pct")), "crop": side}
        case "levit", int(side):
            return ours | {"resize": int(_LEVIT_MARGIN * side)}
        case "poolformer", _ if theirs["crop_pct"]:
            height, width = (size, size) if isinstance(size, int) else size
            widened = int(height / theirs["crop_pct"]), int(width / theirs["crop_pct"])
            return ours | {"resize": widened[0] if height == width else widened}
        case "maskformer", (height, width):
            return ours | {"resize": image_sizes.rounded_up((height, width), _divisor(theirs))}
    return ours | {"resize": size, "max_side": longest}


def _sizing(theirs: Keys, resizing: Resizing, ours: ImageConfig) -> Sizing | None:
    """The processor's way to size an image, where `resize` and `max_side` do not say it all."""
    size, longest = ours.resize, ours.max_side
    if resizing == "glpn" and theirs["do_resize"]:
        return partial(image_sizes.rounded_down, multiple=_divisor(theirs))
    if resizing == "dpt" and isinstance(size, tuple):
        keep_aspect, multiple = theirs["keep_aspect_ratio"], _divisor(theirs, "ensure_multiple_of")
        return partial(image_sizes.as_dpt, target=size, keep_aspect=keep_aspect, multiple=multiple)
    if not (isinstance(size, int) and longest):
        return None
    if resizing == "maskformer":
        multiple = _divisor(theirs)
        return partial(image_sizes.as_maskformer, side=size, max_side=longest, multiple=multiple)
    rule = image_sizes.as_yolos if resizing == "yolos" else image_sizes.as_detr
    return partial(rule, side=size, max_side=longest)


def _sides(theirs: Keys, key: str, square: bool) -> tuple[int | Size, int | None]:
    """A size in any of its forms, as the short side or both, and a limit on the long side."""
    match theirs[key]:
        case int(side):
            return ((side, side), None) if square else (side, theirs.get("max_size"))
        case [int(height), int(width)]:
            return (height, width), None
        case {"height": int(height), "width": int(width), **rest} if not any(rest.values()):
            return (height, width), None
        case {"shortest_edge": int(side), "longest_edge": int(longest)}:
            return side, longest
        case {"shortest_edge": int(side), **rest} if not any(rest.values()):
            return side, None
    raise _unusable(theirs, key)


def _per_channel(theirs: Keys, key: str) -> list[float]:
    values = theirs[key] if isinstance(theirs[key], list) else [theirs[key]]
    if not all(isinstance(value, int | float) for value in values):
        raise _unusable(theirs, key)
    return values


def _divisor(theirs: Keys, key: str = "size_divisor") -> int:
    divisor = theirs[key]
    if not isinstance(divisor, int) or divisor < 0:
        raise _unusable(theirs, key)
    return divisor or 1


def _positive(theirs: Keys, key: str) -> float:
    number = theirs[key]
    if not isinstance(number, int | float) or number <= 0:
        raise _unusable(theirs, key)
    return number


def _unusable(theirs: Keys, key: str) -> _Refused:
    return _Refused(f'Quantmill cannot reproduce "{key}": {json.dumps(theirs[key])}')
