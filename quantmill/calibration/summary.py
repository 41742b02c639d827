"""What is wanted of a calibration pass, and what one run contributes to that."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from quantmill.calibration import sampling
from quantmill.calibration.sampling import Floats
from quantmill.graph.products import Product, name_of
from quantmill.graph.values import is_op


@dataclass(frozen=True)
class Needs:
    tensors: Collection[str]
    products: Sequence[Product] = ()  # in the main graph, one for each input key
    ranges: bool = True  # histograms of the tensors, and the means of the products' inputs
    rows: bool = False  # a sample of the products' inputs
    by_channel: Collection[str] = ()  # tensors that need bounds along their second axis


class Turn(NamedTuple):
    number: int
    share: float  # of the rows that are sampled
    rng: np.random.Generator


@dataclass
class Summary:
    done: float  # the share of all samples that this run completes
    spreads: dict[str, sampling.Spread] = field(default_factory=dict)
    sums: dict[str, tuple[Floats, int]] = field(default_factory=dict)
    rows: dict[str, sampling.RowSample] = field(default_factory=dict)
    channels: dict[str, Floats] = field(default_factory=dict)
    small_maps: set[str] = field(default_factory=set)

    @property
    def has_nan(self) -> bool:
        highs = [spread.high for spread in self.spreads.values()]
        return bool(np.isnan(highs + [rows.bounds.max() for rows in self.rows.values()]).any())


class Summariser:
    """Takes all it needs from one tensor before the next, while that is in the CPU's cache."""

    def __init__(self, model: ir.Model, needs: Needs) -> None:
        self._needs = needs
        self._rectified = {name_of(n.outputs[0]) for n in model.graph if is_op(n, "Relu")}
        self._readers: defaultdict[str, list[tuple[str, Product]]] = defaultdict(list)
        for product in needs.products:
            self._readers[name_of(product.data)].append((product.input_key, product))

    def add(self, summary: Summary, name: str, tensor: Floats, turn: Turn) -> None:
        needs, is_rectified, bounds = self._needs, name in self._rectified, None
        if name in needs.by_channel:
            if not sampling.has_large_maps(tensor):
                summary.small_maps.add(name)
            if needs.rows or name not in summary.small_maps:
                bounds = summary.channels[name] = sampling.channel_bounds(tensor, is_rectified)
        if needs.ranges:
            ends = tensor if bounds is None else bounds
            low = np.float32(0) if is_rectified else ends.min()
            summary.spreads[name] = sampling.spread_of(tensor, turn.number, low, ends.max())
        for key, product in self._readers.get(name, ()):
            if needs.ranges:
                summary.sums[key] = sampling.channel_sums(product, tensor)
            if needs.rows:
                most = math.ceil(2 * sampling.rows_wanted(product) * turn.share)
                summary.rows[key] = sampling.sample_rows(product, tensor, most, turn.rng, bounds)
