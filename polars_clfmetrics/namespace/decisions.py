"""Methods that choose among models, and watch one over time."""

from typing import Any

import polars as pl

from polars_clfmetrics.inference.estimate import Inference
from polars_clfmetrics.inputs.columns import Model
from polars_clfmetrics.methods.compare import Models, leaderboard
from polars_clfmetrics.methods.explain_change import explain_change
from polars_clfmetrics.methods.monitor import Watch, monitor
from polars_clfmetrics.methods.windows import Duration, Time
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


class DecisionMethods(Namespace[AnyFrame]):
    @explains_refusals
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

    @explains_refusals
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
        alpha: float = 0.05,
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

        Columns: the slice keys, `window, metric, n, value, is_reference, expected, alert`, with
        `_low` and `_high` after `value` and `expected`. `window` is the window's start.

        `every` and `period` lay windows over `time` as they do in `group_by_dynamic`.
        `reference_period` is a start and an end, the end left out. `alert` is true where a window
        is worse than noise and the reference's own variation allow, and `alpha` is the chance of
        any false alert in the call. A window without rows has a null value and a null alert.

        The metrics are by default accuracy, with precision, recall and selection rate if there is
        a positive class, and otherwise macro F1. With `y_true=None` it watches the selection rate.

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
        watch = Watch(time, every, period, reference_period, alpha)
        return monitor(self._source, y_true, Model.of(y_pred, y_score), watch, options)

    @explains_refusals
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
        model = Model.of(y_pred, y_score)
        return explain_change(self._source, y_true, model, after, as_list(features), options)
