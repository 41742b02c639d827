"""Find what is wrong with a job's data, labels and budget before any costly work."""

from itertools import islice

import numpy as np

from quantmill.config.job import Job
from quantmill.config.metrics import MetricHook
from quantmill.data.hooks import load_hook
from quantmill.data.samples import Samples
from quantmill.data.splits import MIN_HELD_OUT, repeats_note
from quantmill.errors import BadInput, did_you_mean
from quantmill.evaluation.metrics import Answers, check_classes
from quantmill.evaluation.records import Checked, MetricReading
from quantmill.evaluation.reference import Reference
from quantmill.graph.records import LoadedModel
from quantmill.progress import track
from quantmill.store import Store

_SCREENED_ROWS = 16
_LABELS_AT_ONCE = 4096


def screen(store: Store, job: Job, model: LoadedModel) -> Checked:
    names = [info.name for info in model.interface.outputs]
    hooks = [metric for metric in job.metric if isinstance(metric, MetricHook)]
    named = [("outputs", name) for name in job.outputs]
    named += [("metric", hook.output) for hook in hooks if hook.output]
    if problems := [
        f"{key}: the model has no output {name}.{did_you_mean(name, names)}"
        for key, name in named
        if name not in names
    ]:
        raise BadInput.listing(f"The job {job.name}", problems)
    for hook in hooks:
        load_hook(hook)
    reference = Reference(store, job, model, "evaluation")
    samples = reference.samples
    if samples.distinct < MIN_HELD_OUT:
        raise BadInput(
            f"{samples.title} gives {samples.distinct} held-out samples"
            f"{repeats_note(samples.repeats)}, and the gate needs at least {MIN_HELD_OUT}. "
            "Add distinct samples, or skip the check with --no-check."
        )

    # A few rows clear most jobs. All of them run where that is cheap, or where a few leave doubt.
    few = reference.limited(_SCREENED_ROWS)
    is_cheap = few.survey.batch_size > 1
    if not is_cheap:
        for metric in few.metrics:
            _check_labels(samples, metric)
        for _ in track(samples.batches(), "Reading the samples", len(samples)):
            pass  # a file that cannot be decoded stops this
    if is_cheap or few.chance_level_metrics():
        for name, value in reference.chance_level_metrics().items():
            raise BadInput(
                f"The float model is no better than chance on {samples.title}: its {name} is "
                f"{value:.4g} over {len(samples)} samples. Check the preprocessing (size, mean "
                "and std, channel order, tokenizer) and the numbering of the labels."
            )
    metrics = tuple(metric.name for metric in few.metrics)
    return Checked(samples=len(samples), metrics=metrics, outputs=few.survey.outputs)


def _check_labels(samples: Samples, metric: MetricReading) -> None:
    """Every label, with no image decoded and no model run."""
    if not metric.classes or not samples.label_column:
        return
    labels = ((place, row[samples.label_column]) for place, row in samples.rows())
    scalars = (item for item in labels if np.ndim(item[1]) == 0)
    while chunk := list(islice(scalars, _LABELS_AT_ONCE)):
        places, values = zip(*chunk, strict=True)
        answers = Answers(metric.output, (), np.array(values), places)
        check_classes(answers, answers.numbers(), metric.classes)
