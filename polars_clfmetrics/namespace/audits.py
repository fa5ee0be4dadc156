"""Methods that audit a model."""

from typing import Any

import polars as pl

from polars_clfmetrics.audit import compare, disparity, fairness, require, worst
from polars_clfmetrics.audit.fairness import Reference
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.namespace.base import Namespace, explains_refusals
from polars_clfmetrics.options import Column, Columns, Frame, Labels, Metrics, Nulls, Options


class AuditMethods(Namespace[Frame]):
    @explains_refusals
    def fairness(
        self,
        y_true: Columns | None,
        y_pred: Columns,
        *,
        groups: Columns,
        reference: Reference = "largest",
        min_size: float = 0,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        seed: int = 0,
    ) -> Frame:
        """Each group beside a reference, one row for each slice, group and metric.

        Columns: the keys, `metric, n, value, is_reference, is_small, difference, ratio, p_value,
        p_adjusted`, with `_low` and `_high` after `value`, `difference` and `ratio`.

        `reference` is `"largest"`, `"highest"`, `"overall"` or a mapping such as `{"sex": "M"}`.
        The null group and groups under `min_size` (rows, or a share) are never the reference.
        Groups are compared within each slice of `by`, and `margins` rolls up `groups`.
        With `y_true=None` only selection rates are audited.

        >>> df = pl.DataFrame({"g": list("aabb"), "hired": [1, 0, 1, 0], "n": [60, 40, 75, 25]})
        >>> audit = df.clf.fairness(None, "hired", groups="g", reference="highest", count="n")
        >>> audit.select("g", "value", "ratio").rows()
        [('a', 0.6, 0.8), ('b', 0.75, 1.0)]
        """
        options = Options.pick(locals())
        return fairness.fairness(self._frame, y_true, y_pred, groups, reference, min_size, options)

    @explains_refusals
    def disparity(
        self,
        y_true: Columns | None,
        y_pred: Columns,
        *,
        groups: Columns,
        min_size: float = 0,
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
    ) -> Frame:
        """The widest gap between groups, one row for each slice and fairness criterion.

        Columns: the slice keys, `criterion, difference, ratio, lowest, highest, groups_used,
        groups_left_out`. The null group, groups under `min_size` and groups whose rate is
        undefined are left out. With fewer than two left, the gap is null.

        >>> df = pl.DataFrame({"g": list("aabb"), "y": [1, 0, 1, 1], "p": [1, 0, 1, 0]})
        >>> df.clf.disparity("y", "p", groups="g").select("criterion", "difference").row(1)
        ('equal_opportunity', 0.5)
        """
        options = Options.pick(locals())
        return disparity.disparity(self._frame, y_true, y_pred, groups, min_size, options)

    @explains_refusals
    def worst_slices(
        self,
        y_true: Columns,
        y_pred: Columns,
        *,
        features: Columns,
        metric: str | Metric = "accuracy",
        depth: int = 2,
        min_size: float = 30,
        top: int = 10,
        alpha: float = 0.05,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        seed: int = 0,
    ) -> pl.DataFrame:
        """Slices of up to `depth` conditions that are significantly worse, worst first. Collects.

        Columns: `slice, n, value, value_low, value_high, rest, difference, p_adjusted`. `slice` is
        a predicate for `pl.sql_expr`, and `rest` is the metric on all other rows.

        >>> df = pl.DataFrame({"city": ["Oslo", "Lima"] * 50, "y": 1, "p": [1, 0] * 50})
        >>> df.clf.worst_slices("y", "p", features="city").select("slice", "value").rows()
        [('"city" = \\'Lima\\'', 0.0)]
        """
        options, limits = Options.pick(locals()), worst.Limits(depth, min_size, top, alpha)
        return worst.worst_slices(self._frame, y_true, y_pred, features, metric, limits, options)

    @explains_refusals
    def compare(
        self,
        y_true: Columns,
        baseline: Columns,
        candidate: Columns,
        *,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        seed: int = 0,
    ) -> Frame:
        """Two models on the same rows, one row for each slice and metric (by default accuracy).

        Columns: the slice keys, `metric, n, baseline, candidate, difference, difference_low,
        difference_high, p_value, p_adjusted`. The difference is candidate minus baseline.
        For `roc_auc`, pass the two models' scores.

        >>> df = pl.DataFrame({"y": [1] * 8, "old": [1, 1, 0, 0, 0, 0, 0, 0], "new": 1})
        >>> df.clf.compare("y", "old", "new").select("difference", "p_value").row(0)
        (0.75, 0.03125)
        """
        return compare.compare(self._frame, y_true, baseline, candidate, Options.pick(locals()))

    def require(
        self, *conditions: pl.Expr | str, where: pl.Expr | str | None = None
    ) -> pl.DataFrame:
        """This table, if every row meets every condition; otherwise `RequirementError`. Collects.

        Conditions are expressions or SQL. A null, a NaN or a table without rows fails.
        `where` selects the rows to check, and fails if it selects none or names an absent value.

        >>> table = pl.DataFrame({"label": ["spam", "ham"], "recall": [0.9, 0.7]})
        >>> table.clf.require("recall >= 0.8", where="label = 'spam'").height
        2
        """
        return require.require(collected(self._frame), conditions, where)
