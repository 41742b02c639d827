"""Open, list and hash the files of a data set, wherever they lie."""

import io
import os
import posixpath
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import xxhash

from quantmill.config.files import MAX_JSON_BYTES, parse_json
from quantmill.config.locations import is_url, locate
from quantmill.credentials import redact
from quantmill.errors import BadInput, is_disk_full, is_transient
from quantmill.graph.sources import from_hub
from quantmill.store.hashing import file_digest

_BLOCK_BYTES = 1 << 20
_LFS_POINTER = b"version https://git-lfs"
_LITTER = (".", "__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
_SETTLED_NS = 2 * 10**9  # some file systems count time in steps of this
_MOST_REMEMBERED = 1 << 16  # files


@contextmanager
def blaming(place: str, cure: str = "") -> Iterator[None]:
    """Report a library's failure to read something as bad input, unless a retry might help."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        if is_transient(error) or is_disk_full(error):
            raise
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, FileNotFoundError):
            cause, cure = "there is no such file", "Paths are relative to the file that holds them."
        raise BadInput(redact(f"{place} cannot be read: {cause}. {cure}".strip())) from None


def suffix_of(location: str) -> str:
    return posixpath.splitext(redact(location))[1].lower()


def beside(folder: str, name: str) -> str:
    """The location of a path that is written relative to `folder`."""
    name = name.strip()
    if is_url(folder) and not is_url(name):
        return f"{folder}/{posixpath.normpath(name)}"
    return str(locate(name, Path(folder)))


def _remote(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    # A worker outlives a run, and a listing that it remembered would hide new data. Some file
    # systems, such as the Hub's, keep listings whatever they are told.
    options = {} if url.startswith("http") else {"use_listings_cache": False}
    system, path = url_to_fs(url, **options)
    system.invalidate_cache(path)
    return system, path


def _is_in_hub_model(location: str) -> bool:
    """Such files go through the Hub's own cache. Its data sets are read like any fsspec URL."""
    return location.startswith("hf://") and not location.startswith("hf://datasets/")


def _on_disk(location: str) -> str | None:
    if _is_in_hub_model(location):
        return str(from_hub(location))
    return None if is_url(location) else location


def open_binary(location: str) -> IO[bytes]:
    with blaming(location):
        if path := _on_disk(location):
            file = Path(path).open("rb")  # noqa: SIM115
            if file.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
                file.close()
                raise BadInput(f"{location} is a Git LFS pointer, not data. Run `git lfs pull`.")
            return file
        system, path = _remote(location)
        if location.startswith("http"):  # many servers cannot seek
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            with system.open(path, "rb", block_size=0) as stream:
                shutil.copyfileobj(stream, copy)
            copy.seek(0)
            return copy
        # Several arrays of one archive are read side by side, so one buffer would not do.
        remote: IO[bytes] = system.open(
            path, "rb", block_size=_BLOCK_BYTES, cache_type="blockcache"
        )
        return remote


@contextmanager
def open_text(location: str) -> Iterator[IO[str]]:
    with io.TextIOWrapper(open_binary(location), encoding="utf-8-sig", newline="") as file:
        try:
            yield file
        except UnicodeDecodeError:
            raise BadInput(redact(f"{location} is not UTF-8 text. Save it as UTF-8.")) from None


def is_folder(location: str) -> bool:
    if not is_url(location):
        return Path(location).is_dir()
    if _is_in_hub_model(location) or location.startswith("http"):  # these name files only
        return False
    with blaming(location):
        system, path = _remote(location)
        return bool(system.isdir(path))


def is_file(location: str) -> bool:
    if not is_url(location):
        return os.path.isfile(location)  # noqa: PTH113 (it takes any text; Path does not)
    with blaming(location):
        system, path = _remote(location)
        return bool(system.isfile(path))


def files_under(folder: str) -> list[str]:
    """Relative paths in a fixed order, without what file managers leave behind."""
    with blaming(folder):
        if is_url(folder):
            system, root = _remote(folder)
            system.invalidate_cache()  # that of subfolders too
            found = (posixpath.relpath(path, root) for path in system.find(root))
        else:
            found = (
                Path(parent, name).relative_to(folder).as_posix()
                for parent, _, names in os.walk(folder, followlinks=True)
                for name in names
            )
        return sorted(path for path in found if not any(map(is_litter, path.split("/"))))


def is_litter(name: str) -> bool:
    return name.startswith(_LITTER)


def content_digest(location: str) -> str:
    """A hash of a file, or of all the files in a folder and their names."""
    if not is_folder(location):
        return digest_of_file(location)
    digest = xxhash.xxh3_128()
    for name in files_under(location):
        digest.update(os.fsencode(f"{name}\0{digest_of_file(f'{location}/{name}')}"))
    return digest.hexdigest()


def digest_of_file(location: str) -> str:
    with blaming(location):
        if path := _on_disk(location):
            return _local_digest(path)
        system, path = _remote(location)
        if tag := system.info(path).get("ETag"):  # the server's own hash spares a download
            return f"{redact(location)} {tag}"
        digest = xxhash.xxh3_128()
        with open_binary(location) as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
        return digest.hexdigest()


def _local_digest(path: str) -> str:
    """Every step of a run asks again, so a file is read again only if it may have changed."""
    info = os.stat(path)  # noqa: PTH116 (making a Path costs more than this)
    if time.time_ns() - info.st_ctime_ns < _SETTLED_NS:  # another write might get the same time
        return file_digest(Path(path))
    return _settled_digest(path, (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns))


@lru_cache(maxsize=_MOST_REMEMBERED)
def _settled_digest(path: str, version: tuple[int, ...]) -> str:
    return file_digest(Path(path))


def settings_file(location: str, usual_name: str) -> str:
    """A model's tokenizer or configuration, given the file or else its folder or repository."""
    is_repository = _is_in_hub_model(location) and not location.endswith(".json")
    return (
        f"{location.rstrip('/')}/{usual_name}" if is_repository or is_folder(location) else location
    )


def model_type_beside(preprocessor: str) -> str | None:
    """For a preprocessor_config.json that names no processor, what the config.json there says."""
    given = read_json_object(preprocessor)
    if given.get("image_processor_type") or given.get("feature_extractor_type"):
        return None
    try:
        model = read_json_object(posixpath.join(posixpath.dirname(preprocessor), "config.json"))
    except BadInput:
        return None
    return str(model["model_type"]) if "model_type" in model else None


def read_json_object(location: str) -> dict[str, Any]:
    with open_text(location) as file:
        document = parse_json(file.read(MAX_JSON_BYTES), redact(location))
    if not isinstance(document, dict):
        raise BadInput(redact(f"{location} should hold a JSON object."))
    return document
