"""Write files whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quantmill.errors import BadInput
from quantmill.graph.records import ModelFile


def check_writable(folder: Path) -> None:
    nearest = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"Cannot write to {folder}: {nearest} is not a folder open to you.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, whose content then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def copy_model(model: ModelFile, path: Path) -> None:
    """Weights go first. Their names are hashes, so an earlier model at `path` keeps its own."""
    weights = {path.parent / name: model.path.parent / name for name in model.companions}
    for target, source in {**weights, path: model.path}.items():
        with replacing(target) as partial:
            shutil.copyfile(source, partial)
