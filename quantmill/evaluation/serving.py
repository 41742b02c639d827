"""The ways in which a model may be served, beyond one held-out row at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import tee
from typing import NamedTuple

import numpy as np

from quantmill.config.data import DataConfig
from quantmill.data.joining import USUAL_LIMIT, joined_texts
from quantmill.data.samples import Batch, Samples
from quantmill.data.tensors import Array, Feeds
from quantmill.errors import BadInput
from quantmill.evaluation.outputs import Pass
from quantmill.evaluation.records import Survey
from quantmill.evaluation.running import Runnable
from quantmill.evaluation.states import Episode, episodes, play
from quantmill.graph.records import Interface
from quantmill.graph.sessions import RUNTIME_ERRORS

_MOST_JOINED, _LEAST_JOINED = 12, 3
_BATCH_ROWS, _BATCH_BYTES = 16, 64 << 20  # of large rows, and of their outputs
_MOST_BATCHES = 4  # of large rows

Pairs = Iterator[tuple[Pass, Pass]]  # float's, and the model's


class Condition(NamedTuple):
    name: str
    calls: Iterator[Callable[[], Pairs]]  # each runs both models
    made_up: bool  # its inputs are pieces of several rows


@dataclass(frozen=True)
class Serving:
    data: DataConfig
    interface: Interface
    survey: Survey
    samples: Samples
    open_float: Callable[[], Runnable]
    model: Runnable

    def conditions(self, mixes_rows: bool) -> Iterator[Condition]:
        """Those that apply to this model and data."""
        if mixes_rows:
            calls = (partial(self._in_batch, batch) for batch in self._batches())
            yield Condition("in batches", calls, made_up=False)
        if texts := self._long_texts():
            calls = (partial(self._in_turn, [feeds]) for feeds in texts)
            yield Condition("on longer texts", calls, made_up=True)
        if self.survey.states:
            every = episodes(self.samples, self.survey.states, self.survey.states_grow)
            calls = (partial(self._in_turn, episode) for episode in every)
            yield Condition("with its state fed back", calls, made_up=True)

    def mixes_rows(self) -> bool:
        """Does a row's result depend on the others in its batch, as with run-time scales?

        The batches have one shape, so that they differ by nothing else, not even by rounding.
        """
        size = min(max(self.survey.batch_size, 2), 8)
        batch = next((b for b in self.samples.drawn(8).batches(size) if b.size > 1), None)
        if batch is None or next(self.samples.drawn(2).batches(1)).size > 1:
            return False  # its batches are always of one size
        feeds = batch.feeds[0]
        try:
            together = Pass.of(feeds, self.model(feeds)).outputs
        except RUNTIME_ERRORS:
            if _runs(self.open_float(), feeds):
                raise
            return False
        for row in (0, batch.size - 1):
            copies = {n: _repeated(feed, row, batch.size) for n, feed in feeds.items()}
            apart = Pass.of(copies, self.model(copies)).outputs
            by_row = (name for name, array in together.items() if len(array) == batch.size)
            if any(together[n][row].tobytes() != apart[n][row : row + 1].tobytes() for n in by_row):
                return True
        return False

    def _batches(self) -> Iterator[Batch]:
        if self.survey.batch_size > 1:
            return self.samples.batches(self.survey.batch_size)
        size = min(max(_BATCH_BYTES // max(self.survey.output_bytes, 1), 2), _BATCH_ROWS)
        return self.samples.drawn(size * _MOST_BATCHES).batches(size)

    def _in_batch(self, batch: Batch) -> Pairs:
        return zip(self.open_float().passes(batch), self.model.passes(batch), strict=True)

    def _long_texts(self) -> list[Feeds]:
        limit = (self.data.text and self.data.text.max_length) or USUAL_LIMIT
        count = min(max(len(self.samples) // 8, _LEAST_JOINED), _MOST_JOINED)
        return joined_texts(
            self.samples, self.interface, lambda feeds: self.open_float()(feeds), limit, count
        )

    def _in_turn(self, episode: Episode) -> Pairs:
        states = self.survey.states
        expected, actual = (
            play(model, steps, states)
            for model, steps in zip((self.open_float(), self.model), tee(episode), strict=True)
        )
        return ((Pass.of(*a), Pass.of(*b)) for a, b in zip(expected, actual, strict=True))


def _repeated(feed: Array, row: int, size: int) -> Array:
    return feed[[row] * size] if np.shape(feed)[:1] == (size,) else feed


def _runs(model: Runnable, feeds: Feeds) -> bool:
    try:
        model(feeds)
    except BadInput:
        return False
    return True
