"""The limits that an output's drift is held to. This is light.

The defaults come from the gate benchmark: docs/benchmark-gate.md gives, for each of them, how
near the good files and the bad ones come.
"""

import math

from quantmill.config.budget import DEFAULT_MAX_DROP, Budget, MetricLimits
from quantmill.evaluation.records import Evaluation, MetricResult, OutputReading

MAX_KL = 0.03
MAX_TOKEN_KL = 0.02  # perplexity rises by about this fraction
MAX_COSINE_DISTANCE = 0.02
MIN_SQNR_DB = 20.0
# Where KL, the pooled embedding or the decisions are the main check, this keeps the rest in sight.
MIN_SQNR_BESIDE_DB = 9.0
MIN_LABEL_AGREEMENT = 0.98
MIN_DECISIONS_KEPT = 0.9
MIN_NEIGHBOURS_KEPT = 0.8
# How many times the noise of a limit is allowed:
FEW_ROWS = 2  # on joined and decoded texts, where one hard row moves the mean
ORDINARY_ROWS = 3  # once the far rows are left out, and much of the variance with them
WORST_ROWS = 30
WORST_ROWS_KL = 60  # a good ResNet-50 reaches 31 on one image in a hundred

Limits = dict[str, float]  # by the budget's key


def default_limits(output: OutputReading) -> Limits:
    """Those of every kind that the output may be. A state is judged through the other outputs."""
    limits: Limits = {} if output.kind == "cache" else {"min_decisions_kept": MIN_DECISIONS_KEPT}
    if "labels" in output.kinds:
        limits["min_agreement"] = MIN_LABEL_AGREEMENT
    if "logits" in output.kinds:
        limits["max_kl"] = MAX_TOKEN_KL if output.token_axis else MAX_KL
        limits["min_sqnr_db"] = MIN_SQNR_BESIDE_DB
    if "embedding" in output.kinds:
        limits["max_cosine_distance"] = MAX_COSINE_DISTANCE
        limits["min_neighbours_kept"] = MIN_NEIGHBOURS_KEPT
    if "values" in output.kinds:
        is_beside = output.pooled or output.decisive
        limits["min_sqnr_db"] = MIN_SQNR_BESIDE_DB if is_beside else MIN_SQNR_DB
    return limits


def usable_limits(output: OutputReading) -> set[str]:
    """The limits that an output's figures allow."""
    usable = {*default_limits(output)} | (set() if output.kind == "labels" else {"min_sqnr_db"})
    return usable | ({"min_agreement"} if "max_kl" in usable else set())


def drift_limits(output: OutputReading, budget: Budget, evaluation: Evaluation) -> Limits:
    """A stated limit replaces the default of its name. The other defaults loosen in proportion
    to it, or to the budget of the metrics that read the output."""
    general = set() if output.kind == "cache" else usable_limits(output)
    stated = budget.model_dump(include=general, exclude_none=True) if general else {}
    if output.name in budget.outputs:
        stated |= budget.outputs[output.name].model_dump(exclude_none=True)
    defaults = default_limits(output)
    of_noise = [key for key in stated if key in defaults and not key.endswith("_kept")]
    factors = [noise(key, stated[key]) / noise(key, defaults[key]) for key in of_noise]
    if evaluation.metrics:
        readers = [result for result in evaluation.metrics if output.name in result.outputs]
        factors.append(min((looseness(result, budget) for result in readers), default=1))
    elif budget.max_drop is not None:
        factors.append(budget.max_drop / DEFAULT_MAX_DROP)
    factor = max([1, *factors])
    return {key: loosened(key, limit, factor) for key, limit in defaults.items()} | stated


def metric_limits(budget: Budget, metric: str) -> MetricLimits:
    stated = budget.model_dump(include=set(MetricLimits.model_fields), exclude_none=True)
    if metric in budget.metrics:  # its own limits replace the general ones
        stated = budget.metrics[metric].model_dump(exclude_none=True) or stated
    return MetricLimits(**stated or {"max_drop": DEFAULT_MAX_DROP})


def looseness(result: MetricResult, budget: Budget) -> float:
    """The drop that a metric's tightest limit allows, over the default one."""
    limits, baseline = metric_limits(budget, result.name), result.baseline
    bound = limits.min if result.higher_is_better else limits.max
    losses = [] if limits.max_abs_drop is None else [limits.max_abs_drop]
    if bound is not None:
        losses.append(baseline - bound if result.higher_is_better else bound - baseline)
    drops = [loss / abs(baseline) for loss in losses if baseline]
    drops += [] if limits.max_drop is None else [limits.max_drop]
    return max(min(drops, default=DEFAULT_MAX_DROP), 0) / DEFAULT_MAX_DROP


def noise(key: str, figure: float) -> float:
    """A figure or its limit, as a number that grows with the power of the noise."""
    if key == "min_sqnr_db":
        return float(10 ** min(-figure / 10, 300))
    if key.endswith("_kept"):  # decisions change with the noise's amplitude
        return (1 - figure) ** 2
    return 1 - figure if key == "min_agreement" else figure


def loosened(key: str, limit: float, factor: float) -> float:
    """The limit that allows `factor` times the noise."""
    if factor == 1:
        return limit
    if key == "min_sqnr_db":
        return limit - 10 * math.log10(factor)
    if key.startswith("max_"):
        return limit * factor
    return max(1 - (1 - limit) * (math.sqrt(factor) if key.endswith("_kept") else factor), 0)
