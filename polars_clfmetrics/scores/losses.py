"""What the formulas of row-wise score metrics read."""

import numpy as np
import polars as pl

from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.scores.columns import Scored

_SMALLEST: dict[object, float] = {pl.Float16: 2.0**-10, pl.Float32: 2.0**-23}


def loss(metric: Metric, terms: dict[str, pl.Expr]) -> pl.Expr:
    """A row's loss: the metric's formula, on the term that it reads."""
    read = terms[metric.term].alias(metric.term)
    row = pl.struct(read).struct.with_fields(metric.formula.cast(pl.Float64).alias("loss"))
    return row.struct.field("loss")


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


def of_all(classes: list[Scored]) -> dict[str, pl.Expr]:
    """For a row's scores taken together. `truth` and `score` describe its top class."""
    scores = [scored.score.cast(pl.Float64) for scored in classes]
    pairs = list(zip(classes, scores, strict=True))
    given = pl.coalesce(pl.when(scored.truth).then(score) for scored, score in pairs)
    place = pl.sum_horizontal(scored.truth * i for i, scored in enumerate(classes))
    # A tie goes to the later class, as in scikit-learn.
    ahead = ((score > given) | ((score == given) & (place < i)) for i, score in enumerate(scores))
    rank = pl.sum_horizontal(ahead)
    errors = pl.sum_horizontal(
        (score - scored.truth.cast(pl.Float64)) ** 2 for scored, score in pairs
    )
    return {
        "truth": rank == 0,
        "score": pl.max_horizontal(scores),
        "true_probability": _clipped(given, classes[0].dtype),
        "squared_error": errors / 2 if len(classes) == 2 else errors,
        "rank": rank,
    }


def _clipped(probability: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Kept one rounding error from 0 and 1, in the score's own precision, as scikit-learn does."""
    smallest = _SMALLEST.get(dtype.base_type(), float(np.finfo(float).eps))
    return probability.clip(smallest, 1 - smallest)
