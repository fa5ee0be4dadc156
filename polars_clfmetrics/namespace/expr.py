"""`ClfExpr`, the namespace on expressions."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.methods.expression import aggregation
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.namespace.base import ExprOptions, explained
from polars_clfmetrics.options import Column, Options


@pl.api.register_expr_namespace("clf")
class ClfExpr:
    """Metrics on a column of true labels: `pl.col("y").clf`, or `ClfExpr(pl.col("y"))`.

    Each is a scalar named after its metric, for `select`, `agg`, `over`, `rolling` and
    `group_by_dynamic`. The options are those of `Clf`. Bad input raises when the query runs.

    >>> df = pl.DataFrame({"y": [1, 1, 0, 1], "p": [1, 0, 0, 1], "g": list("aabb")})
    >>> df.group_by("g").agg(pl.col("y").clf.recall("p")).sort("g").rows()
    [('a', 0.5), ('b', 1.0)]
    """

    def __init__(self, y_true: pl.Expr) -> None:
        self._y_true = y_true

    @explained
    def metric(
        self, metric: str | Metric, y_pred: Column, **options: Unpack[ExprOptions]
    ) -> pl.Expr:
        """Any metric. For a score metric `y_pred` holds scores. Averages need `labels`."""
        (record,) = find_metrics([metric])
        taken = ExprOptions.__annotations__.keys() - (
            ["zero_division"] if record.reads_scores else []
        )
        for option in options.keys() - taken:
            raise InputError(
                f"{record.name!r} as an expression does not take `{option}`: it is one number for "
                "each of the query's own groups; the frame methods have slices and intervals"
            )
        return aggregation(self._y_true, y_pred, record, Options.from_arguments(options))

    @explained
    def accuracy(self, y_pred: Column, **options: Unpack[ExprOptions]) -> pl.Expr:
        """The share of rows predicted exactly."""
        return self.metric("accuracy", y_pred, **options)

    @explained
    def precision(self, y_pred: Column, **options: Unpack[ExprOptions]) -> pl.Expr:
        """The share of predicted positives that are right."""
        return self.metric("precision", y_pred, **options)

    @explained
    def recall(self, y_pred: Column, **options: Unpack[ExprOptions]) -> pl.Expr:
        """The share of positives that are found."""
        return self.metric("recall", y_pred, **options)

    @explained
    def f1(self, y_pred: Column, **options: Unpack[ExprOptions]) -> pl.Expr:
        """The harmonic mean of precision and recall."""
        return self.metric("f1", y_pred, **options)

    @explained
    def roc_auc(self, y_score: Column, **options: Unpack[ExprOptions]) -> pl.Expr:
        """The exact area under the ROC curve."""
        return self.metric("roc_auc", y_score, **options)
