"""The float model's side of a comparison: its outputs, and how they vary between samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantmill.data.samples import Batch, Samples
from quantmill.evaluation.outputs import Pass
from quantmill.evaluation.records import Survey
from quantmill.evaluation.running import Runnable, as_pass, in_streams
from quantmill.evaluation.spread import (
    Observations,
    Spread,
    load_observations,
    merge,
    observe,
    save_observations,
)
from quantmill.evaluation.survey import drive
from quantmill.progress import track
from quantmill.store import Entry, Store

_MAX_STORED_BYTES = 1 << 30
# Outputs that are not stored are computed a second time for their spread, on so many rows.
_FEWEST_ROWS, _MOST_ROWS, _MOST_BYTES = 4, 128, 128 << 20
_OUTPUTS, _MOMENTS = "outputs.npy", "moments.npy"  # one array after another

Replay = Iterator[tuple[Batch, Callable[[], list[Pass]]]]


@dataclass(frozen=True)
class Baseline:
    store: Store
    key_parts: dict[str, Any]
    survey: Survey
    open_float: Callable[[], Runnable]
    is_hooked: bool
    _entries: dict[tuple[int, int], Entry] = field(default_factory=dict)  # by rows and batch size

    def spreads(self, samples: Samples, size: int) -> dict[str, Spread]:
        entry = self._entry(samples, size)
        found = load_observations(entry.value, entry.folder / _MOMENTS)
        return {output.name: Spread.of(output, found) for output in self.survey.outputs}

    def batches(self, samples: Samples, size: int) -> Replay:
        """Each batch, and a way to float's outputs for it. They are stored if they are small."""
        if not self._is_stored(samples):
            return ((b, partial(self.open_float().passes, b)) for b in samples.batches(size))
        return self._replay(self._entry(samples, size).folder / _OUTPUTS, samples, size)

    def _is_stored(self, samples: Samples) -> bool:
        return self.survey.output_bytes * len(samples) <= _MAX_STORED_BYTES and not self.is_hooked

    def _entry(self, samples: Samples, size: int) -> Entry:
        extent = len(samples), size
        if extent not in self._entries or not self._entries[extent].folder.exists():
            key = self.store.key("reference", extent=extent, **self.key_parts)
            self._entries[extent] = self.store.fetch(key, partial(self._run, samples, size))
        return self._entries[extent]

    def _run(self, samples: Samples, size: int, folder: Path) -> Any:
        model, outputs, is_stored = self.open_float(), self.survey.outputs, self._is_stored(samples)
        if not is_stored:
            affordable = _MOST_BYTES // max(self.survey.output_bytes, 1)
            samples = samples.drawn(min(max(affordable, _FEWEST_ROWS), _MOST_ROWS))

        @np.errstate(all="ignore")
        def run(batch: Batch) -> tuple[list[Pass], list[Observations]]:
            hooked = drive(model, batch)[1] if batch.predict else []
            passes = [Pass.of(*each) for each in hooked] or model.passes(batch)
            return passes, [observe(outputs, each) for each in passes]

        every = (map if self.is_hooked else in_streams)(run, samples.batches(size))
        total: Observations = {}
        with (folder / _OUTPUTS).open("wb") as file:
            for passes, found in track(every, "Running the float model", -(-len(samples) // size)):
                for each in found:
                    merge(total, each)
                if is_stored:
                    for array in (each.outputs[o.name] for each in passes for o in outputs):
                        np.save(file, array, allow_pickle=False)
        return save_observations(total, folder / _MOMENTS)

    def _replay(self, stored: Path, samples: Samples, size: int) -> Replay:
        with stored.open("rb") as file:
            for batch in samples.batches(size):
                passes = [
                    as_pass(batch, feeds, {o.name: np.load(file) for o in self.survey.outputs})
                    for feeds in batch.feeds
                ]
                yield batch, passes.copy
