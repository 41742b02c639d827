"""Turn the rows' scores into each metric's value, and its paired loss against float."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from quantmill.config.metrics import MetricHook
from quantmill.data.hooks import load_hook
from quantmill.data.rows import Row
from quantmill.data.tensors import Array
from quantmill.errors import BadInput
from quantmill.evaluation.intervals import jackknife
from quantmill.evaluation.metrics import metric_named
from quantmill.evaluation.records import MetricResult

_HOOK_BLOCKS = 10  # each costs two calls of the user's function
_MAX_BLOCKS, _MIN_BLOCKS = 200, 20
_CELLS = 10_000_000  # bounds the work of one interval


@dataclass
class Sheet:
    """One model's marks on some rows."""

    scores: dict[str, list[Array]] = field(default_factory=dict)  # by built-in metric
    predictions: list[Any] = field(default_factory=list)  # kept only for metric hooks

    def add(self, other: "Sheet", first_row: int) -> None:
        for name, parts in other.scores.items():
            for part in parts:
                part[:, 0] += first_row
            self.scores.setdefault(name, []).extend(parts)
        self.predictions += other.predictions

    def table(self, metric: str) -> Array:
        return np.concatenate(self.scores[metric])


@np.errstate(all="ignore")
def builtin_result(
    name: str, outputs: tuple[str, ...], expected: Array, actual: Array | None, groups: Array
) -> MetricResult:
    """`actual` is None if the model gave something that cannot be scored."""
    metric = metric_named(name)

    def value_of(scores: Array | None) -> Callable[[Array], float]:
        if scores is None or np.isnan(scores).any():
            return lambda _: np.nan
        rows = scores[:, 0].astype(np.int64)
        return lambda kept: metric.value(scores[kept[rows]]) if kept[rows].any() else np.nan

    blocks = min(max(_CELLS // max(expected.size, 1), _MIN_BLOCKS), _MAX_BLOCKS)
    # No changed row among n does not prove that there are none: allow for one (Agresti and Min).
    floor = 1 / (groups.max() + 1) if metric.counts_hits else 0
    values = value_of(expected), value_of(actual)
    return _paired(name, metric.higher_is_better, outputs, *values, groups, blocks, floor)


def hook_results(
    hook: MetricHook,
    outputs: tuple[str, ...],
    expected: Sequence[Any],
    actual: Sequence[Any],
    rows: Sequence[Row],
    groups: Array,
) -> list[MetricResult]:
    function = load_hook(hook)

    @cache
    def values(is_float: bool, flags: bytes) -> dict[str, float]:
        kept = np.frombuffer(flags, bool).nonzero()[0].tolist()
        predictions = expected if is_float else actual
        try:
            returned = function([predictions[i] for i in kept], [rows[i] for i in kept])
        except BadInput:
            if is_float and len(kept) == len(rows):
                raise
            return {}  # the hook is sound, and these predictions leave it undefined
        named = returned if isinstance(returned, Mapping) else {hook.function: returned}
        try:
            return {str(name): float(value) for name, value in named.items()}
        except (TypeError, ValueError):
            raise BadInput(f"{hook.call} must return names and numbers, as a dict.") from None

    def value_of(name: str, is_float: bool) -> Callable[[Array], float]:
        return lambda kept: values(is_float, kept.tobytes()).get(name, np.nan)

    names, lower = list(values(True, np.ones(len(rows), bool).tobytes())), hook.lower_is_better
    lower = lower if isinstance(lower, tuple) else tuple(names if lower else ())
    if unknown := [name for name in lower if name not in names] or not names:
        raise BadInput(
            f"{hook.call} returns {', '.join(names) or 'nothing'}"
            + (f", but lower_is_better names {', '.join(lower)}." if names and unknown else ".")
        )
    results = (
        _paired(n, n not in lower, outputs, value_of(n, True), value_of(n, False), groups)
        for n in names
    )
    return [result.model_copy(update={"hooked": True}) for result in results]


def _paired(
    name: str,
    higher_is_better: bool,
    outputs: tuple[str, ...],
    expected: Callable[[Array], float],
    actual: Callable[[Array], float],
    groups: Array,
    blocks: int = _HOOK_BLOCKS,
    floor: float = 0,
) -> MetricResult:
    def loss(kept: Array) -> float:
        a, b = expected(kept), actual(kept)
        return a - b if higher_is_better else b - a

    every = np.ones(len(groups), bool)
    if not np.isfinite(baseline := expected(every)):
        raise BadInput(
            f"{name} is undefined for the float model on these {len(groups)} samples. "
            "Check that their labels vary, or choose another metric."
        )
    return MetricResult(
        name=name,
        higher_is_better=higher_is_better,
        outputs=outputs,
        baseline=baseline,
        value=actual(every),
        loss=jackknife(loss, groups, blocks, floor),
    )
