"""Any weight as a stack of matrices, so that one piece of code can round them all."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Layout:
    """Maps a weight to `[groups, channels, depth]`: each row is one output channel's weights, in
    the order in which onnxruntime's kernels sum them."""

    shape: tuple[int, ...]
    order: tuple[int, ...]  # the weight's axes: those of the channels, then those summed over
    channel_rank: int = 1
    groups: int = 1

    @classmethod
    def along(cls, shape: tuple[int, ...], axis: int) -> "Layout":
        axis %= len(shape)
        return cls(shape, (axis, *(other for other in range(len(shape)) if other != axis)))

    @property
    def axis(self) -> int:
        return self.order[0]

    @property
    def channels(self) -> int:
        return math.prod(self.shape[axis] for axis in self.order[: self.channel_rank])

    @property
    def depth(self) -> int:
        return math.prod(self.shape[axis] for axis in self.order[self.channel_rank :])

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape in which one value per channel broadcasts against the weight."""
        kept = self.order[: self.channel_rank]
        return tuple(length if axis in kept else 1 for axis, length in enumerate(self.shape))

    def to_matrices(self, weight: NDArray[Any]) -> NDArray[Any]:
        return weight.transpose(self.order).reshape(self.groups, -1, self.depth)

    def from_matrices(self, matrices: NDArray[Any]) -> NDArray[Any]:
        ordered = matrices.reshape([self.shape[axis] for axis in self.order])
        return ordered.transpose(np.argsort(self.order))
