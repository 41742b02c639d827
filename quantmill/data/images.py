"""Decode, resize, crop and normalise an image as the model's training did."""

import io
import os
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from quantmill.config.data import ImageConfig
from quantmill.data.access import blaming, open_binary
from quantmill.data.image_sizes import Size, by_short_side
from quantmill.data.preprocessor import with_preprocessor
from quantmill.data.tensors import Array, fixed_length, shape_text
from quantmill.errors import BadInput
from quantmill.graph.records import TensorInfo

MAX_PIXELS = 64_000_000
_LIMIT = f"the limit is {MAX_PIXELS:,}. Scale it down."
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_DRAFT_MARGIN = 3  # a JPEG is decoded at a fraction of its size, if that leaves this much to spare


class ImageReader:
    def __init__(self, config: ImageConfig, info: TensorInfo) -> None:
        # A processor is followed to the pixel: no size from the model, no reduced decoding.
        self.follows_processor = bool(config.preprocessor) and config.resize is None
        config, self.sizing = with_preprocessor(config)
        rank = len(info.shape) if info.shape is not None else 4
        first, last = fixed_length(info, rank - 3), fixed_length(info, rank - 1)
        looks_last = last in (1, 3) and first not in (1, 3)
        self.channels_last = config.layout == "nhwc" if config.layout else looks_last
        channels = (last if self.channels_last else first) or 3
        if rank not in (3, 4) or channels not in (1, 3):
            raise BadInput(
                f"data.image: input {info.name} has the shape {shape_text(info)}, "
                "which is not that of an image with 1 or 3 channels."
            )
        self.mode = "L" if channels == 1 else "RGB"
        self.reverse = config.channels == "bgr"
        self.filter = Image.Resampling[(config.interpolation or "bilinear").upper()]
        self.max_side = config.max_side

        top = rank - (3 if self.channels_last else 2)
        height, width = fixed_length(info, top), fixed_length(info, top + 1)
        self.fixed = (height, width) if height and width else None
        self.resize = config.resize
        self.crop = (config.crop, config.crop) if isinstance(config.crop, int) else config.crop
        if not self.crop and not self.follows_processor:
            if self.resize is None:
                self.resize = self.fixed
            elif isinstance(self.resize, int):
                self.crop = self.fixed

        self.dtype = np.dtype(info.dtype)
        mean, std = np.array(config.mean or [0.0]), np.array(config.std or [1.0])
        if not {len(mean), len(std)} <= {1, channels}:
            raise BadInput(
                f"data.image: mean and std need one value for each of {channels} channels."
            )
        if self.dtype.kind != "f" and (config.mean or config.std or config.scale not in (None, 1)):
            raise BadInput(f"data.image: {info.name} takes raw pixels; remove scale, mean and std.")
        if config.scale is None and max(*mean, *std) > 2:
            raise BadInput(
                "data.image: mean and std look meant for pixels of 0 to 255, but pixels are scaled "
                "to 0 to 1. Add `scale: 1`."
            )
        per_channel = (-1,) if self.channels_last else (-1, 1, 1)
        self.gain = ((config.scale or 1 / 255) / std).astype(np.float32).reshape(per_channel)
        self.offset = (-mean / std).astype(np.float32).reshape(per_channel)

    def __call__(self, value: Any, place: str) -> Array:
        """`value` is a path, a file's bytes, an array of pixels or a PIL image."""
        is_path = isinstance(value, str | os.PathLike) and os.fspath(value) not in place
        with blaming(f"{place}: {value}" if is_path else place, "Replace the image, or remove it."):
            image = self._fitted(self._decoded(value, place), place)
        pixels = np.asarray(image).reshape(image.height, image.width, -1)
        pixels = pixels[..., ::-1] if self.reverse else pixels
        pixels = pixels if self.channels_last else pixels.transpose(2, 0, 1)
        if self.dtype.kind != "f":
            return pixels.astype(self.dtype, order="C")
        values = pixels.astype(np.float32, order="C")
        values *= self.gain
        values += self.offset
        return values.astype(self.dtype, copy=False)

    def _decoded(self, value: Any, place: str) -> Image.Image:
        if isinstance(value, dict):  # how Hugging Face data sets store images in Parquet
            value = value["bytes"]
        if isinstance(value, np.ndarray):
            value = Image.fromarray(value[..., 0] if value.shape[2:] == (1,) else value)
        if isinstance(value, Image.Image):
            return _in_mode(ImageOps.exif_transpose(value), self.mode, value.format)
        with io.BytesIO(value) if isinstance(value, bytes) else open_binary(str(value)) as file:
            try:
                image = Image.open(file, formats=_FORMATS)
            except UnidentifiedImageError:
                raise ValueError(f"it is none of {', '.join(_FORMATS)}") from None
            except Image.DecompressionBombError:  # Pillow's own limit, which is above ours
                raise BadInput(f"{place} has too many pixels; {_LIMIT}") from None
            _check_pixels(image.width, image.height, place)
            if self.resize and not self.follows_processor:
                side = _DRAFT_MARGIN * int(np.max(self.resize))
                image.draft(None, (side, side))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
        return _in_mode(image, self.mode, image.format)

    def _fitted(self, image: Image.Image, place: str) -> Image.Image:
        height, width = self._resized((image.height, image.width))
        if (width, height) != image.size:
            _check_pixels(width, height, f"{place}, once resized,")
            if not (height and width):
                raise ValueError(f"it would be resized to {width} x {height} pixels")
            image = image.resize((width, height), self.filter)
        if self.crop:
            height, width = self.crop
            left, top = (image.width - width) // 2, (image.height - height) // 2
            image = image.crop((left, top, left + width, top + height))
        if self.follows_processor and self.fixed not in (None, (image.height, image.width)):
            raise BadInput(
                f"{place}: data.image.preprocessor makes it {[image.height, image.width]}, but "
                f"the model takes {list(self.fixed or ())}. Set resize or crop under data.image."
            )
        return image

    def _resized(self, size: Size) -> Size:
        if self.sizing:
            return self.sizing(size)
        if isinstance(self.resize, int):
            return by_short_side(size, self.resize, self.max_side)
        return self.resize or size


def _check_pixels(width: int, height: int, place: str) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"{place} has {width} x {height} pixels; {_LIMIT}")


def _in_mode(image: Image.Image, mode: str, file_format: str | None) -> Image.Image:
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown")
    if image.mode.startswith("I"):  # which `convert` would clip to white
        image = _in_8_bits(image, file_format)
    if image.has_transparency_data:  # as it looks on a page
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _in_8_bits(image: Image.Image, file_format: str | None) -> Image.Image:
    """Narrow 16-bit pixels, and 32-bit ones by the depth that their values need."""
    pixels = np.asarray(image)
    low, high = pixels.min(), pixels.max()
    if low < 0 or high > 0xFFFF:
        raise ValueError(f"its pixels run from {low} to {high}, which is neither 8 nor 16 bits")
    # Pillow holds a 16-bit PPM file in 32 bits.
    is_16_bit = image.mode != "I" or file_format == "PPM" or high > 0xFF
    return Image.fromarray((pixels >> 8 if is_16_bit else pixels).astype(np.uint8))
