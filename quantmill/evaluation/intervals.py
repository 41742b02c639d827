"""Paired 95% confidence intervals."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from quantmill.data.tensors import Array
from quantmill.evaluation.records import Interval

_Z = 1.959964


def jackknife(
    statistic: Callable[[Array], float], groups: Array, blocks: int, floor: float = 0
) -> Interval:
    """Leave out each block of groups in turn (Kott, 2001: the delete-a-group jackknife).

    `groups` numbers each row's group from 0. `statistic` takes a flag for each row. `floor` is a
    standard error that is added to the one found.
    """
    estimate = statistic(np.ones(len(groups), bool))
    blocks = min(blocks, int(groups.max()) + 1)
    block_of = groups % blocks
    partial = np.array(
        [statistic(block_of != block) for block in range(blocks if blocks > 1 else 0)]
    )
    partial = partial[np.isfinite(partial)]  # leaving out the one row of a class undoes AUC
    if len(partial) < 2:
        return Interval(estimate=estimate, low=-math.inf, high=math.inf)
    error = math.sqrt((len(partial) - 1) * partial.var() + floor**2)
    reach = _student(len(partial) - 1) * error
    return Interval(estimate=estimate, low=estimate - reach, high=estimate + reach)


def _student(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def least_share(share: float, count: float, errors: float) -> float:
    """The lower end of Wilson's interval for a share of `count`, at that many standard errors."""
    weight = errors**2 / count
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max((share + weight / 2 - reach) / (1 + weight), 0) if share else 0


def median_interval(values: Sequence[float]) -> Interval:
    """From order statistics, which a few wild timings cannot move."""
    ordered, count = sorted(values), len(values)
    outside = max(math.floor((count - _Z * math.sqrt(count) - 1) / 2), 0)
    return Interval(
        estimate=float(np.median(ordered)), low=ordered[outside], high=ordered[-1 - outside]
    )
