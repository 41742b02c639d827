"""Try presets from the best to the safest, and repair each by giving up its worst layers."""

from collections.abc import Collection

from quantmill.config.recipe import Recipe
from quantmill.evaluation import gate
from quantmill.evaluation.records import Interval
from quantmill.search.presets import derive, integer_presets, storage_presets
from quantmill.search.ranking import movable_layers
from quantmill.search.repair import repair
from quantmill.search.trials import Bench, Goal, Trial


class Search:
    def __init__(self, auto: Recipe, op_types: Collection[str], goal: Goal, bench: Bench) -> None:
        self._auto, self._op_types, self._goal, self._bench = auto, op_types, goal, bench

    def choose(self) -> Trial:
        """The best trial that meets the goal, or else the nearest miss."""
        storage = storage_presets(self._auto, self._op_types)
        if self._goal.objective == "latency":
            found = self._in_integers(faster_than=1) or self._first_of(storage[-1:])
        elif self._goal.min_speedup > 1:
            found = self._in_integers(faster_than=0)
        else:
            found = self._smallest(storage)
        return found or self._in_halves() or min(self._bench.tried, key=self._miss)

    def _in_integers(self, faster_than: float) -> Trial | None:
        trials = [
            self._bench.trial(recipe) for recipe in integer_presets(self._auto, self._op_types)
        ]
        accurate = [trial for trial in trials if self._goal.strain(trial) <= 1]
        if not accurate and self._bench.speedup(best := min(trials, key=self._goal.strain)) > 1:
            accurate = [repaired] if (repaired := self._repaired(self._by_token(best))) else []
        contenders = {}
        for index, trial in enumerate(accurate):
            if self._miss(trial) <= 1 and (speedup := self._bench.speedup(trial)) > faster_than:
                interval = Interval(estimate=speedup, low=speedup, high=speedup)
                contenders[str(index)] = gate.Contender(trial.drift, trial.size_bytes, interval)
        winner = gate.winner(contenders, self._goal.objective)
        return None if winner is None else accurate[int(winner)]

    def _by_token(self, trial: Trial) -> Trial:
        """Scales for each token cost less time than any layer in float, if they help."""
        notes = trial.candidate.notes()
        can_help = any(n.op_type in ("MatMul", "Gemm") and n.precision == "static" for n in notes)
        if not (can_help and "Softmax" in self._op_types and self._auto.per_token == "auto"):
            return trial
        other = self._bench.trial(trial.recipe.model_copy(update={"per_token": "always"}))
        strain = self._goal.strain
        return other if strain(other) <= max(1, 0.7 * strain(trial)) else trial

    def _first_of(self, recipes: list[Recipe]) -> Trial | None:
        if self._goal.min_speedup > 1:  # stored weights run at float's speed
            return None
        repaired = (self._repaired(self._bench.trial(recipe)) for recipe in recipes)
        return next((trial for trial in repaired if trial and self._miss(trial) <= 1), None)

    def _smallest(self, recipes: list[Recipe]) -> Trial | None:
        """A repaired 4-bit model is never larger than the 8-bit one; a repaired 8-bit one may be
        larger than fp16."""
        found = self._first_of(recipes)
        if found and found.recipe.base == "weights-int8" and found.recipe.layers:
            return min(filter(None, [found, self._in_halves()]), key=lambda t: t.size_bytes)
        return found

    def _in_halves(self) -> Trial | None:
        """Weights stored in fp16, which onnxruntime widens when it loads them."""
        if self._goal.min_speedup > 1:
            return None
        stored = {note.name: "weights" for note in movable_layers(self._bench.tried[-1], [])}
        recipe = derive(self._auto, "fp16")
        trial = self._bench.trial(recipe.model_copy(update={"layers": stored | recipe.layers}))
        return trial if self._miss(trial) <= 1 else None

    def _repaired(self, start: Trial) -> Trial | None:
        if self._goal.strain(start) <= 1:
            return start
        layers = movable_layers(start, self._auto.layers)
        if self._goal.excess_size(start) > 1 or not (layers and self._bench.has_time()):
            return None
        return repair(start, layers, self._goal, self._bench)

    def _miss(self, trial: Trial) -> float:
        """The worst ratio of a figure to its limit. Only what could pass is timed."""
        goal = self._goal
        miss = max(goal.strain(trial), goal.excess_size(trial))
        is_float_speed = trial.recipe.base in ("weights-int8", "fp16")
        if goal.min_speedup and miss <= 1:
            return max(
                miss, goal.min_speedup / (1 if is_float_speed else self._bench.speedup(trial))
            )
        return miss
