"""Rank layers by the damage that they do over what they save.

A run of layers is measured by quantizing it alone. Only the runs that matter are split further,
so the number of probes hardly grows with the model.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from statistics import median

from quantmill.graph.records import NodeNote
from quantmill.progress import track
from quantmill.search.trials import Bench, Goal, Trial

_FIRST_RUNS, _MOST_PROBES = 8, 32
_SIZE_WEIGHT = 0.2  # under the latency objective: a table saves no time, but is not free to keep


@dataclass(frozen=True)
class Run:
    """Layers that follow each other."""

    layers: tuple[str, ...]
    damage: float
    saving: float


def movable_layers(trial: Trial, fixed: Container[str]) -> list[NodeNote]:
    return [note for note in trial.candidate.notes() if note.weights and note.name not in fixed]


def rank_runs(trial: Trial, layers: list[NodeNote], goal: Goal, bench: Bench) -> list[Run]:
    """The layers in runs, as far as time allows. The first are the best to give up."""
    savings = _savings(trial, layers, goal, bench)
    runs: list[Run] = []
    waiting = _split(list(savings), _FIRST_RUNS)
    for _ in track(range(_MOST_PROBES), "Measuring layers", _MOST_PROBES):
        if not (waiting and bench.has_time()):
            continue
        names = waiting.pop(0)
        others = dict.fromkeys([name for name in savings if name not in names], "float")
        alone = trial.recipe.model_copy(update={"layers": trial.recipe.layers | others})
        damage, saving = goal.damage(bench.probe(alone)), sum(savings[name] for name in names)
        runs = [run for run in runs if len(run.layers) <= len(names) or names[-1] != run.layers[-1]]
        runs.append(Run(tuple(names), damage, saving))
        waiting = waiting or _halves_to_measure(runs, 1 / goal.strain(trial))
    return sorted(runs, key=_priority)


def _halves_to_measure(runs: list[Run], share: float) -> list[Sequence[str]]:
    """The first half is measured first, and the second then replaces the whole."""
    ranked = sorted(runs, key=_priority)
    divisible = [run for run in ranked[: runs_needed(ranked, share) + 1] if len(run.layers) > 1]
    largest = max(divisible, key=lambda run: run.damage * run.saving, default=None)
    return _split(largest.layers, 2) if largest else []


def runs_needed(runs: Sequence[Run], share: float) -> int:
    """How many of the first runs must go, to leave that share of the damage."""
    left = total = sum(run.damage for run in runs)
    for count, run in enumerate(runs, 1):
        left -= run.damage
        if left <= share * total:
            return count
    return len(runs)


def _priority(run: Run) -> float:
    return -run.damage / run.saving


def _split(names: Sequence[str], parts: int) -> list[Sequence[str]]:
    parts = min(parts, len(names))
    return [names[i * len(names) // parts : (i + 1) * len(names) // parts] for i in range(parts)]


def _savings(trial: Trial, layers: list[NodeNote], goal: Goal, bench: Bench) -> dict[str, float]:
    """Each layer's share of what quantization gains, in the order of the graph."""
    weights = sum(layer.weights for layer in layers)
    sizes = {layer.name: layer.weights / weights for layer in layers}
    multiplying = [layer.name for layer in layers if layer.precision != "weights"]
    if goal.objective == "size" or not multiplying:
        return sizes
    traced = bench.saved_ms(trial)
    usual = abs(median([traced[name] for name in multiplying if name in traced] or [1])) or 1
    # Even a layer that is no faster saves the conversions around it.
    times = {name: max(traced.get(name, usual), usual / 4) for name in multiplying}
    total = sum(times.values())
    return {name: times.get(name, 0) / total + _SIZE_WEIGHT * size for name, size in sizes.items()}
