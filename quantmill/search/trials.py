"""A recipe that was tried on the search data, and how well it meets the goal."""

import math
from dataclasses import dataclass
from typing import Protocol

from quantmill.config.budget import Budget
from quantmill.config.recipe import Recipe
from quantmill.evaluation import gate
from quantmill.evaluation.records import Evaluation, Interval
from quantmill.graph.records import Candidate

_MARGIN = 0.75  # of a mean's limit, as calibration may have seen the search data, unlike the gate's
_WORST = 1e9  # stands for an undefined figure, so that figures can be added


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    candidate: Candidate
    evaluation: Evaluation

    @property
    def size_bytes(self) -> int:
        return self.candidate.file.size_bytes

    @property
    def drift(self) -> float:
        return gate.drift(self.evaluation)


class Bench(Protocol):
    """Where search tries recipes. All but `has_time` are costly."""

    tried: list[Trial]

    def trial(self, recipe: Recipe) -> Trial: ...

    def probe(self, recipe: Recipe) -> Evaluation:
        """On a few samples."""

    def speedup(self, trial: Trial) -> Interval:
        """Over float, in the setup where that is lowest."""

    def saved_ms(self, trial: Trial) -> dict[str, float]:
        """By node, for those whose kernels can be traced in both models."""

    def has_time(self) -> bool: ...


@dataclass(frozen=True)
class Goal:
    budget: Budget
    objective: str
    max_drift: float = math.inf  # lowered when the gate has refused an earlier choice
    caution: int = 0  # how many choices it has refused

    @property
    def min_speedup(self) -> float:
        return gate.least_speedup(self.budget, self.objective)

    def strain(self, trial: Trial) -> float:
        """The error over what is allowed, in terms of noise power."""
        judgement = gate.judge(self.budget, trial.evaluation)
        drift = max(judgement.worst("drift") / _MARGIN, judgement.worst("tails"))
        # On so few samples a metric moves by chance. Near float, only a clear loss counts.
        end = "low" if trial.drift <= 1 else "estimate"
        results = trial.evaluation.metrics
        metrics = [c.used for r in results for c in gate.metric_checks(r, self.budget, end)]
        caution = trial.drift / self.max_drift if self.max_drift else math.inf
        return min(max(drift, caution, *metrics), _WORST)

    def excess_size(self, trial: Trial) -> float:
        return trial.size_bytes / 1e6 / (self.budget.max_size_mb or math.inf)

    def damage(self, evaluation: Evaluation) -> float:
        """A figure that is about the sum of what each layer adds to it."""
        limited = gate.judge(self.budget, evaluation).worst("drift")
        return min(limited or gate.drift(evaluation), _WORST)
