"""Paths and URLs in settings."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


class Written(str):
    """Text from a file. It remembers its folder, so a path stays right when files are merged."""

    folder: Path


def is_url(location: str) -> bool:
    return "://" in location


def folder_of(text: str) -> Path:
    return text.folder if isinstance(text, Written) else Path.cwd()


def locate(given: Any, folder: Path | None = None) -> Any:
    """Make a path absolute, from the file that holds it or else from the working directory."""
    if isinstance(given, os.PathLike):
        given = os.fspath(given)
    if not isinstance(given, str) or not given.strip():
        return given
    path = given.strip().removeprefix("file://")
    if is_url(path):
        return path
    # Links stay as they are: a file in the Hugging Face cache has its companions beside the link.
    path = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111
    return os.path.normpath((folder or folder_of(given)) / path)


Location = Annotated[str, Field(pattern=r"^[^\x00]*\S[^\x00]*$"), BeforeValidator(locate)]
