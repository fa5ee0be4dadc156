"""Methods that audit a model."""

from typing import Any

import polars as pl

from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.methods.compare import compare
from polars_clfmetrics.methods.disparity import disparity
from polars_clfmetrics.methods.fairness import Reference, fairness
from polars_clfmetrics.methods.require import require
from polars_clfmetrics.methods.worst_slices import Settings, worst_slices
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.namespace.base import AnyFrame, Namespace, explains_refusals
from polars_clfmetrics.options import (
    Column,
    Columns,
    Labels,
    Metrics,
    Nulls,
    Options,
    Scores,
    as_list,
)
from polars_clfmetrics.sources.frames import collected


class AuditMethods(Namespace[AnyFrame]):
    @explains_refusals
    def fairness(
        self,
        y_true: Columns | None,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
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
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Each group beside a reference, one row for each slice, group and metric.

        Columns: the keys, `metric, n, value, is_reference, is_small, difference, ratio, p_value,
        p_adjusted`, with `_low` and `_high` after `value`, `difference` and `ratio`.

        `reference` is `"largest"`, `"highest"`, `"overall"` or a mapping such as `{"sex": "M"}`.
        The null group and groups under `min_size` (rows, or a share) are never the reference.
        Groups are compared within each slice of `by`, and `margins` rolls up `groups`.
        With `y_true=None` only selection rates are audited.
        With no positive class, each class is set against the rest, and `label` is one more key.

        >>> df = pl.DataFrame({"g": list("aabb"), "hired": [1, 0, 1, 0], "n": [60, 40, 75, 25]})
        >>> audit = df.clf.fairness(None, "hired", groups="g", reference="highest", count="n")
        >>> audit.select("g", "value", "ratio").rows()
        [('a', 0.6, 0.8), ('b', 0.75, 1.0)]
        """
        options = Options.from_arguments(locals())
        roles = Roles(y_true, [Model.of(y_pred, y_score)], as_list(groups), needs_truth=False)
        return fairness(self._source, roles, reference, min_size, options)

    @explains_refusals
    def disparity(
        self,
        y_true: Columns | None,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
        groups: Columns,
        min_size: float = 0,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = None,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float | None = 0.95,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """The widest gap between groups, one row for each slice and fairness criterion.

        Columns: the slice keys, `criterion, difference, ratio, lowest, highest, groups_used,
        groups_left_out, lowest_group, highest_group, difference_low, difference_high, ratio_low,
        ratio_high`. The null group, groups under `min_size` and groups whose rate is
        undefined are left out. With fewer than two left, the gap is null.
        With `metrics`, each criterion is one metric, under its own name.

        >>> df = pl.DataFrame({"g": list("aabb"), "y": [1, 0, 1, 1], "p": [1, 0, 1, 0]})
        >>> df.clf.disparity("y", "p", groups="g").select("criterion", "difference").row(1)
        ('equal_opportunity', 0.5)
        """
        options = Options.from_arguments(locals())
        roles = Roles(y_true, [Model.of(y_pred, y_score)], as_list(groups), needs_truth=False)
        return disparity(self._source, roles, min_size, options)

    @explains_refusals
    def worst_slices(
        self,
        y_true: Columns,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
        features: Columns,
        metric: str | Metric | None = None,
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
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> pl.DataFrame:
        """Slices of up to `depth` conditions that are significantly worse, worst first. Collects.

        Columns: `slice, n, value, value_low, value_high, rest, difference, p_adjusted`. `slice` is
        a predicate for `pl.sql_expr`, and `rest` is the metric on all other rows.
        `metric` is by default accuracy, or ROC AUC where there is no prediction.

        >>> df = pl.DataFrame({"city": ["Oslo", "Lima"] * 50, "y": 1, "p": [1, 0] * 50})
        >>> df.clf.worst_slices("y", "p", features="city").select("slice", "value").rows()
        [('"city" = \\'Lima\\'', 0.0)]
        """
        options = Options.from_arguments(locals())
        roles = Roles(y_true, [Model.of(y_pred, y_score)], features=as_list(features))
        settings = Settings(depth, min_size, top, alpha)
        return worst_slices(self._source, roles, settings, options)

    @explains_refusals
    def compare(
        self,
        y_true: Columns,
        baseline: Scores,
        candidate: Scores,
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
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Two models on the same rows, one row for each slice and metric (by default accuracy).

        Columns: the slice keys, `metric, n, baseline, candidate, difference, difference_low,
        difference_high, p_value, p_adjusted`. The difference is candidate minus baseline.
        With a score metric, pass the two models' scores, as `y_score` takes them.

        >>> df = pl.DataFrame({"y": [1] * 8, "old": [1, 1, 0, 0, 0, 0, 0, 0], "new": 1})
        >>> df.clf.compare("y", "old", "new").select("difference", "p_value").row(0)
        (0.75, 0.03125)
        """
        options = Options.from_arguments(locals())
        return compare(self._source, y_true, baseline, candidate, options)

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
        return require(collected(self._source.rows()), conditions, where)
