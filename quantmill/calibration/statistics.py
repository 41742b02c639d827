"""The statistics of a calibration pass, and their files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantmill.calibration.histogram import Observed, from_top_bits

ROWS_FILE = "rows.bin"


@dataclass(frozen=True)
class Rows:
    """A sample of the rows (for a Conv, patches) that a product multiplies by its weights."""

    path: Path
    offset: int
    shape: tuple[int, int, int]  # rows, groups, depth
    origin: NDArray[np.float32]  # [groups, depth]: the file holds the differences from it
    low: NDArray[np.float32]  # each input channel's bounds over all rows, sampled or not
    high: NDArray[np.float32]
    samples: int  # that the rows come from

    def read(self, limit: int | None = None) -> NDArray[np.float32]:
        """`[groups, rows, depth]`, thinned evenly to about `limit` rows."""
        stored = np.memmap(self.path, np.uint16, "r", self.offset, self.shape)
        step = max(1, len(stored) // limit) if limit else 1
        rows = from_top_bits(np.asarray(stored[::step]))
        rows += self.origin
        return rows.swapaxes(0, 1)


@dataclass
class Statistics:
    """`tensors` and `channels` go by name, the others by `Product.input_key`."""

    tensors: dict[str, Observed] = field(default_factory=dict)
    means: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # per input channel
    rows: dict[str, Rows] = field(default_factory=dict)
    channels: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # [2, channels] bounds
    large_maps: set[str] = field(default_factory=set)  # whose channels are saved with the ranges

    def save_ranges(self, folder: Path) -> None:
        seen = self.tensors.values()
        _save(folder / "bounds", {name: [t.low, t.high] for name, t in self.tensors.items()})
        _save(folder / "bins", dict(zip(self.tensors, (t.bins for t in seen), strict=True)))
        _save(folder / "counts", dict(zip(self.tensors, (t.counts for t in seen), strict=True)))
        _save(folder / "means", self.means)
        self._save_channels(folder, sorted(self.large_maps))

    def load_ranges(self, folder: Path) -> None:
        bins, counts = _load(folder / "bins"), _load(folder / "counts")
        for name, (low, high) in _load(folder / "bounds").items():
            self.tensors[name] = Observed(float(low), float(high), bins[name], counts[name])
        self.means |= _load(folder / "means")
        self._load_channels(folder)

    def save_rows(self, folder: Path) -> None:
        """The rows themselves are already on disk, and move."""
        _save(
            folder / "places",
            {key: [r.samples, r.offset, *r.shape] for key, r in self.rows.items()},
        )
        _save(folder / "origin", {key: rows.origin.ravel() for key, rows in self.rows.items()})
        _save(folder / "low", {key: rows.low for key, rows in self.rows.items()})
        _save(folder / "high", {key: rows.high for key, rows in self.rows.items()})
        self._save_channels(folder, sorted(self.channels))
        for path in {rows.path for rows in self.rows.values()}:
            path.rename(folder / ROWS_FILE)

    def load_rows(self, folder: Path) -> None:
        origins, low, high = (_load(folder / name) for name in ("origin", "low", "high"))
        self._load_channels(folder)
        for key, place in _load(folder / "places").items():
            samples, offset, *shape = place.tolist()
            origin = origins[key].reshape(shape[1:])
            self.rows[key] = Rows(
                folder / ROWS_FILE, offset, tuple(shape), origin, low[key], high[key], samples
            )

    def _save_channels(self, folder: Path, names: list[str]) -> None:
        _save(folder / "channels", {name: self.channels[name].ravel() for name in names})

    def _load_channels(self, folder: Path) -> None:
        self.channels |= {name: b.reshape(2, -1) for name, b in _load(folder / "channels").items()}


def _save(stem: Path, vectors: Mapping[str, Any]) -> None:
    """One array and an index, as a file or zip member for each of 20,000 tensors is slow."""
    lengths = {name: len(vector) for name, vector in vectors.items()}
    stem.with_suffix(".json").write_text(json.dumps(lengths))
    np.save(stem.with_suffix(".npy"), np.concatenate(list(vectors.values()) or [[]]))


def _load(stem: Path) -> dict[str, NDArray[Any]]:
    lengths = json.loads(stem.with_suffix(".json").read_text())
    pieces = np.split(
        np.load(stem.with_suffix(".npy")), np.cumsum(list(lengths.values()), dtype=int)
    )
    return dict(zip(lengths, pieces[:-1], strict=True))
