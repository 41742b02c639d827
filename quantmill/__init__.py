"""Quantize ONNX models, and prove what that cost."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quantmill import flows
    from quantmill.api import quantize
    from quantmill.errors import BadInput, OverBudget, StepFailed
    from quantmill.numerics.linear import dequantize_linear, quantize_linear
    from quantmill.overrides import Overrides
    from quantmill.publishing.history import history
    from quantmill.store import open_store

__version__ = "0.1.0"

# The dependencies read these when they are imported, and report usage unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

_HOMES = {
    "BadInput": "errors",
    "OverBudget": "errors",
    "Overrides": "overrides",
    "StepFailed": "errors",
    "dequantize_linear": "numerics.linear",
    "history": "publishing.history",
    "open_store": "store",
    "quantize": "api",
    "quantize_linear": "numerics.linear",
}
__all__ = [
    "BadInput",
    "OverBudget",
    "Overrides",
    "StepFailed",
    "dequantize_linear",
    "flows",
    "history",
    "open_store",
    "quantize",
    "quantize_linear",
]


def __getattr__(name: str) -> Any:
    """Each name brings in its libraries only when it is first used."""
    if name in ("flows", "tasks"):
        return import_module(f"quantmill.{name}")
    if name in _HOMES:
        return getattr(import_module(f"quantmill.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'quantmill' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
