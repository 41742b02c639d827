"""Measure what each task loses against float, as multiples of its limits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.losses import MAX_CHANGED_ANSWERS

MAX_KL = 0.03
MAX_CHANGED_LINES = 1 / 8
DETECTED, MAX_LOST_OVERLAP = 0.3, 0.1
MAX_ERROR_OVER_SPREAD = 0.15
VOICED, OFF_PITCH_CENTS, MAX_OFF_PITCH = 0.5, 50, 0.02


@dataclass(frozen=True)
class Judge:
    kind: str  # of output
    predict: Callable  # one run's outputs -> the little of them that `losses` needs
    losses: Callable  # float's and a file's predictions, one row a run -> losses by name


def _class_losses(want, got):
    p, q = np.maximum(want, 1e-6), np.maximum(got, 1e-6)
    return {
        "KL": (p * np.log(p / q)).sum(-1).mean() / MAX_KL,
        "changed answers": np.mean(p.argmax(-1) != q.argmax(-1)) / MAX_CHANGED_ANSWERS,
    }


def _transcript_losses(want, got):
    changed = [_ctc_decode(a) != _ctc_decode(b) for a, b in zip(want, got, strict=True)]
    return {"changed lines": np.mean(changed) / MAX_CHANGED_LINES}


def _ctc_decode(symbols):
    """Merge repeats, then drop the blank, which is 0."""
    starts = np.append(True, symbols[1:] != symbols[:-1])
    return symbols[starts & (symbols != 0)].tolist()


def _detection_losses(want, got):
    overlap = np.sum(want & got) / np.sum(want | got)
    return {"lost overlap": (1 - overlap) / MAX_LOST_OVERLAP}


def _value_losses(want, got):
    """Take the worst column's error, over how much that column varies between samples."""
    ratios = np.sqrt(((want - got) ** 2).mean(0)) / want.std(0)
    return {"error over spread": ratios.max() / MAX_ERROR_OVER_SPREAD}


def _pitch_losses(want, got):
    """Both are [rows, 2, ...]: each frame's pitch in hertz, then its confidence."""
    voiced = want[:, 1] > VOICED
    cents = 1200 * np.log2(got[:, 0][voiced] / want[:, 0][voiced])
    return {"frames off pitch": np.mean(np.abs(cents) > OFF_PITCH_CENTS) / MAX_OFF_PITCH}


CLASSES = Judge("class probabilities", lambda outputs: outputs[0].astype(float), _class_losses)
TRANSCRIPTS = Judge(
    "transcripts", lambda outputs: outputs[0].argmax(-1).ravel(), _transcript_losses
)
DETECTIONS = Judge("detections", lambda outputs: outputs[0] > DETECTED, _detection_losses)
VALUES = Judge("values", lambda outputs: outputs[0].astype(float), _value_losses)
PITCHES = Judge("pitches", lambda outputs: np.array(outputs[:2], float), _pitch_losses)
