"""Apply the gate to a run's models, and say what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from quantmill.config.job import Job
from quantmill.config.recipe import Recipe
from quantmill.errors import ExitCode
from quantmill.evaluation import gate
from quantmill.evaluation.records import Drift, Evaluation, Latency, MetricResult, Timings
from quantmill.graph.records import Candidate, LoadedModel


@dataclass(frozen=True)
class Entrant:
    """A model in the table: a recipe's, or a file that another tool made."""

    name: str
    recipe: Recipe | None = None
    candidate: Candidate | None = None
    evaluation: Evaluation | None = None
    error: str = ""
    bad_input: bool = False


@dataclass(frozen=True)
class Standing:
    entrant: Entrant
    status: str
    reason: str = ""
    judgement: gate.Judgement | None = None
    latency: Latency | None = None  # under the first setup

    @property
    def name(self) -> str:
        return self.entrant.name

    @property
    def size_bytes(self) -> int:
        return self.entrant.candidate.file.size_bytes if self.entrant.candidate else 0


@dataclass(frozen=True)
class Assessment:
    job: Job
    model: LoadedModel | None
    entrants: Sequence[Entrant]
    timings: Timings | None

    @cached_property
    def standings(self) -> list[Standing]:
        return [self._standing(entrant) for entrant in self.entrants]

    def _standing(self, entrant: Entrant) -> Standing:
        name, setups = entrant.name, self.timings.setups if self.timings else ()
        errors = [entrant.error, *(setup.errors.get(name) for setup in setups)]
        if error := next(filter(None, errors), ""):
            return Standing(entrant, "failed", error)
        latencies = [setup.models[name] for setup in setups if name in setup.models]
        first = latencies[0] if latencies else None
        if not (entrant.evaluation and entrant.candidate):
            return Standing(entrant, "unchecked", "it was not evaluated", latency=first)
        assert self.model
        sizes = entrant.candidate.file.size_bytes, self.model.original.size_bytes
        cost = gate.Cost(*sizes, [latency.speedup for latency in latencies])
        judgement = gate.judge(self.job.budget, entrant.evaluation, cost, self.job.objective)
        status = "ok" if judgement.passed else "over_budget"
        return Standing(entrant, status, "; ".join(judgement.reasons), judgement, first)

    @cached_property
    def winner(self) -> Standing | None:
        contenders = {
            s.name: gate.Contender(
                gate.drift(s.entrant.evaluation),
                s.size_bytes,
                s.latency.speedup if s.latency else None,
            )
            for s in self.standings
            if s.status == "ok" and s.entrant.evaluation
        }
        name = gate.winner(contenders, self.job.objective)
        return next((s for s in self.standings if s.name == name), None)

    @cached_property
    def featured(self) -> Standing | None:
        """The winner, or else the nearest miss."""
        used = {index: s.judgement.used for index, s in enumerate(self.standings) if s.judgement}
        return self.winner or (self.standings[min(used, key=used.__getitem__)] if used else None)

    @property
    def exit_code(self) -> ExitCode:
        if self.winner:
            return ExitCode.PUBLISHED
        failed = [s.entrant for s in self.standings if s.status == "failed"]
        if any(entrant.bad_input for entrant in failed):
            return ExitCode.BAD_INPUT
        return ExitCode.FAILED if failed else ExitCode.OVER_BUDGET

    @property
    def verdict(self) -> str:
        if self.winner:
            return f"{self.winner.name} meets the budget: {self._gains(self.winner)}."
        failed = [s for s in self.standings if s.status == "failed"]
        if len(failed) == len(self.standings) and len({s.reason for s in failed}) == 1:
            return failed[0].reason
        text = "No model meets the budget."
        if near := self.featured:
            text += f" The nearest miss is {near.name}: {near.reason}.{_why_no_gain(near)}"
        if failed:
            first = next((s for s in failed if s.entrant.bad_input), failed[0])
            text += f" {first.name} failed: {first.reason}"
        return text

    def _gains(self, standing: Standing) -> str:
        assert self.model and standing.entrant.evaluation and standing.judgement
        share = standing.size_bytes / self.model.original.size_bytes
        gains = f"{share:.0%} of float's size"
        if standing.latency:
            speedup = standing.latency.speedup
            speed = f"{speedup.estimate:.2f}x float's speed"
            if gate.is_faster(speedup):
                gains = f"{speed} at {share:.0%} of its size"
            else:
                is_smaller = share <= gate.SMALLER
                plainly = "smaller, not faster" if is_smaller else "neither smaller nor faster"
                gains = (
                    f"{plainly} ({share:.0%} of float's size, {speedup.estimate:.2f}x its speed)"
                )
        if metrics := standing.entrant.evaluation.metrics:
            worst = max(metrics, key=self._share_of_limit)
            value, baseline = (f"{v:#.4g}".removesuffix(".") for v in (worst.value, worst.baseline))
            text = f"{gains}, with {worst.name} {value} against {baseline}"
            if worst.name in standing.judgement.left_to_drift:
                text += ". The data is too small to tell that drop from zero, so drift decided"
            return text
        drifts = [check for check in standing.judgement.checks if check.topic == "drift"]
        if not drifts:
            return f"{gains}, with empty outputs"
        return f"{gains}. The worst drift is in {max(drifts, key=lambda c: c.used).text}"

    def _share_of_limit(self, result: MetricResult) -> float:
        return max(check.used for check in gate.metric_checks(result, self.job.budget, "estimate"))

    @property
    def remarks(self) -> list[str]:
        if not (self.featured and (entrant := self.featured.entrant).evaluation):
            return []
        evaluation, candidate, name = entrant.evaluation, entrant.candidate, entrant.name
        judgement = self.featured.judgement or gate.Judgement(())
        hangs_on_metrics = all(c.passed or c.topic == "metric" for c in judgement.checks)
        remarks = [
            f"The data is too small to tell whether {result.name} stays within its budget: "
            f"{evaluation.samples} samples put the drop between {result.drop.low:.2%} and "
            f"{result.drop.high:.2%}."
            for result in evaluation.metrics
            if hangs_on_metrics and self._is_undecided(result)
        ]
        if self.job.budget.max_drop is not None and not evaluation.metrics:
            remarks.append("With no labels there is no drop to limit, so drift was judged instead.")
        if candidate and candidate.required_cpu:
            remarks.append(f"{name} is exact only on these CPUs: {candidate.required_cpu}.")
        if evaluation.exact_kernels:
            remarks.append(
                "This CPU saturates 8-bit products, so the models were judged and timed with "
                "session.x64quantprecision=1. Run `quantmill verify` on the serving host."
            )
        remarks += [
            f"{other.name} is simulated: onnxruntime has no kernel for its types, and computes "
            "in float."
            for other in self.entrants
            if other.candidate and other.candidate.simulated
        ]
        if self.timings and self.timings.was_busy:
            remarks.append(
                "Other programs kept the cores busy, so one thread was timed in place of several."
            )
        if evaluation.shared_noise:
            remarks.append("The model has random operators. Each model was given the same noise.")
        if not self.winner:
            remarks += [
                f"{found.output.name} may be {' or '.join(found.output.kinds)}, so it was held to "
                "the limits of each. State its kind under outputs."
                for found in evaluation.drifts
                if found.output.also and judgement.drift_used > 1
            ]
            remarks += [
                f"{found.output.name} was read as labels, which must agree exactly. If it is a "
                "quantity, state its kind as values under outputs."
                for found in evaluation.drifts
                if found.output.kind == "labels" and not found.output.stated
                if found.agreement != 1 and judgement.drift_used > 1
            ]
        return remarks

    def _is_undecided(self, result: MetricResult) -> bool:
        """Would the two ends of the interval get different answers?"""
        at_best, at_worst = (gate.metric_checks(result, self.job.budget, end) for end in gate.ENDS)
        return all(c.passed for c in at_best) and not all(c.passed for c in at_worst)


def main_drifts(evaluation: Evaluation) -> list[Drift]:
    """A cache's drift would drown that of the outputs that matter."""
    drifts = list(evaluation.drifts)
    return [found for found in drifts if found.output.kind != "cache"] or drifts


def _why_no_gain(standing: Standing) -> str:
    """A sentence for a model that is refused as neither smaller nor faster."""
    checks = standing.judgement.checks if standing.judgement else ()
    entrant = standing.entrant
    if not (entrant.recipe and entrant.candidate and any(c.key == "gain" for c in checks)):
        return ""
    notes = entrant.candidate.notes()
    if any(note.weights or note.precision in ("weights", "fp16") for note in notes):
        cause = "Too little of the file is weights that could be quantized within the budget"
    else:
        cause = "The model has no float32 layer whose weights can be quantized"
    return f" {cause}. To publish it all the same, state budget.min_speedup or max_size_mb."
