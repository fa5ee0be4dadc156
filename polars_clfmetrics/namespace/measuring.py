"""Methods that measure one model, from its labels or its scores."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.inputs.columns import Model
from polars_clfmetrics.methods.calibration import Strategy, calibration
from polars_clfmetrics.methods.counts import Normalize, confusion_matrix, counts
from polars_clfmetrics.methods.curve import Choice, Goal, Thresholds, best_threshold, curve
from polars_clfmetrics.methods.report import report, score_report, text_report
from polars_clfmetrics.methods.summary import score_summary, summary
from polars_clfmetrics.namespace.base import AnyFrame, Namespace, public
from polars_clfmetrics.options import (
    Column,
    Columns,
    Labels,
    Metrics,
    Nulls,
    Numbers,
    Options,
    Scores,
)


class MeasuringMethods(Namespace[AnyFrame]):
    @public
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
        return report(self._source, y_true, Model.from_either(y_pred, y_score), options)

    @public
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
        return summary(self._source, y_true, Model.from_either(y_pred, y_score), options)

    @public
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

    @public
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

    @public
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

    @public
    def score_summary(
        self,
        y_true: Columns,
        y_score: Scores,
        *,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float | None = None,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Threshold-free metrics, one row for each slice.

        Columns: the slice keys, `n, roc_auc, average_precision`, or their `_macro` forms when
        several classes are scored.

        >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.3] * 4})
        >>> df.clf.score_summary("y", "s").rows()
        [(4, 0.5, 0.25)]
        """
        options = Options.from_arguments(locals())
        return score_summary(self._source, y_true, y_score, options)

    @public
    def score_report(
        self,
        y_true: Columns,
        y_score: Scores,
        *,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float | None = None,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Threshold-free metrics of each scored class against the rest, a row for each slice too.

        Columns: the slice keys, `label, roc_auc, average_precision, support`.

        >>> df = pl.DataFrame({"y": ["a", "b"], "s": [[0.8, 0.2], [0.4, 0.6]]})
        >>> df.clf.score_report("y", "s", labels=["a", "b"]).rows()
        [('a', 1.0, 1.0, 1), ('b', 1.0, 1.0, 1)]
        """
        options = Options.from_arguments(locals())
        return score_report(self._source, y_true, y_score, options)

    @public
    def curve(
        self,
        y_true: Columns,
        y_score: Scores,
        *,
        thresholds: Thresholds = None,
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
        """Any label metric at each threshold, from the highest threshold down.

        Columns: the slice keys, `label` if several classes are scored, `threshold, tp, fp, fn, tn`,
        and the metrics (`precision, recall, fpr`). `thresholds` is every distinct score by default.
        A list, or a number of evenly spaced thresholds from 0 to 1, streams in constant memory.

        >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]})
        >>> df.clf.curve("y", "s", metrics="recall").rows()
        [(0.9, 1, 0, 1, 1, 0.5), (0.6, 2, 1, 0, 0, 1.0)]
        """
        options = Options.from_arguments(locals())
        return curve(self._source, y_true, y_score, thresholds, options)

    @public
    def best_threshold(
        self,
        y_true: Columns,
        y_score: Scores,
        *,
        maximize: Goal | None = None,
        minimize: Goal | None = None,
        where: pl.Expr | str | None = None,
        thresholds: Thresholds = None,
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
        """The row of `curve` that best meets a goal (by default the highest F1), for each slice.

        Columns: those of `curve`, and the metrics that the goal and `where` read. They are metric
        names, expressions or SQL. A slice that cannot meet `where` has a null threshold.
        Intervals are wider than those of `curve`, so that they still hold after the search.

        >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.5, 0.1]})
        >>> df.clf.best_threshold("y", "s", minimize="5 * fn + fp")["threshold"].item()
        0.5
        """
        options = Options.from_arguments(locals())
        choice = Choice.from_arguments(maximize, minimize, where)
        return best_threshold(self._source, y_true, y_score, choice, thresholds, options)

    @public
    def calibration(
        self,
        y_true: Columns,
        y_score: Scores,
        *,
        bins: int | Numbers = 10,
        strategy: Strategy = "uniform",
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float | None = None,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Mean score against observed rate, one row for each slice and bin that holds rows.

        Columns: the slice keys, `label` if several classes are scored, `bin_low, bin_high, n,
        mean_score, observed`. `bins` is a number or the edges; bins close on the right.

        >>> df = pl.DataFrame({"y": [0, 1, 1], "s": [0.1, 0.5, 0.9]})
        >>> df.clf.calibration("y", "s", bins=2)["observed"].to_list()
        [0.5, 1.0]
        """
        options = Options.from_arguments(locals())
        return calibration(self._source, y_true, y_score, bins, strategy, options)
