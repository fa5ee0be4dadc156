"""Methods that compare: groups, slices, models and times."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.methods.compare import Models, compare, leaderboard
from polars_clfmetrics.methods.explain_change import explain_change
from polars_clfmetrics.methods.fairness import Reference, disparity, fairness
from polars_clfmetrics.methods.monitor import Watch, monitor
from polars_clfmetrics.methods.require import require
from polars_clfmetrics.methods.windows import Duration, Time
from polars_clfmetrics.methods.worst_slices import Settings, worst_slices
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.namespace.base import AnyFrame, Namespace, explained, public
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


class ComparingMethods(Namespace[AnyFrame]):
    @public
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
        roles = Roles(
            y_true, [Model.from_either(y_pred, y_score)], as_list(groups), needs_truth=False
        )
        return fairness(self._source, roles, reference, min_size, options)

    @public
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
        roles = Roles(
            y_true, [Model.from_either(y_pred, y_score)], as_list(groups), needs_truth=False
        )
        return disparity(self._source, roles, min_size, options)

    @public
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
        roles = Roles(y_true, [Model.from_either(y_pred, y_score)], features=as_list(features))
        settings = Settings(depth, min_size, top, alpha)
        return worst_slices(self._source, roles, settings, options)

    @public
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

    @explained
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

    @public
    def leaderboard(
        self,
        y_true: Columns,
        models: Models,
        *,
        by: Columns | None = None,
        margins: bool = False,
        metrics: Metrics | None = "accuracy",
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Many models on the same rows, best first, one row for each slice, metric and model.

        Columns: the slice keys, `metric, model, n, value, rank, difference, could_be_best`, with
        `_low` and `_high` after `value`, `rank` and `difference`. The difference is to the leader.
        `could_be_best` is false only for a model that another beats by more than chance allows.

        `models` is a list of columns, a selector, or a mapping from a name to whatever `y_pred`
        takes. With a score metric, the columns are scores, as `y_score` takes them.

        >>> df = pl.DataFrame({"y": [1] * 10, "a": [1] * 9 + [0], "b": 1, "c": [1] + [0] * 9})
        >>> board = df.clf.leaderboard("y", ["a", "b", "c"])
        >>> board.select("model", "value", "rank", "could_be_best").rows()
        [('b', 1.0, 1, True), ('a', 0.9, 2, True), ('c', 0.1, 3, False)]
        """
        options = Options.from_arguments(locals())
        return leaderboard(self._source, y_true, models, options)

    @public
    def monitor(
        self,
        y_true: Columns | None,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
        time: Column,
        every: Duration,
        period: Duration | None = None,
        reference_period: tuple[Time, Time],
        until: Time | None = None,
        alpha: float = 0.05,
        horizon: int = 30,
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
        """Metrics over time against a reference period, one row for each slice, metric and window.

        Columns: the slice keys, `window, metric, n, value, is_reference, expected, alert, smoothed,
        sustained`, with `_low` and `_high` after `value` and `expected`. `window` is its start.

        `every` and `period` lay windows over `time` as they do in `group_by_dynamic`.
        `reference_period` is a start and an end, the end left out. `alert` is true where a window
        is worse than the reference allows, given its size and its weekday or hour. `smoothed` is
        an exponentially weighted mean of the recent windows, and `sustained` is true where that is
        worse than the reference allows; one bad window does not set it. Each is null for a window
        that could not be checked. For each, `alpha` is the chance of any false one in `horizon`
        windows in a row, over all metrics and slices.

        The metrics are by default accuracy, with precision, recall and selection rate if there is
        a positive class, and otherwise macro F1. With `y_true=None` it watches the selection rate
        of `y_pred`, and the `mean_score` and `psi` (population stability index) of `y_score`.

        >>> day = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 1, 12), eager=True)
        >>> df = pl.DataFrame({"day": day, "p": [1] * 11 + [0], "y": 1, "n": 500})
        >>> found = df.clf.monitor(
        ...     "y", "p", time="day", every="1d", reference_period=("2024-01-01", "2024-01-09"),
        ...     metrics="accuracy", count="n",
        ... )
        >>> found.filter("alert").select("window", "value", "expected").rows()
        [(datetime.date(2024, 1, 12), 0.0, 1.0)]
        """
        options = Options.from_arguments(locals())
        watch = Watch(time, every, period, reference_period, alpha, horizon, until)
        return monitor(self._source, y_true, Model.from_either(y_pred, y_score), watch, options)

    @public
    def explain_change(
        self,
        y_true: Columns | None,
        y_pred: Columns | None = None,
        *,
        y_score: Scores | None = None,
        after: pl.Expr | str,
        features: Columns,
        metric: str | Metric | None = None,
        by: Columns | None = None,
        margins: bool = False,
        labels: Labels | None = None,
        positive: Any = None,
        weight: Column | None = None,
        count: Column | None = None,
        nulls: Nulls = "raise",
        confidence: float = 0.95,
        cluster: Columns | None = None,
        method: Inference = "auto",
    ) -> AnyFrame:
        """Where a change in a metric came from, one row for each slice, feature and value.

        Columns: the slice keys, `feature, value, share_before, share_after, before, after, mix,
        within, within_low, within_high`. The rows that did the most harm come first.

        `after` is an expression or SQL that selects the later rows. `mix` is the change that comes
        from the value's share of the rows, and `within` that from the metric among them. For each
        feature they sum to the whole change. Numbers and dates are cut into ten ranges.
        `metric` is a proportion or a mean loss, and by default accuracy.

        >>> df = pl.DataFrame({"new": [False, True] * 2, "app": [*"aabb"], "p": [1, 1, 1, 0]})
        >>> found = df.with_columns(y=1).clf.explain_change("y", "p", after="new", features="app")
        >>> found.select("value", "mix", "within").rows()
        [('b', 0.0, -0.5), ('a', 0.0, 0.0)]
        """
        options = Options.from_arguments(locals())
        model = Model.from_either(y_pred, y_score)
        return explain_change(self._source, y_true, model, after, as_list(features), options)
