"""What clusters add to the variance of each set of rows that a search tries."""

import numpy as np

from polars_clfmetrics.arrays import Array, divide, relative
from polars_clfmetrics.evaluation.units import Units

# A search reads the far tail, which for a sum of uneven clusters is longer than its variance tells.
_FAR_TAIL = 1.3


def shared_variance(units: Units, cluster: Array, weight: Array, design_effect: float) -> Array:
    """What each unit adds to the squared weights of a set that has all of its cluster too.

    That is its weight, times that of the others in its cluster, times their correlation.
    """
    squares = units.squares * (weight > 0)
    with_others = weight * np.bincount(cluster, weight)[cluster] - squares
    correlation = divide(np.array((design_effect - 1) * squares.sum()), with_others.sum())
    shared: Array = with_others * np.fmin(_FAR_TAIL * correlation, 1)
    return shared


def mates_inside(
    units: Units, cluster: Array, weight: Array, bins: Array, members: Array
) -> tuple[Array, Array]:
    """The share of a row's cluster that lies in each set of bins: if the row does, and at all."""
    from scipy.sparse import csr_array

    shape = cluster.max() + 1, members.shape[1]
    totals = csr_array((weight.astype(float), (cluster, bins)), shape)
    pairs = (totals.T @ totals).toarray()
    pairs -= np.diag(np.bincount(bins, units.squares * (weight > 0), shape[1]))
    from_inside = members @ pairs
    if_inside = divide((from_inside * members).sum(axis=1), from_inside.sum(axis=1))
    return np.nan_to_num(if_inside), relative(from_inside.sum(axis=1), pairs.sum())
