"""Open models in stock onnxruntime."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as native

from quantmill.errors import BadInput

CPU = "CPUExecutionProvider"
RUNTIME_ERRORS: tuple[type[Exception], ...] = (
    native.Fail,
    native.InvalidArgument,
    native.InvalidGraph,
    native.InvalidProtobuf,
    native.NotImplemented,
    native.RuntimeException,
)
_FATAL_ONLY = 4  # errors are raised anyway, so logging them would only say it twice


def open_session(
    model: Path | bytes,
    threads: int | None = None,
    providers: Sequence[str] = (CPU,),
    *,
    config: Mapping[str, str] | None = None,
    optimize: bool = True,
    ours: bool = False,
    **options: Any,
) -> ort.InferenceSession:
    """A quiet session that never falls back on another provider.

    `config` holds session config entries, and `options` attributes of `SessionOptions`. A model
    that does not load is bad input, unless it is `ours`.
    """
    available = ort.get_available_providers()
    if missing := [name for name in providers if name not in available]:
        raise BadInput(
            f"This onnxruntime has no {', '.join(missing)}. "
            f"Install a build that does, or use one of {', '.join(available)}."
        )
    settings = ort.SessionOptions()
    settings.log_severity_level = _FATAL_ONLY
    settings.intra_op_num_threads = threads or 0
    if not optimize:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, entry in (config or {}).items():
        settings.add_session_config_entry(key, entry)
    for key, option in options.items():
        setattr(settings, key, option)
    source = "the model" if isinstance(model, bytes) else model
    with blaming_input(f"onnxruntime cannot load {source}", unless=ours):
        session = ort.InferenceSession(model, settings, list(providers), enable_fallback=False)
    if inactive := [name for name in providers if name not in session.get_providers()]:
        raise BadInput(f"{', '.join(inactive)} did not start. Check its drivers and libraries.")
    return session


def run_by_name(session: ort.InferenceSession, feeds: Mapping[str, Any]) -> dict[str, Any]:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


@contextmanager
def blaming_input(what_failed: str, *, unless: bool = False) -> Iterator[None]:
    """Raise onnxruntime's complaints as BadInput, or as MemoryError if that is what they are."""
    try:
        yield
    except RUNTIME_ERRORS as error:
        if re.search("bad_alloc|Failed to allocate", str(error)):
            raise MemoryError(str(error)) from error
        if unless:
            raise
        reason = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
        reason = re.sub(r"\S+\.(?:cc|h):\d+ [^(\n]*\([^\n]*?\)(?: const)? ", "", reason)
        raise BadInput(f"{what_failed}: {reason.strip()}") from error
