"""Move the fewest layers to a safer precision that brings a model within its goal."""

from quantmill.config.recipe import Precision
from quantmill.graph.records import NodeNote
from quantmill.search.ranking import rank_runs, runs_needed
from quantmill.search.trials import Bench, Goal, Trial

_MOST_TRIALS = 6


def repair(start: Trial, layers: list[NodeNote], goal: Goal, bench: Bench) -> Trial | None:
    """Each trial corrects the estimate of how many of the ranked runs must go."""
    runs = rank_runs(start, layers, goal, bench)
    total = sum(run.damage for run in runs) or 1
    # Under weights-int4, "weights" are 8 bits. Elsewhere a stored layer has only float left.
    is_4_bit = start.recipe.base == "weights-int4"
    may_store = {layer.name for layer in layers if is_4_bit or layer.precision != "weights"}
    too_few, enough, best = 0, len(runs), None  # to move them all is to give the preset up
    count = runs_needed(runs, 1 / goal.strain(start))
    for _ in range(_MOST_TRIALS):
        count = count if best else min(count, enough - 1)
        if not (too_few < count < enough and bench.has_time()):
            break
        names = [name for run in runs[:count] for name in run.layers]
        moved: dict[str, Precision] = {n: "weights" if n in may_store else "float" for n in names}
        trial = bench.trial(start.recipe.model_copy(update={"layers": start.recipe.layers | moved}))
        strain, left = goal.strain(trial), sum(run.damage for run in runs[count:]) / total
        blames_weights = left * goal.strain(start) < 0.25 and "weights" in moved.values()
        if strain <= 1:
            enough, best = count, trial
        elif blames_weights and not (best or is_4_bit):
            may_store = set()
            continue
        else:
            too_few = count
        if left and strain < goal.strain(start):
            count = max(runs_needed(runs, left / max(strain, 1e-9)), too_few + 1)
        else:  # the ranking has not foreseen this
            count = min((too_few + enough + 1) // 2, 2 * count + 1)
    return best
