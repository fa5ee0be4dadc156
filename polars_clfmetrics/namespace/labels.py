"""Methods on predicted labels."""

from typing import Any

import polars as pl

from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.inputs.columns import Model
from polars_clfmetrics.methods.counts import Normalize, confusion_matrix, counts
from polars_clfmetrics.methods.report import report
from polars_clfmetrics.methods.summary import summary
from polars_clfmetrics.methods.text_report import text_report
from polars_clfmetrics.namespace.base import AnyFrame, Namespace, explains_refusals
from polars_clfmetrics.options import Column, Columns, Labels, Metrics, Nulls, Options, Scores


class LabelMethods(Namespace[AnyFrame]):
    @explains_refusals
    def report(
        self,
        y_true: Columns,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        zero_division: float | None = None,
        confidence: float | None = None,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Per-class metrics, one row for each slice and class.

        Columns: the slice keys, `label`, the metrics (`precision, recall, f1`), `support`.
        A lone `y_score` is for the `positive` class, and score metrics are null for the others.

        >>> df = pl.DataFrame({"y": [0, 1, 1, 1], "p": [0, 0, 1, 1]})
        >>> df.clf.report("y", "p", metrics=["precision", "tp"]).rows()
        [(0, 0.5, 1, 1), (1, 1.0, 2, 3)]
        """
        options = Options.from_arguments(locals())
        return report(self._source, y_true, Model.of(y_pred, y_score), options)

    @explains_refusals
    def summary(
        self,
        y_true: Columns,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        zero_division: float | None = None,
        confidence: float | None = None,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Whole-slice metrics and averages, one row for each slice.

        Columns: the slice keys, `n`, `accuracy`, and macro and weighted precision, recall and F1.
        With `positive`, that class's `precision, recall, f1` take the place of the averages.

        >>> df = pl.DataFrame({"y": [0, 1, 1, 1], "p": [0, 0, 1, 1], "g": list("aabb")})
        >>> df.clf.summary("y", "p", by="g", metrics=["accuracy", "recall"]).rows()
        [('a', 2, 0.5, 0.0), ('b', 2, 1.0, 1.0)]
        """
        options = Options.from_arguments(locals())
        return summary(self._source, y_true, Model.of(y_pred, y_score), options)

    @explains_refusals
    def counts(
        self,
        y_true: Columns,
        y_pred: Columns,
        *,
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
    ) -> AnyFrame:
        """Confusion counts, one row for each cell that occurs: store them, merge them, reuse them.

        Columns: the slice keys, `y_true, y_pred, n`, and with weights `weight, weight_sq`.
        `labels` orders the classes, or names unnamed indicators; it never drops a cell.

        >>> counts = pl.DataFrame({"y": [0, 1, 1], "p": [0, 1, 1]}).clf.counts("y", "p")
        >>> pl.concat([counts, counts]).clf.counts("y_true", "y_pred", count="n").rows()
        [(0, 0, 2), (1, 1, 4)]
        """
        options = Options.from_arguments(locals())
        return counts(self._source, y_true, y_pred, options)

    @explains_refusals
    def confusion_matrix(
        self,
        y_true: Column,
        y_pred: Column,
        *,
        normalize: Normalize | None = None,
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        zero_division: float | None = None,
    ) -> pl.DataFrame:
        """The confusion matrix, one row for each slice and true class. Collects.

        Columns: the slice keys, `y_true`, then one for each predicted class. `normalize` divides
        by the total of each row (`"true"`), column (`"pred"`) or slice (`"all"`).
        With `labels`, a last column `(other)` holds any predictions outside them, and the totals
        take in every class, so a normalised diagonal is recall or precision.

        >>> df = pl.DataFrame({"y": ["a", "b", "b"], "p": ["a", "a", "b"]})
        >>> df.clf.confusion_matrix("y", "p").rows()
        [('a', 1, 0), ('b', 1, 1)]
        """
        options = Options.from_arguments(locals())
        return confusion_matrix(self._source, y_true, y_pred, normalize, options)

    @explains_refusals
    def text_report(
        self,
        y_true: Columns,
        y_pred: Columns,
        *,
        digits: int = 2,
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        zero_division: float | None = None,
    ) -> str:
        """scikit-learn's `classification_report` text, one titled block for each slice. Collects.

        >>> df = pl.DataFrame({"y": ["a", "b", "b"], "p": ["a", "a", "b"]})
        >>> df.clf.text_report("y", "p").splitlines()[2]
        '           a       0.50      1.00      0.67         1'
        """
        options = Options.from_arguments(locals())
        return text_report(self._source, y_true, y_pred, digits, options)
