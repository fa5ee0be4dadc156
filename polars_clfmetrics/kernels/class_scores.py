"""Kernels on a score for each class. As expressions, each class would repeat all the others."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks

# From scores shaped (row, class), and the index of each row's true class, to a number a row.
Kernel: TypeAlias = Callable[[Array, Array], Array]


def by_row(kernel: Kernel, matrix: pl.Expr, true_index: pl.Expr | None, classes: int) -> pl.Expr:
    def run(batch: pl.Series) -> pl.Series:
        # A row that lacks a value gets any result, as it is then refused or dropped.
        scores, indices = batch.struct["scores"], batch.struct["index"].fill_null(0).to_numpy()
        results = np.empty(len(batch))
        for rows in blocks(len(batch), 2 * BLOCK // classes + 1):
            results[rows] = kernel(scores[rows].to_numpy(), indices[rows])
        return pl.Series(results)

    both = pl.struct(scores=matrix, index=0 if true_index is None else true_index)
    return both.map_batches(run, pl.Float64, is_elementwise=True)


def is_top_class(scores: Array, index: Array) -> Array:
    """Of tied classes the first is the top one, as it is for the predicted label."""
    is_top: Array = scores.argmax(axis=1) == index
    return is_top


def true_rank(scores: Array, index: Array) -> Array:
    """How many classes come before the true one. A tie goes to the later, as in scikit-learn."""
    true_score = np.take_along_axis(scores, index[:, None], axis=1)
    is_equal = scores == true_score
    ahead: Array = (scores > true_score).sum(axis=1)
    if np.count_nonzero(is_equal) > len(scores) or np.isnan(true_score).any():
        is_later = np.arange(scores.shape[1]) > index[:, None]
        ahead += (is_equal & is_later).sum(axis=1)
    return ahead


def within(low: float, high: float, scores: Array, _: Array) -> Array:
    """0 for a row with a score outside the span, or else NaN if one is missing, or else 1."""
    if low <= scores.min() and scores.max() <= high:
        return np.ones(len(scores))
    is_outside = ((scores < low) | (scores > high)).any(axis=1)
    return np.where(is_outside, 0, np.where(np.isnan(scores).any(axis=1), np.nan, 1))


def squared_error(scores: Array, index: Array) -> Array:
    errors = scores.astype(float)
    errors[np.arange(len(index)), index] -= 1
    total: Array = np.einsum("ij,ij->i", errors, errors)
    return total
