"""Decode DETR's outputs, and score detections against labelled boxes."""

from collections.abc import Callable
from typing import Any

import numpy as np

Detection = dict[str, Any]  # class, box as [x0, y0, x1, y1], and for a prediction, score


def detect(model: Callable[[], dict[str, Any]], row: object, threshold: float) -> list[Detection]:
    outputs = model()  # data.image has prepared the row's pixels
    logits, boxes = outputs["logits"][0], outputs["pred_boxes"][0]
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    scores = (odds / odds.sum(-1, keepdims=True))[:, :-1]  # the last class is "no object"
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return [
        {"class": int(score.argmax()), "score": float(score.max()), "box": box.tolist()}
        for score, box in zip(scores, corners, strict=True)
        if score.max() >= threshold
    ]


def f1(predictions: list[list[Detection]], rows: list[dict[str, Any]]) -> dict[str, float]:
    """A detection is right if it overlaps an unclaimed object of its class by half."""
    hits = total = 0
    for found, row in zip(predictions, rows, strict=True):
        unclaimed = list(row["objects"])
        total += len(found) + len(unclaimed)
        for detection in sorted(found, key=lambda detection: -detection["score"]):
            overlaps = [_overlap(detection, truth) for truth in unclaimed]
            if overlaps and max(overlaps) >= 0.5:
                del unclaimed[int(np.argmax(overlaps))]
                hits += 1
    return {"f1": 2 * hits / max(total, 1)}


def _overlap(first: Detection, second: Detection) -> float:
    """Intersection over union."""
    if first["class"] != second["class"]:
        return 0.0
    boxes = np.array([first["box"], second["box"]])
    shared = (boxes[:, 2:].min(0) - boxes[:, :2].max(0)).clip(0).prod()
    return float(shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1).sum() - shared))
