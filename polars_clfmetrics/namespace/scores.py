"""Methods on scores.

`y_score` is one column (binary), a mapping from class to column, or an Array or List column whose
positions `labels` names. A row is predicted positive when its score is at least the threshold.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_clfmetrics.namespace.base import Namespace, explains_refusals
from polars_clfmetrics.options import (
    Column,
    Columns,
    Frame,
    Labels,
    Metrics,
    Nulls,
    Options,
    Scores,
)
from polars_clfmetrics.scores import calibration, curve, summary
from polars_clfmetrics.scores.calibration import Strategy
from polars_clfmetrics.scores.curve import Goal, Thresholds


class ScoreMethods(Namespace[Frame]):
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
    ) -> Frame:
        """Threshold-free metrics, one row for each slice.

        Columns: the slice keys, `n, roc_auc, average_precision`, or their `_macro` forms when
        several classes are scored. `confidence` adds DeLong's interval to ROC AUC.

        >>> df = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.3] * 4})
        >>> df.clf.score_summary("y", "s").rows()
        [(4, 0.5, 0.25)]
        """
        return summary.score_summary(self._frame, y_true, y_score, Options.pick(locals()))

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
    ) -> Frame:
        """Threshold-free metrics of each scored class against the rest, a row for each slice too.

        Columns: the slice keys, `label, roc_auc, average_precision, support`.

        >>> df = pl.DataFrame({"y": ["a", "b"], "s": [[0.8, 0.2], [0.4, 0.6]]})
        >>> df.clf.score_report("y", "s", labels=["a", "b"]).rows()
        [('a', 1.0, 1.0, 1), ('b', 1.0, 1.0, 1)]
        """
        return summary.score_report(self._frame, y_true, y_score, Options.pick(locals()))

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
        seed: int = 0,
    ) -> Frame:
        """Any label metric at each threshold, from the highest threshold down.

        Columns: the slice keys, `label` if several classes are scored, `threshold, tp, fp, fn, tn`,
        and the metrics (`precision, recall, fpr`). `thresholds` is every distinct score by default.
        A list, or a number of evenly spaced thresholds from 0 to 1, streams in constant memory.

        >>> df = pl.DataFrame({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]})
        >>> df.clf.curve("y", "s", metrics="recall").rows()
        [(0.9, 1, 0, 1, 1, 0.5), (0.6, 2, 1, 0, 0, 1.0)]
        """
        return curve.curve(self._frame, y_true, y_score, thresholds, Options.pick(locals()))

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
        seed: int = 0,
    ) -> Frame:
        """The row of `curve` that best meets a goal (by default the highest F1), for each slice.

        Columns: those of `curve`, and the metrics that the goal and `where` read. They are metric
        names, expressions or SQL. A slice that cannot meet `where` has a null threshold.

        >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.5, 0.1]})
        >>> df.clf.best_threshold("y", "s", minimize="5 * fn + fp")["threshold"].item()
        0.5
        """
        options, choice = Options.pick(locals()), curve.Choice.of(maximize, minimize, where)
        return curve.best_threshold(self._frame, y_true, y_score, choice, thresholds, options)

    @explains_refusals
    def calibration(
        self,
        y_true: Columns,
        y_score: Scores,
        *,
        bins: int | Sequence[float] = 10,
        strategy: Strategy = "uniform",
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float | None = None,
    ) -> Frame:
        """Mean score against observed rate, one row for each slice and bin that holds rows.

        Columns: the slice keys, `label` if several classes are scored, `bin_low, bin_high, n,
        mean_score, observed`. `bins` is a number or the edges; bins close on the right.

        >>> df = pl.DataFrame({"y": [0, 1, 1], "s": [0.1, 0.5, 0.9]})
        >>> df.clf.calibration("y", "s", bins=2)["observed"].to_list()
        [0.5, 1.0]
        """
        options = Options.pick(locals())
        return calibration.calibration(self._frame, y_true, y_score, bins, strategy, options)
