"""The sum in each slice of the product of every two columns."""

from collections.abc import Sequence

import numpy as np

from polars_clfmetrics.arrays import BLOCK, Array, blocks

# A call of `matmul` takes about as long as so many products do.
_CALL = 2000


def products(ids: Array, size: int, columns: Sequence[Array], weight: Array | None = None) -> Array:
    """Shaped (slice, column, column). `ids` is each row's slice."""
    sums = np.zeros((size, len(columns), len(columns)))
    order = None if size == 1 else np.argsort(ids.astype(np.min_scalar_type(size)), kind="stable")
    for block in blocks(len(ids), 2 * BLOCK // len(columns) + 1):
        rows = block if order is None else order[block]
        left = np.array([column[rows] for column in columns], float)
        right = left if weight is None else left * weight[rows]
        own = ids[rows]
        starts = np.flatnonzero(np.append(True, own[1:] != own[:-1]))
        if len(starts) * _CALL > len(columns) * left.size:
            sums[own[starts]] += np.add.reduceat(left[:, None] * right, starts, axis=2).T
            continue
        for start, stop in zip(starts, [*starts[1:], len(own)], strict=True):
            sums[own[start]] += left[:, start:stop] @ right[:, start:stop].T
    return sums
