"""One streaming pass over the samples, in memory that does not depend on their number."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from quantmill.calibration import sampling, widening
from quantmill.calibration.histogram import Histogram, Observed, top_bits
from quantmill.calibration.probes import expose
from quantmill.calibration.statistics import ROWS_FILE, Rows, Statistics
from quantmill.calibration.summary import Needs, Summariser, Summary, Turn
from quantmill.concurrency import core_count, in_order
from quantmill.data.samples import Feeds, Run, Samples
from quantmill.data.tokens import padding_mask
from quantmill.errors import BadInput
from quantmill.graph.files import write_model
from quantmill.graph.products import Product
from quantmill.graph.records import MODEL_NAME, LoadedModel
from quantmill.graph.sessions import blaming_input, open_session, run_by_name
from quantmill.progress import track

_MOST_STREAMS = 4  # each holds one sample's activations
_MADE_UP = "a sample that was made from the others"


class _RowWriter:
    """Keeps an even share of each run's rows, in its own stretch of a file."""

    def __init__(self, product: Product, offset: int) -> None:
        groups, depth = product.layout.groups, product.layout.depth
        self.capacity = sampling.rows_wanted(product)
        self.offset, self.end = offset, offset + 2 * self.capacity * groups * depth
        self.shape = (0, groups, depth)
        self.bounds = np.full((2, product.input_channels), [[np.inf], [-np.inf]], np.float32)
        self.origin = np.zeros((groups, depth), np.float32)

    def add(self, sample: sampling.RowSample, done: float, file: BinaryIO) -> None:
        self.bounds = sampling.widened(self.bounds, sample.bounds)
        count, groups, depth = self.shape
        taken = sample.rows[: round(self.capacity * done) - count]
        if not count:
            self.origin = sampling.origin_of(sample.rows)
        file.seek(self.offset + 2 * count * groups * depth)
        file.write(top_bits(taken - self.origin).tobytes())
        self.shape = (count + len(taken), groups, depth)

    def rows(self, path: Path, samples: int) -> Rows:
        low, high = self.bounds
        return Rows(path, self.offset, self.shape, self.origin, low, high, samples)


def collect(
    model: ir.Model, loaded: LoadedModel, samples: Samples, needs: Needs, scratch: Path
) -> Statistics:
    """Run the model, which this changes, over the samples. Rows are written to `scratch`."""
    writers: dict[str, _RowWriter] = {}
    offset = 0
    for product in needs.products if needs.rows else ():
        writers[product.input_key] = writer = _RowWriter(product, offset)
        offset = writer.end
    histograms = {name: Histogram() for name in needs.tensors if needs.ranges}
    sums: dict[str, tuple[NDArray[np.float64], int]] = {}
    channels: dict[str, NDArray[np.float32]] = {}
    small_maps: set[str] = set()
    with (scratch / ROWS_FILE).open("wb") as file, threadpool_limits(1), np.errstate(all="ignore"):
        for summary in _summaries(model, loaded, samples, needs, scratch):
            for name, spread in summary.spreads.items() if needs.ranges else ():
                histograms[name].add(*spread)
            for key, (added, count) in summary.sums.items():
                total, before = sums.get(key, (np.zeros(added.shape), 0))
                sums[key] = total + added, before + count
            for key, sample in summary.rows.items():
                writers[key].add(sample, summary.done, file)
            small_maps |= summary.small_maps
            for name, ends in summary.channels.items():
                channels[name] = sampling.widened(channels.get(name, ends), ends)
    tensors: dict[str, Observed] = {name: found.result() for name, found in histograms.items()}
    means = {key: (total / count).astype(np.float32) for key, (total, count) in sums.items()}
    rows = {
        key: writer.rows(scratch / ROWS_FILE, len(samples))
        for key, writer in writers.items()
        if writer.shape[0]
    }
    return Statistics(tensors, means, rows, channels, channels.keys() - small_maps)


def _summaries(
    model: ir.Model,
    loaded: LoadedModel,
    samples: Samples,
    needs: Needs,
    scratch: Path,
) -> Iterator[Summary]:
    """Several one-thread streams beat one threaded run, and summarise while the data is hot."""
    if not needs.tensors:
        return
    summariser = Summariser(model, needs)
    shown = expose(model, needs.tensors)
    streams = min(core_count(), _MOST_STREAMS)
    write_model(model, scratch, external=True)
    session = open_session(scratch / MODEL_NAME, core_count() // streams, ours=True)
    run_float = _float_runner(loaded.original.path)

    def run(feed: Feeds, place: str = _MADE_UP) -> Any:
        with blaming_input(f"The model cannot run on {place}"):
            return session.run(list(shown.values()), feed)

    made_up = widening.made_up_samples(samples, loaded.interface, run)
    real_share = 1 - widening.SHARE if made_up else 1

    @np.errstate(all="ignore")
    def summarise(turn: int, done: float, share: float, place: str, feed: Feeds) -> Summary:
        results, summary = run(feed, place), Summary(done)
        mask, rng = padding_mask(feed), np.random.default_rng(turn)
        for name, result in zip(shown, results, strict=True):
            if shown[name] != name:
                summary.spreads[name] = sampling.spread_of_bounds(result)
            elif (tensor := sampling.without_padding(result, mask)).size:
                summariser.add(summary, name, tensor, Turn(turn, share, rng))
        if summary.has_nan:
            _refuse_nan_outputs(run_float(feed), place)
        return summary

    def summarise_if_sound(
        turn: int, done: float, share: float, place: str, feed: Feeds
    ) -> Summary:
        """A made-up sample that the model cannot take is no fault of the job's."""
        try:
            return summarise(turn, done, share, place, feed)
        except BadInput:
            if place != _MADE_UP:
                raise
            return Summary(done)

    def runs() -> Iterator[tuple[float, float, str, Feeds]]:
        count, each = 0, real_share / len(samples)
        for batch in samples.batches(1):
            count += batch.size
            for feed in batch.all_feeds(run_float):
                yield count * each, batch.size * each, batch.places[0], feed
        for count, feed in enumerate(made_up, 1):
            each = widening.SHARE / len(made_up)
            yield real_share + count * each, each, _MADE_UP, feed

    work = (partial(summarise_if_sound, turn, *run) for turn, run in enumerate(runs()))
    total = len(samples) * (1 + samples.paired) + len(made_up)
    yield from track(in_order(work, streams), "Calibrating", total)


def _float_runner(original: Path) -> Run:
    """Runs the user's own file, which is opened only if it is needed."""
    session = cache(lambda: open_session(original))

    def run(feed: Feeds) -> dict[str, Any]:
        with blaming_input("The model cannot run on the calibration data"):
            return run_by_name(session(), feed)

    return run


def _refuse_nan_outputs(outputs: Any, place: str) -> None:
    for name, output in outputs.items():
        if isinstance(output, np.ndarray) and output.dtype.kind == "f" and np.isnan(output).any():
            raise BadInput(
                f"The float model's output {name} is NaN on {place}. "
                "Fix or remove that sample, or check the preprocessing."
            )
