"""Spread a few large channels over their neighbours, with a Hadamard matrix for each block.

Ashkboos et al., "QuaRot" (2024). Scaling alone cannot help where both a channel and its weights
are large, as before the output layer of a language model.
"""

from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from quantmill.graph.products import Product

BLOCK = 64
_WIDE = 256 * BLOCK  # output channels from which the rotation adds under 3% to a layer's time


@cache
def hadamard() -> NDArray[np.float32]:
    """Symmetric and orthogonal, so it undoes itself."""
    signs = reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (BLOCK.bit_length() - 1))
    return np.asarray(signs / np.sqrt(BLOCK), np.float32)


def rotate(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return (rows.reshape(-1, BLOCK) @ hadamard()).reshape(rows.shape)


def is_cheap_for(product: Product) -> bool:
    layout = product.layout
    return not product.is_conv and layout.channels >= _WIDE and layout.depth % BLOCK == 0
