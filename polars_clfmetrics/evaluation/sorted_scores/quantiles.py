"""The quantiles of each slice's scores, and the bins between them."""

import numpy as np

from polars_clfmetrics.arrays import Array, blocks
from polars_clfmetrics.evaluation.sorted_scores.spilled import SortedScores


def nth_smallest(ranked: SortedScores, nth: Array, *, by_weight: bool = False) -> Array:
    """The highest score that has at most `nth` rows below it, or at most that weight.

    `nth` is shaped (..., slice, index), and is less than the whole of its slice.
    """
    units, values = ranked.units, np.full(nth.shape, np.nan)
    sizes = units.total(units.weight) if by_weight else units.rows()
    ends = np.cumsum(sizes)
    for rows, are_right in ranked.whole_curves():
        is_counted = rows.units.measures and not by_weight
        ids, scores, counts = (rows.weighed_by(rows.units.n) if is_counted else rows).curve()
        reached = counts["tp"] + counts["fp"] + (ends - sizes)[ids]
        known = np.full(len(scores) + 1, np.nan)
        right = are_right(scores)
        known[:-1][right] = scores[right]
        values = np.fmin(values, known[np.searchsorted(reached, ends[:, None] - nth)])
    return values


def bisect(edges: Array, ids: Array, score: Array) -> Array:
    """How many of its slice's edges lie below each score. `edges` is shaped (slice, edge)."""
    bits = edges.shape[1].bit_length()
    padding = (0, 0), (1, 2**bits - 1 - edges.shape[1])
    padded = np.pad(edges, padding, constant_values=np.inf).ravel()
    cursor = ids << bits
    for rows in blocks(len(score)):
        for bit in reversed(range(bits)):
            cursor[rows] += (padded[cursor[rows] + 2**bit] < score[rows]) << bit
    bins: Array = cursor - (ids << bits)
    return bins
