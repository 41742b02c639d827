"""Try presets from the best to the safest, and repair each by giving up its worst layers."""

from collections.abc import Collection

from quantmill.config.recipe import Recipe
from quantmill.evaluation import gate
from quantmill.planning.half import WEIGHTED
from quantmill.search.presets import derive, integer_presets, storage_presets, unclipped_presets
from quantmill.search.ranking import movable_layers
from quantmill.search.repair import repair
from quantmill.search.trials import Bench, Goal, Trial

# After so many refusals, what the search data lacks may be the cause: give up calibrated ranges,
# and then integer arithmetic.
_UNCLIPPED_FROM, _STORED_FROM = 2, 3
_NOTICED_MS = 0.03  # less is within the noise of a profile; MobileNetV3's stem loses 0.1
_FAR = 30  # times the allowed error


class Search:
    def __init__(self, auto: Recipe, op_types: Collection[str], goal: Goal, bench: Bench) -> None:
        self._auto, self._op_types, self._goal, self._bench = auto, op_types, goal, bench

    def choose(self) -> Trial:
        """The best trial that meets the goal, or else the nearest miss."""
        goal, storage = self._goal, storage_presets(self._auto, self._op_types)
        if goal.min_speedup > 1:  # stored weights run at float's speed
            found = self._in_integers()
        elif goal.objective == "latency":
            found = self._in_integers() or self._stored(storage[-1:])
        else:
            found = self._stored(storage)
        return found or min(self._bench.tried, key=self._miss)

    def _in_integers(self) -> Trial | None:
        trials = list(map(self._bench.trial, self._integer_presets()))
        if not trials:
            return None
        accurate = [trial for trial in trials if self._goal.strain(trial) <= 1]
        nearest = min(trials, key=self._goal.strain)
        if not accurate and self._is_faster(nearest):
            accurate = [repaired] if (repaired := self._repaired(self._by_token(nearest))) else []
        elif accurate and (other := self._without_slow_stem(accurate[0])):
            accurate.append(other)
        contenders = {
            str(index): gate.Contender(trial.drift, trial.size_bytes, self._bench.speedup(trial))
            for index, trial in enumerate(accurate)
            if self._miss(trial) <= 1 and self._is_faster(trial)
        }
        winner = gate.winner(contenders, self._goal.objective)
        return None if winner is None else accurate[int(winner)]

    def _without_slow_stem(self, trial: Trial) -> Trial | None:
        """A first Conv has few input channels, and may be both faster and truer in float."""
        stem = next(iter(movable_layers(trial, self._auto.layers)), None)
        if not (stem and stem.op_type == "Conv" and stem.precision == "static"):
            return None
        if (
            not self._bench.has_time()
            or self._bench.saved_ms(trial).get(stem.name, 0) > -_NOTICED_MS
        ):
            return None
        layers = trial.recipe.layers | {stem.name: "weights"}
        return self._bench.trial(trial.recipe.model_copy(update={"layers": layers}))

    def _integer_presets(self) -> list[Recipe]:
        caution, usual = self._goal.caution, integer_presets(self._auto, self._op_types)
        if caution >= _STORED_FROM and self._goal.min_speedup <= 1:
            return []
        if caution >= _UNCLIPPED_FROM:
            return unclipped_presets(self._auto, self._op_types) or usual
        return usual

    def _is_faster(self, trial: Trial) -> bool:
        """At float's speed, stored weights are the more accurate; unless the job asks for less."""
        speedup = self._bench.speedup(trial)
        return gate.is_faster(speedup) or 1 < self._goal.min_speedup <= speedup.estimate

    def _by_token(self, trial: Trial) -> Trial:
        """Scales for each token cost less time than any layer in float, if they help."""
        notes = trial.candidate.notes()
        can_help = any(n.op_type in ("MatMul", "Gemm") and n.precision == "static" for n in notes)
        if not (can_help and "Softmax" in self._op_types and self._auto.per_token == "auto"):
            return trial
        other = self._bench.trial(trial.recipe.model_copy(update={"per_token": "always"}))
        strain = self._goal.strain
        return other if strain(other) <= max(1, 0.7 * strain(trial)) else trial

    def _stored(self, recipes: list[Recipe]) -> Trial | None:
        """A repaired 4-bit model is smaller than the 8-bit one, but that may pass fp16's size."""
        repaired = (self._repaired(self._bench.trial(recipe)) for recipe in recipes)
        found = next((trial for trial in repaired if trial and self._miss(trial) <= 1), None)
        if found and "float" not in found.recipe.layers.values():
            return found
        passing = [trial for trial in (found, self._halved()) if trial and self._miss(trial) <= 1]
        return min(passing, key=lambda trial: trial.size_bytes, default=None)

    def _halved(self) -> Trial:
        """Weights stored in fp16, which onnxruntime widens when it loads them."""
        notes = self._bench.tried[0].candidate.notes()
        stored = {note.name: "weights" for note in notes if note.op_type in WEIGHTED}
        recipe = derive(self._auto, "fp16")
        return self._bench.trial(recipe.model_copy(update={"layers": stored | recipe.layers}))

    def _repaired(self, start: Trial) -> Trial | None:
        goal = self._goal
        if goal.strain(start) <= 1:
            return start
        layers = movable_layers(start, self._auto.layers)
        if goal.excess_size(start) > 1 or len(layers) < 2 or not self._bench.has_time():
            return None
        if goal.strain(start) > _FAR and goal.strain(self._halved()) > 1:
            return None
        return repair(start, layers, goal, self._bench)

    def _miss(self, trial: Trial) -> float:
        """The worst ratio of a figure to its limit. Only what could pass is timed."""
        goal = self._goal
        miss = max(goal.strain(trial), goal.excess_size(trial))
        if miss > 1 or not goal.min_speedup:
            return miss
        is_float_speed = trial.recipe.base in ("weights-int8", "fp16")
        speedup = 1 if is_float_speed else self._bench.speedup(trial).estimate
        return max(miss, goal.min_speedup / speedup)
