"""Stream a model beside the float one, and keep only scores."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantmill.config.data import Part
from quantmill.config.job import Job
from quantmill.config.metrics import MetricHook
from quantmill.data.rows import Row
from quantmill.data.samples import Batch
from quantmill.data.tensors import Array, Feeds
from quantmill.errors import BadInput
from quantmill.evaluation.baseline import Baseline
from quantmill.evaluation.drift import Tally, tally
from quantmill.evaluation.keys import comparison_parts
from quantmill.evaluation.metrics import Answers, metric_named
from quantmill.evaluation.noise import has_noise
from quantmill.evaluation.outputs import Pass, kept_tokens
from quantmill.evaluation.records import Drift, Evaluation, MetricResult, Survey
from quantmill.evaluation.running import Runnable, Source, in_streams, kernel_config
from quantmill.evaluation.scoring import Sheet, builtin_result, hook_results
from quantmill.evaluation.serving import Condition, Pairs, Serving
from quantmill.evaluation.spread import Spread
from quantmill.evaluation.states import hooked_episode, play
from quantmill.evaluation.survey import (
    PREDICTION,
    copied,
    drive,
    prediction_pass,
    required_samples,
    take_survey,
)
from quantmill.graph.records import LoadedModel
from quantmill.progress import track
from quantmill.store import Store


@dataclass
class _Marks:
    """What is kept of some rows."""

    count: int = 0
    expected: Sheet = field(default_factory=Sheet)
    actual: Sheet = field(default_factory=Sheet)
    tallies: dict[str, Tally] = field(default_factory=dict)
    unscored: set[str] = field(default_factory=set)  # metrics that the model's outputs defeated
    rows: list[Row] = field(default_factory=list)  # only for metric hooks
    groups: list[str] = field(default_factory=list)

    def add(self, other: "_Marks") -> None:
        self.expected.add(other.expected, self.count)
        self.actual.add(other.actual, self.count)
        for name, found in other.tallies.items():
            self.tallies.setdefault(name, Tally()).add(found)
        self.count += other.count
        self.unscored |= other.unscored
        self.rows += other.rows
        self.groups += other.groups


class Reference:
    """The float model on one part of a job's data. Keep it, to compare many models with it."""

    def __init__(
        self, store: Store, job: Job, model: LoadedModel, part: Part, limit: int | None = None
    ) -> None:
        self._job, self._model = job, model
        self.samples = required_samples(job.data, model.interface, part)
        self._is_hooked = bool(job.data and job.data.predict)
        self._is_noisy = has_noise(model.original.path)
        self._floats: list[Runnable] = []  # at most one, which copies share
        self._spreads: dict[str, Spread] = {}
        is_held_out, own_parts = part == "evaluation", comparison_parts(job, model, part)

        def build(_: Path) -> Any:
            held_out = self.samples
            if not is_held_out:
                held_out = required_samples(job.data, model.interface, "evaluation")
            return take_survey(job, model.interface, self._float(), held_out).model_dump()

        # Outputs are read in one way for every part: that which the gate will use.
        parts = own_parts if is_held_out else comparison_parts(job, model, "evaluation")
        key = store.key("survey", **parts)
        self.survey = Survey.model_validate(store.fetch(key, build).value)
        self._baseline = Baseline(store, own_parts, self.survey, self._float, self._is_hooked)
        # The part that search chooses on may lack the labels that evaluation has.
        lacks_labels = bool(job.data and job.data.label) and not self.samples.labelled
        self._hooks = [m for m in job.metric if isinstance(m, MetricHook) and not lacks_labels]
        self.metrics = [
            m for m in self.survey.metrics if self.samples.labelled or m.name == "perplexity"
        ]
        if limit:
            self.samples = self.samples.drawn(limit)

    def limited(self, limit: int) -> "Reference":
        few = copy.copy(self)
        few.samples = self.samples.drawn(limit)
        return few

    def _float(self) -> Runnable:
        if not self._floats:
            self._floats.append(self._open(self._model.original.path, is_float=True))
        return self._floats[0]

    def _open(self, source: Source, **options: Any) -> Runnable:
        return Runnable(source, streamed=not self._is_hooked, fixed_noise=self._is_noisy, **options)

    def compare(self, source: Source, description: str = "Evaluating") -> Evaluation:
        config = kernel_config(self._job.target)
        model = self._open(source, config=config)
        if missing := [o.name for o in self.survey.outputs if o.name not in model.output_names]:
            raise BadInput(f"It lacks the float model's output {', '.join(missing)}.")
        assert self._job.data
        data, interface = self._job.data, self._model.interface
        serving = Serving(data, interface, self.survey, self.samples, self._float, model)
        mixes_rows = serving.mixes_rows()
        size = 1 if mixes_rows else self.survey.batch_size
        self._spreads = self._baseline.spreads(self.samples, size)
        marks = self._mark_all(model, size, description)
        conditions = serving.conditions(mixes_rows)
        served = [found for condition in conditions for found in self._served(condition)]
        return Evaluation(
            samples=marks.count,
            drifts=tuple(self._drifts(marks.tallies)),
            metrics=tuple(self._results(marks)),
            served=tuple(served),
            exact_kernels=bool(config),
            shared_noise=self._is_noisy,
        )

    def _drifts(self, tallies: dict[str, Tally]) -> list[Drift]:
        return [
            tallies[output.name].drift(output, self._spreads[output.name])
            for output in self.survey.outputs
            if output.name in tallies
        ]

    def _served(self, condition: Condition) -> list[Drift]:
        """The drift of the outputs that are not states, under one condition."""
        outputs = [output for output in self.survey.outputs if output.kind != "cache"]

        def compare(call: Callable[[], Pairs]) -> _Marks:
            marks = _Marks(tallies={output.name: Tally() for output in outputs})
            for pair in call():
                for output in outputs:
                    if not np.isnan(_highest(pair[0].outputs[output.name])):
                        spread = self._spreads[output.name]
                        marks.tallies[output.name].add(tally(output, spread, *pair))
            return marks

        marks = _Marks()
        for found in track(in_streams(compare, condition.calls), f"Evaluating {condition.name}"):
            marks.add(found)
        about = {"condition": condition.name, "few_rows": condition.few_rows}
        return [found.model_copy(update=about) for found in self._drifts(marks.tallies)]

    def chance_level_metrics(self) -> dict[str, float]:
        """Run the float model alone. Returns the metrics on which it is no better than chance."""
        marks = self._mark_all(None, self.survey.batch_size, "Checking the float model")
        tables = {m.name: marks.expected.table(m.name) for m in self.metrics}
        with np.errstate(all="ignore"):
            return {
                name: metric_named(name).value(table) if len(table) else np.nan
                for name, table in tables.items()
                if not len(table) or not metric_named(name).beats_chance(table)
            }

    def _mark_all(self, model: Runnable | None, size: int, description: str) -> _Marks:
        each: Iterable[_Marks]
        if self._is_hooked:  # a user's code need not be safe in threads
            each = map(partial(self._mark_hooked, model), self.samples.batches(1))
        else:
            with_float = self._baseline.batches(self.samples, size)
            each = in_streams(lambda item: self._mark(model, *item), with_float)
        marks = _Marks()
        for found in track(each, description, -(-len(self.samples) // size)):
            marks.add(found)
        return marks

    def _mark(
        self, model: Runnable | None, batch: Batch, run_float: Callable[[], list[Pass]]
    ) -> _Marks:
        expected = run_float()
        actual = model.passes(batch) if model else None
        marks = self._compared(batch, expected, actual)
        self._score(marks, batch, expected, actual)
        if self._hooks and actual:
            marks.expected.predictions = _by_row(batch, expected)
            marks.actual.predictions = _by_row(batch, actual)
        return marks

    def _mark_hooked(self, model: Runnable | None, batch: Batch) -> _Marks:
        """Drift is measured on the feeds that the hook made for float, but with the model's own
        states. Metrics are measured on the model's own feeds."""
        assert batch.predict
        predicted, runs = drive(self._float(), batch)
        states = self.survey.states
        replies = list(play(model, hooked_episode(runs, states), states)) if model else []
        expected, actual = ([Pass.of(*run) for run in each] for each in (runs, replies))
        marks = self._compared(batch, expected, actual if model else None)

        def run(feeds: Feeds) -> dict[str, Any]:
            assert model
            fed, outputs = replies.pop(0) if replies else ({}, {})
            is_same = bool(fed) and all(np.array_equal(fed[n], feeds.get(n, ())) for n in fed)
            return copied(outputs) if is_same else model(feeds)

        own = batch.predict(run) if model and (self._hooks or self.metrics) else []
        if self._hooks:
            marks.expected.predictions, marks.actual.predictions = predicted, own
        if self.metrics:
            read = partial(prediction_pass, place=batch.places[0])
            self._score(marks, batch, [read(predicted)], [read(own)] if own else None)
        return marks

    def _compared(self, batch: Batch, expected: list[Pass], actual: list[Pass] | None) -> _Marks:
        marks = _Marks(batch.size, rows=batch.rows if self._hooks else [])
        marks.groups = [] if batch.groups is None else batch.groups.tolist()
        for output in self.survey.outputs:
            found = marks.tallies[output.name] = Tally()
            for index, run in enumerate(expected):
                array = run.outputs[output.name]
                if np.isnan(_highest(array)):
                    _refuse_nan(batch, output.name, np.isnan(array), kept_tokens(output, run))
                if actual:
                    found.add(tally(output, self._spreads[output.name], run, actual[index]))
        return marks

    @np.errstate(all="ignore")
    def _score(
        self, marks: _Marks, batch: Batch, expected: list[Pass], actual: list[Pass] | None
    ) -> None:
        for metric in self.metrics:
            score, output = metric_named(metric.name).score, metric.output
            answers = partial(Answers, output, labels=batch.labels, places=batch.places)
            marks.expected.scores[metric.name] = [score(answers(expected))]
            try:
                marks.actual.scores[metric.name] = [score(answers(actual))] if actual else []
            except BadInput:  # the same labels suited float
                marks.unscored.add(metric.name)

    def _results(self, marks: _Marks) -> Iterator[MetricResult]:
        groups = np.unique(marks.groups or np.arange(marks.count), return_inverse=True)[1]
        every = tuple(output.name for output in self.survey.outputs)
        for metric in self.metrics:
            name = metric.name
            read = every if metric.output.name == PREDICTION else (metric.output.name,)
            actual = None if name in marks.unscored else marks.actual.table(name)
            yield builtin_result(name, read, marks.expected.table(name), actual, groups)
        predictions = marks.expected.predictions, marks.actual.predictions
        for hook in self._hooks:
            read = (hook.output,) if hook.output else every
            yield from hook_results(hook, read, *predictions, marks.rows, groups)


def _by_row(batch: Batch, passes: list[Pass]) -> list[Any]:
    """For a metric hook: a row's output, or its outputs by name; two such for a pair of texts."""

    def of(run: Pass, row: int) -> Any:
        own = {
            name: array[row] if len(array) == batch.size and not batch.whole else array
            for name, array in run.outputs.items()
        }
        return own if len(own) > 1 else own.popitem()[1]

    sides = [[of(run, row) for row in range(batch.size)] for run in passes]
    return sides[0] if len(sides) == 1 else list(zip(*sides, strict=True))


def _highest(array: Array) -> float:
    """NaN if the array holds any."""
    return float(array.max(initial=0)) if array.dtype.kind == "f" else 0


def _refuse_nan(batch: Batch, output: str, is_nan: Any, kept: Any) -> None:
    found = np.argwhere(is_nan if kept is None else is_nan & kept)
    if len(found):
        place = batch.places[found[0, 0] if len(is_nan) == batch.size else 0]
        raise BadInput(
            f"{place}: the float model's output {output} holds NaN. "
            "Check the row's values and the preprocessing, or remove the row."
        )
