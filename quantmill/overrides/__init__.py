"""Per-tensor and per-channel overrides, and exclusions."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quantmill.overrides.container import Overrides
    from quantmill.overrides.entries import Override, TypeRecord

__all__ = ["Override", "Overrides", "TypeRecord"]
_HOMES = {"Override": "entries", "Overrides": "container", "TypeRecord": "entries"}


def __getattr__(name: str) -> object:
    """Import on demand: these need numpy, which a cached run does not."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
