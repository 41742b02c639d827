"""Folders of images, of arrays, and of ONNX test data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from quantmill.config.data import DataConfig
from quantmill.data.access import files_under, suffix_of
from quantmill.data.rows import Entry, Row
from quantmill.errors import BadInput

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
FOLDER_LABEL = "label"
_TEST_INPUT = re.compile(r"(.*?)input_(\d+)\.pb")


def read_folder(folder: str, title: str, config: DataConfig, inputs: list[str]) -> Iterator[Entry]:
    names = files_under(folder)
    images = [name for name in names if suffix_of(name) in IMAGE_SUFFIXES]
    arrays = [name for name in names if suffix_of(name) in (".npy", ".npz")]
    if images and (config.image or config.predict):
        yield from _images(folder, title, images, config)
    elif tensors := [match for name in names if (match := _TEST_INPUT.fullmatch(name))]:
        from quantmill.data.arrays import load_tensors

        cases = defaultdict(list)
        for match in sorted(tensors, key=lambda match: int(match[2])):
            cases[match[1]].append(f"{folder}/{match[0]}")
        for case, files in cases.items():
            place = f"{title}/{case}".rstrip("/")
            yield Entry(place, partial(load_tensors, files, place, inputs))
    elif arrays:
        from quantmill.data.arrays import load_arrays

        for name in arrays:
            place = f"{title}/{name}"
            yield Entry(place, partial(load_arrays, f"{folder}/{name}", place))
    elif images:
        raise BadInput(
            f"{title} holds images. Say how the model wants them, under data.image: resize, crop, "
            "mean and std, or preprocessor."
        )
    else:
        raise BadInput(
            f"{title} holds no images, .npy or .npz files, or test_data_set folders. "
            "To read a table, name its file."
        )


def _images(folder: str, title: str, names: list[str], config: DataConfig) -> Iterator[Entry]:
    column = config.image.column if config.image else "image"
    classes = sorted({name.partition("/")[0] for name in names if "/" in name})
    labelled = config.label is not False and len(classes) >= (1 if config.label else 2)
    # Numbers are class ids, and the job may know the names; otherwise ids follow sorted order.
    by_name = config.classes is not None or all(map(str.isdigit, classes))
    labels = {name: name if by_name else index for index, name in enumerate(classes)}
    for name in names:
        row: Row = {column: f"{folder}/{name}"}
        if labelled and "/" not in name:
            raise BadInput(
                f"{title}/{name} is in no class's folder. Move it, or set data.label to false."
            )
        if labelled:
            row[config.label or FOLDER_LABEL] = labels[name.partition("/")[0]]
        yield Entry(f"{title}/{name}", row.copy)
