"""Methods on scores.

`y_score` is one column (binary), a mapping from class to column, or an Array or List column whose
positions `labels` names. A row is predicted positive when its score is at least the threshold.
"""

from typing import Any

import polars as pl

from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.methods.best_threshold import Choice, Goal, best_threshold
from polars_clfmetrics.methods.calibration import Strategy, calibration
from polars_clfmetrics.methods.curve import Thresholds, curve
from polars_clfmetrics.methods.report import score_report
from polars_clfmetrics.methods.summary import score_summary
from polars_clfmetrics.namespace.base import AnyFrame, Namespace, explains_refusals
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


class ScoreMethods(Namespace[AnyFrame]):
    @explains_refusals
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

    @explains_refusals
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

    @explains_refusals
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

    @explains_refusals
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
        choice = Choice.of(maximize, minimize, where)
        return best_threshold(self._source, y_true, y_score, choice, thresholds, options)

    @explains_refusals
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
