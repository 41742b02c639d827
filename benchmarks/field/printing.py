"""Draw lines of text on tinted paper, for the OCR models."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.field import corpus

SIZE = (192, 48)


def printed_line(data, index, rng):
    image = _paper(data, index, rng)
    ink = _colour(rng, 0, 90)
    points = int(rng.integers(24, 34))
    fonts = corpus.fonts()
    font = ImageFont.truetype(fonts[rng.integers(len(fonts))], points)
    ImageDraw.Draw(image).text((3, 6), corpus.sentences(data)[index].capitalize(), ink, font)
    return image


def pixels(image):
    """[3, height, width], from -1 to 1."""
    return ((np.asarray(image) / 255 - 0.5) / 0.5).transpose(2, 0, 1)


def _paper(data, index, rng):
    """A light colour, with a photo showing faintly through."""
    plain = Image.new("RGB", SIZE, _colour(rng, 190, 256))
    photos = corpus.photos(data)
    photo = Image.open(photos[index * 3 % len(photos)]).convert("RGB").resize(SIZE)
    return Image.blend(plain, photo, rng.uniform(0, 0.3))


def _colour(rng, low, high):
    return tuple(rng.integers(low, high, 3).tolist())
