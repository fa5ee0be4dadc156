"""What the formulas of row-wise score metrics read."""

from collections.abc import Callable

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.scores.columns import ScoreColumns, Scored

_SMALLEST: dict[object, float] = {pl.Float16: 2.0**-10, pl.Float32: 2.0**-23}


def loss(metric: Metric, terms: dict[str, pl.Expr]) -> pl.Expr:
    assert metric.loss is not None
    return metric.loss(terms).cast(pl.Float64)


def of_class(scored: Scored) -> dict[str, pl.Expr]:
    """For one class against the rest."""
    score = scored.score.cast(pl.Float64)
    truth = scored.truth.cast(pl.Float64)
    given = (score - (1 - truth)).abs()
    return {
        "truth": scored.truth,
        "score": score,
        "true_probability": _clipped(given, scored.dtype),
        "squared_error": (score - truth) ** 2,
    }


def of_all(columns: ScoreColumns) -> dict[str, pl.Expr]:
    """For a row's scores taken together. `truth` and `score` describe its top class."""
    given = columns.matrix.arr.get(columns.true_place(), null_on_oob=True).cast(pl.Float64)
    rank, errors = _by_row(_rank, columns), _by_row(_squared_error, columns)
    return {
        "truth": rank == 0,
        "score": columns.matrix.arr.max().cast(pl.Float64),
        "true_probability": _clipped(given, columns.scored[0].dtype),
        "squared_error": errors / 2 if len(columns.scored) == 2 else errors,
        "rank": rank,
    }


def _by_row(kernel: Callable[[Array, Array], Array], columns: ScoreColumns) -> pl.Expr:
    """Run a kernel on scores shaped (row, class), and on the place of each row's true class.

    As an expression, each class would need a term that repeats all the others.
    """

    def run(batch: pl.Series) -> pl.Series:
        # A row that lacks a value gets any result, as it is then refused or dropped.
        matrix, places = batch.struct["scores"], batch.struct["place"].fill_null(0).to_numpy()
        results = np.empty(len(batch))
        for rows in blocks(len(batch), BLOCK // len(columns.scored) + 1):
            results[rows] = kernel(matrix[rows].to_numpy(), places[rows])
        return pl.Series(results)

    both = pl.struct(scores=columns.matrix, place=columns.true_place())
    return both.map_batches(run, pl.Float64, is_elementwise=True)


def _rank(scores: Array, place: Array) -> Array:
    """How many classes come before the true one. A tie goes to the later, as in scikit-learn."""
    given = np.take_along_axis(scores, place[:, None], axis=1)
    later = np.arange(scores.shape[1]) > place[:, None]
    ahead: Array = np.count_nonzero((scores > given) | ((scores == given) & later), axis=1)
    return ahead


def _squared_error(scores: Array, place: Array) -> Array:
    errors = scores.astype(float)
    errors[np.arange(len(place)), place] -= 1
    total: Array = np.einsum("ij,ij->i", errors, errors)
    return total


def _clipped(probability: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Kept one rounding error from 0 and 1, in the score's own precision, as scikit-learn does."""
    smallest = _SMALLEST.get(dtype.base_type(), float(np.finfo(float).eps))
    return probability.clip(smallest, 1 - smallest)
