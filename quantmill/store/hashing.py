"""Content hashes. They detect change and damage; they are no defence against forgery."""

import hashlib
import json
from functools import cache
from importlib import metadata
from pathlib import Path

import xxhash

_LIBRARIES = ("numpy", "onnx", "onnx-ir", "onnxruntime", "pillow", "scipy", "tokenizers")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def value_digest(value: object) -> str:
    """Hash anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


@cache
def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _LIBRARIES}


@cache
def engine_digest() -> str:
    """Changes with any source file of the engine, and with the libraries under it."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return value_digest([library_versions(), [file_digest(path) for path in sources]])
