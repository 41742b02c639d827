"""Find what each file really costs its task, as a multiple of the task's limit."""

import hashlib
import math
from dataclasses import dataclass, field

import numpy as np

from benchmarks import scoring
from benchmarks.field import scoring as field_scoring
from benchmarks.field.catalog import FieldModel
from benchmarks.inputs import read_rows
from benchmarks.losses import KINDS, task_losses


@dataclass(frozen=True)
class Truth:
    loss: float | None = None  # the worst of `losses`; None for a file that is left out
    losses: dict[str, float] = field(default_factory=dict)
    left_out: str = ""  # why


def kind_of(model):
    return model.judge.kind if isinstance(model, FieldModel) else KINDS[model.task]


def truths(model, files, samples):
    """A truth for each named file. Those that give the outputs of an earlier one are left out."""
    reference, fingerprint = _predictions(model, model.path, samples)
    seen, found = {fingerprint: "float"}, {}
    for name, path in files.items():
        try:
            predicted, fingerprint = _predictions(model, path, samples)
        except Exception as error:  # onnxruntime's errors share no narrower base
            found[name] = Truth(left_out=f"it does not run: {error}"[:200])
            continue
        if fingerprint in seen:
            found[name] = Truth(left_out=f"the same outputs as {seen[fingerprint]}")
            continue
        seen[fingerprint] = name
        found[name] = _truth(model, reference, predicted, samples)
    return found


def _predictions(model, path, samples):
    if isinstance(model, FieldModel):
        return field_scoring.predictions(model, path, samples)
    predicted = scoring.predictions(model, path, samples)
    return predicted, hashlib.sha256(predicted.tobytes()).hexdigest()


def _truth(model, reference, predicted, samples):
    if predicted.shape != reference.shape or not np.isfinite(predicted).all():
        losses = {"broken outputs": math.inf}
    elif isinstance(model, FieldModel):
        losses = model.judge.losses(reference, predicted)
    else:
        losses = task_losses(model.task, reference, predicted, read_rows(samples))
    # A constant output has no correlation or cosine, and NaN would compare as harmless.
    losses = {name: math.inf if math.isnan(x) else float(x) for name, x in losses.items()}
    return Truth(max(losses.values()), losses)
