"""Write samples that Python holds to files, which can be hashed, split and read again."""

import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from quantmill.config.data import SOURCE_KEYS, DataConfig
from quantmill.config.documents import plain
from quantmill.config.hook import Hook
from quantmill.config.problems import describe
from quantmill.data.rows import UNNAMED
from quantmill.data.sources import SPOOLED
from quantmill.errors import BadInput


def spool(data: Any, folder: Path) -> DataConfig | None:
    """The settings that describe `data`. What only memory holds is written under `folder`.

    `data` is a path, a job's `data` mapping, a dict of arrays with samples along axis 0, an
    iterable of feeds, or an object with `get_next()`. The mapping's sets may be any of these.
    """
    if data is None or isinstance(data, DataConfig):
        return data
    settings = dict(data) if _is_settings(data) else {"path": data}
    if settings.get("calibration") is settings.get("evaluation"):  # one set, to be read once
        settings.pop("evaluation", None)
    for key in SOURCE_KEYS:
        if settings.get(key) is not None:
            name = "data" if key == "path" else f"{key} data"
            settings[key] = _stored(settings[key], folder / f"{name}{SPOOLED}")
    try:
        return DataConfig.model_validate(plain(settings))
    except ValidationError as error:
        raise BadInput.listing("data", describe(error, DataConfig)) from None


def _is_settings(data: Any) -> bool:
    if not isinstance(data, Mapping):
        return False
    names_a_set = any(key in data for key in (*SOURCE_KEYS, "call"))
    return names_a_set or any(isinstance(value, str | os.PathLike) for value in data.values())


def _stored(samples: Any, path: Path) -> Any:
    if isinstance(samples, str | os.PathLike | Hook) or _is_settings(samples):
        return samples
    path.parent.mkdir(parents=True, exist_ok=True)
    if hasattr(samples, "columns") and hasattr(samples, "to_parquet"):  # a DataFrame
        samples.to_parquet(path.with_suffix(".parquet"), index=False)
        return path.with_suffix(".parquet")
    if isinstance(samples, Mapping) or hasattr(samples, "__array__"):
        _save(samples, path.with_suffix(".npz"), "data")
        return path.with_suffix(".npz")
    if hasattr(samples, "get_next"):
        samples = _drained(samples)
    if not isinstance(samples, Iterable):
        raise BadInput(
            f"data is a {type(samples).__name__}. Give a path, a mapping, an iterable of feeds "
            "or an object with get_next()."
        )
    path.mkdir()
    count = 0
    for count, feed in enumerate(samples, 1):
        _save(feed, path / f"{count:08}.npz", f"data, item {count}")
    if not count:
        raise BadInput("data has no samples. If it is an iterator or a reader, was it used up?")
    return path


def _drained(reader: Any) -> Iterable[Any]:
    while feed := reader.get_next():
        yield feed


def _save(feed: Any, path: Path, place: str) -> None:
    if not isinstance(feed, Mapping) and not hasattr(feed, "__array__"):
        raise BadInput(
            f"{place} is a {type(feed).__name__}. Give a dict of input names and arrays."
        )
    with zipfile.ZipFile(path, "w") as archive:  # numpy.savez reserves some names
        for name, value in (feed if isinstance(feed, Mapping) else {UNNAMED: feed}).items():
            array = _as_array(value, f"{place}: {name}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _as_array(value: Any, place: str) -> Any:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{place} is not an array: {error}") from None
    if array.dtype.hasobject:
        if not all(isinstance(item, str) for item in array.flat):
            raise BadInput(f"{place} is not an array of numbers or text.")
        array = array.astype(str)
    return array
