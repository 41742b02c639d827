"""Run a few rows through the float model, to learn how a job's outputs and metrics are read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from quantmill.config.data import DataConfig, Part
from quantmill.config.job import Job
from quantmill.config.metrics import BuiltinMetric, OutputConfig
from quantmill.data.samples import Batch, Samples, open_samples
from quantmill.data.tensors import Array, Feeds, fixed_length
from quantmill.errors import BadInput, did_you_mean
from quantmill.evaluation.metrics import Answers, is_per_token, metric_named
from quantmill.evaluation.outputs import Pass, as_array, is_single_column
from quantmill.evaluation.reading import read_output
from quantmill.evaluation.records import MetricReading, OutputReading, Survey
from quantmill.evaluation.running import Runnable
from quantmill.evaluation.states import hooked_episode, is_fed_back, is_internal, matching_inputs
from quantmill.graph.records import Interface, TensorInfo

PREDICTION = "the prediction"  # what a predict hook returns, read as one more output
_ROWS = 16
_SURVEY_BYTES = 4 << 20
_BATCH_BYTES = 256 << 10  # larger rows keep a core busy by themselves
_MAX_BATCH = 256
_CLASSIFYING = ("accuracy", "f1", "auc", "top", "perplexity")


def required_samples(data: DataConfig | None, interface: Interface, part: Part) -> Samples:
    if (samples := open_samples(data, interface, part)) is None:
        raise BadInput(
            "There are no held-out samples to judge a model on. Give the job data, "
            "or skip the check with `quantmill quantize --no-check`."
        )
    return samples


def drive(model: Runnable, batch: Batch) -> tuple[list[Any], list[tuple[Feeds, dict[str, Any]]]]:
    """A predict hook's predictions, and each run that it made."""
    assert batch.predict
    runs = []

    def run(feeds: Feeds) -> dict[str, Any]:
        outputs = model(feeds, batch.places[0])
        runs.append((copied(feeds), copied(outputs)))
        return outputs

    return batch.predict(run), runs


def copied(arrays: dict[str, Any]) -> dict[str, Any]:
    """A hook may change in place what it feeds and what it is given."""
    return {name: None if value is None else value.copy() for name, value in arrays.items()}


def prediction_pass(predictions: Sequence[Any], place: str) -> Pass:
    arrays = [np.squeeze(as_array(p)) for p in predictions if not isinstance(p, dict)]
    if len(arrays) < len(predictions) or len({array.shape for array in arrays}) > 1:
        raise BadInput(
            f"{place}: for a built-in metric, data.predict must return a label, a number or an "
            "array of scores. For anything else, give a metric hook."
        )
    return Pass({PREDICTION: np.stack(arrays)}, rows=len(arrays))


def take_survey(job: Job, interface: Interface, model: Runnable, samples: Samples) -> Survey:
    samples = samples.drawn(_ROWS)
    batches, passes, predictions, fed_bytes, output_bytes = [], [], [], 0, 0
    for batch in samples.batches(1):
        if batch.predict:
            predicted, runs = drive(model, batch)
            predictions += predicted
            made = [Pass.of(*run) for run in runs]
        else:
            made = model.passes(batch)
        batches.append(batch)
        passes += made
        fed_bytes += sum(feed.nbytes for feeds in batch.feeds for feed in feeds.values())
        output_bytes += sum(array.nbytes for run in made for array in run.outputs.values())
        if output_bytes > _SURVEY_BYTES:
            break
    if not passes:
        raise BadInput("data.predict never ran the model. It must call model(feeds).")

    lengths = _dynamic_lengths(interface, batches[0])
    states, states_grow, internal = _find_states(job, interface, model, samples, batches[0])
    outputs = {
        info.name: OutputReading(name=info.name, kind="cache")
        if info.name in internal
        else read_output(info, job.outputs.get(info.name, OutputConfig()), passes, lengths)
        for info in interface.outputs
    }
    first, readable = batches[0], list(outputs.values())
    shown = passes[: len(first.feeds)]
    stated = [metric for metric in job.metric if isinstance(metric, BuiltinMetric)]
    if predictions and (stated or (samples.labelled and not job.metric)):
        every = prediction_pass(predictions, first.places[0])
        info = TensorInfo(name=PREDICTION, dtype="", shape=None)
        readable = [read_output(info, OutputConfig(), [every])]
        shown = [every.first_rows(first.size, len(predictions))]
    answers = Answers(readable[0], shown, first.labels, first.places)
    if job.metric:
        metrics = [_place_metric(metric, readable, answers) for metric in stated]
    else:
        labels = [label for batch in batches if batch.labels is not None for label in batch.labels]
        metrics = _infer_metrics(job, readable, answers, labels)
    metrics = [_as_logits(metric, answers) for metric in metrics]
    outputs |= {m.output.name: m.output for m in metrics if m.output.name in outputs}

    rows = sum(batch.size for batch in batches)
    size = min(_BATCH_BYTES * rows // max(fed_bytes + output_bytes, 1), _MAX_BATCH)
    # Padding a batch of text costs more than the batch saves.
    if size < 4 or first.predict or passes[0].mask is not None or not is_batchable(model, samples):
        size = 1
    return Survey(
        outputs=tuple(outputs.values()),
        metrics=tuple(metrics),
        batch_size=size,
        output_bytes=output_bytes // rows,
        states=states,
        states_grow=states_grow,
    )


def _dynamic_lengths(interface: Interface, batch: Batch) -> set[int]:
    return {
        length
        for feeds in batch.feeds[:1]
        for info in interface.inputs
        for axis, length in enumerate(np.shape(feeds[info.name]))
        if info.shape and fixed_length(info, axis) is None
    }


def _find_states(
    job: Job, interface: Interface, model: Runnable, samples: Samples, batch: Batch
) -> tuple[dict[str, str], bool, set[str]]:
    """The outputs that are fed back, with their inputs; whether they grow; and those of them that
    serve only the model."""
    states, grow, internal = {}, False, set()
    if len(interface.inputs) > 1:
        runs = drive(model, batch)[1] if batch.predict else [(f, model(f)) for f in batch.feeds]
        feeds, outputs = runs[0]
        states = matching_inputs(interface, job.outputs, feeds, outputs)
        if batch.predict:
            steps = hooked_episode(runs, states)
            states = {o: i for o, i in states.items() if any(i not in step for step in steps)}
        grow = any(outputs[name].shape != feeds[taker].shape for name, taker in states.items())
        internal = {
            name
            for name, taker in states.items()
            if is_internal(name, taker, job.outputs.get(name, OutputConfig()), grow)
        }
        internal = internal if len(internal) < len(outputs) else set()
        results = outputs.keys() - internal
        if states and not (batch.predict or is_fed_back(model, samples, states, grow, results)):
            states, internal = {}, set()
    for name, stated in job.outputs.items():
        if (stated.kind == "cache" and name not in internal) or (
            stated.input and name not in states
        ):
            raise BadInput(
                f"outputs.{name}: no input takes it back, so it is no cache. Name that input in "
                f"outputs.{name}.input; or remove its kind, and limit it in budget.outputs."
            )
    return states, grow, internal


def is_batchable(model: Runnable, samples: Samples) -> bool:
    together = next(samples.batches(8))
    apart = list(islice(samples.batches(1), together.size))
    return together.size > 1 and apart[0].size == 1 and model.treats_rows_alone(together, apart)


def _place_metric(
    metric: BuiltinMetric, outputs: list[OutputReading], answers: Answers
) -> MetricReading:
    """On the output that the job names, or else the likeliest one that it can read."""
    if answers.labels is None and metric.name != "perplexity":
        raise BadInput(f"The metric {metric.name} needs labels. Name their column in data.label.")
    named = [output for output in outputs if metric.output in (None, output.name)]
    if not named:
        hint = did_you_mean(str(metric.output), [output.name for output in outputs])
        raise BadInput(f"metric {metric.name}: there is no output {metric.output}.{hint}")
    if metric.name in ("accuracy", "f1"):
        order = ["labels", "logits", "values", "embedding", "cache"]
        if answers.labels is not None and answers.labels.dtype.kind not in "US":
            order = ["logits", "labels", *order[2:]]
    else:
        order = ["embedding"] if len(answers.passes) == 2 else []
        order += ["logits", "values", "embedding", "labels", "cache"]
    problems = []
    for output in sorted(named, key=lambda output: order.index(output.kind)):
        try:
            metric_named(metric.name).score(replace(answers, output=output))
        except BadInput as problem:
            problems.append(problem)
        else:
            return MetricReading(name=metric.name, output=output)
    raise problems[0]


def _infer_metrics(
    job: Job, outputs: list[OutputReading], answers: Answers, labels: list[Array]
) -> list[MetricReading]:
    if not labels:
        return _perplexity_if_causal(outputs, answers) if answers.passes else []
    assert job.data
    values = np.concatenate([np.ravel(label) for label in labels])
    are_classes = values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))
    heads = [output for output in outputs if output.kind not in ("embedding", "cache")]
    if len(answers.passes) == 2:
        return [_place_metric(BuiltinMetric(name="spearman"), outputs, answers)]
    if not heads:
        if job.data.label is None:  # the folders' names were only a guess at labels
            return []
        raise BadInput(
            f"data.label: no metric compares labels with the embedding {outputs[0].name}. "
            "Give a metric hook, state the output's kind under outputs, or remove the label."
        )

    def classifies(output: OutputReading) -> bool:
        array = answers.passes[0].outputs[output.name]
        if output.kind != "labels" and is_single_column(array, output.axis):
            return bool(np.isin(values, (0, 1)).all())
        is_elementwise = array.size == np.size(labels[0]) * len(array) and output.kind == "values"
        return not is_elementwise or bool(np.isin(values, (0, 1)).all())

    if values.dtype.kind in "US" or (are_classes and any(map(classifies, heads))):
        name = "accuracy"
    else:
        name = "spearman" if job.data.text and job.data.text.pair else "rmse"
    return [_place_metric(BuiltinMetric(name=name), heads, answers)]


def _perplexity_if_causal(outputs: list[OutputReading], answers: Answers) -> list[MetricReading]:
    """A language model's text is its own label. Masked models have the shape, but not the skill."""
    for output in outputs:
        if output.kind in ("logits", "values") and is_per_token(output, answers.passes[0]):
            scores = metric_named("perplexity").score(replace(answers, output=output))
            _, loss, count, vocabulary = scores[0]
            if count and loss / count < 0.8 * np.log(vocabulary):
                return [MetricReading(name="perplexity", output=output)]
    return []


def _as_logits(metric: MetricReading, answers: Answers) -> MetricReading:
    """Labels settle the doubt about an output whose columns are read as classes."""
    output = metric.output
    if output.kind == "labels" or not metric.name.startswith(_CLASSIFYING):
        return metric
    array = answers.passes[0].outputs[output.name]
    if len(answers.passes) == 2 or is_single_column(array, output.axis):
        return MetricReading(name=metric.name, output=output, classes=2)
    kind = output.kind if output.stated else "logits"
    output = output.model_copy(update={"kind": kind, "also": (), "exclusive": True})
    is_fixed = metric.name != "perplexity" and (array.ndim > 2 or not output.token_axis)
    return MetricReading(
        name=metric.name, output=output, classes=array.shape[output.axis] * is_fixed
    )
