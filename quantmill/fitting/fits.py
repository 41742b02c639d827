"""Fit all the layers of a plan, in parallel, and store those that are worth keeping."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from threadpoolctl import threadpool_limits

from quantmill.calibration.statistics import Statistics
from quantmill.concurrency import core_count, in_order
from quantmill.fitting.layer import Fitted, fit_layer, study_inputs
from quantmill.graph.values import constant_array
from quantmill.numerics.types import NumberType
from quantmill.planning.plan import Layer, Plan
from quantmill.progress import track
from quantmill.store import Store

_STORED_FROM = 1 << 17  # weights; smaller layers are fitted faster than they are looked up
_MOST_THREADS = 4  # each holds one layer's covariance


def fit_layers(
    plan: Plan, statistics: Statistics | None, store: Store, context: object
) -> dict[Layer, Fitted]:
    """`context` stands for the float graph and the data, which decide the statistics."""
    families: defaultdict[object, list[Layer]] = defaultdict(list)
    for layer in plan.layers.values():
        families[_input_settings(layer) or layer.weight].append(layer)
    if any(layer.format.compensated for layer in plan.layers.values()):
        import quantmill.fitting.compensation  # noqa: F401  (loads the BLAS to be limited)

    def fit_family(layers: list[Layer]) -> dict[Layer, Fitted]:
        inputs = cache(partial(study_inputs, layers[0], statistics))
        done: dict[str, Fitted] = {}
        fits = {}
        for layer in layers:
            key = _key(store, layer, context)
            if key not in done:
                fit = partial(lambda layer: fit_layer(layer, inputs()), layer)
                done[key] = _stored(store, key, fit) if _is_costly(layer) else fit()
            fits[layer] = done[key]
        return fits

    def cost(layers: list[Layer]) -> int:
        return sum(
            layer.layout.depth * (layer.layout.depth + layer.layout.channels) for layer in layers
        )

    calls = [partial(fit_family, layers) for layers in sorted(families.values(), key=cost)[::-1]]
    fitted: dict[Layer, Fitted] = {}
    with threadpool_limits(1):
        results = in_order(calls, min(core_count(), _MOST_THREADS))
        for fits in track(results, "Fitting weights", len(calls)):
            fitted |= fits
    return fitted


def _is_costly(layer: Layer) -> bool:
    return layer.format.compensated or layer.layout.channels * layer.layout.depth >= _STORED_FROM


def _digest(*arrays: Any) -> str:
    digest = xxhash.xxh3_128()
    for array in map(np.asarray, arrays):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ravel(array).view(np.uint8).data)  # no copy of a large weight
    return digest.hexdigest()


def _input_settings(layer: Layer) -> tuple[object, ...]:
    """Layers for which these are equal see the same inputs."""
    given = layer.smoothing
    smoothing = given and (_digest(given.scale, given.shift), given.rotates)
    if not (layer.product and (smoothing or layer.format.compensated or layer.corrects_bias)):
        return ()
    return layer.product.input_key, smoothing, layer.format.compensated, layer.corrects_bias


def _key(store: Store, layer: Layer, context: object) -> str:
    """Name a fit by what decides it: the weight's values, not the name that a graph gives them."""
    inputs = _input_settings(layer)
    return store.key(
        "fit",
        weight=_digest(constant_array(layer.weight)),
        layout=asdict(layer.layout),
        format=asdict(layer.format),
        pinned=layer.pinned and _digest(layer.pinned.scale, layer.pinned.zero_point),
        inputs=inputs and [context, inputs],
    )


def _stored(store: Store, key: str, fit: Callable[[], Fitted]) -> Fitted:
    """The codes come back memory-mapped, so that a large model's are never all in memory."""

    def build(folder: Path) -> Any:
        fitted = fit()
        codes = np.ascontiguousarray(fitted.codes)
        floats = np.hstack([fitted.scale, fitted.zero, fitted.bias_change[:, None]])
        with (folder / "layer.bin").open("wb") as file:
            file.writelines([floats.tobytes(), codes.view(np.uint8).data])
        number_type = NumberType.of(codes.dtype)
        return {
            "floats": floats.shape,
            "type": number_type,
            "shape": codes.shape,
            "noise": fitted.noise,
        }

    entry = store.get(key) or store.put(key, build)
    content, about = np.asarray(np.memmap(entry.folder / "layer.bin", mode="r")), entry.value
    end = 4 * math.prod(about["floats"])
    floats = content[:end].view(np.float32).reshape(about["floats"])
    scale, zero = np.hsplit(floats[:, :-1], 2)
    codes = content[end:].view(NumberType(about["type"]).dtype).reshape(about["shape"])
    return Fitted(codes, scale, zero, floats[:, -1], about["noise"])
