"""Metrics that follow from a few sums in each group. They stream, and slide along a window.

They serve the metric expressions, and `summary`'s shortcut for mean losses.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide
from polars_clfmetrics.evaluation.classes import as_classes, choose_positive, find_classes
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.confusion.table import View, pooled_counts
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts
from polars_clfmetrics.inputs.checks import check_stored_counts, check_total_rows
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.labels import LabelColumns, is_score
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import Reads
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.tables import filled
from polars_clfmetrics.reserved import SHARED
from polars_clfmetrics.values import as_literal, as_series, is_text

_ONE = SHARED + "one"

# The aggregates of a batch of groups, and a function from them to a figure for each group.
Aggregates: TypeAlias = Sequence[pl.Series]
Figure: TypeAlias = Callable[[Aggregates], Array]


@dataclass
class Totals:
    """The aggregates that a metric asks of each group.

    Each method adds some to `exprs`, and returns the function that reads them once they are known.
    """

    reduction: Reduction
    # True in each row. It is given when an input may be one value, which alone would be one row.
    every_row: pl.Expr | None
    # The number of rows, where they may be more than the 2³² that Polars' own length holds.
    length: pl.Expr | None = None
    exprs: list[pl.Expr] = field(default_factory=list)

    @property
    def inputs(self) -> Inputs:
        return self.reduction.inputs

    @property
    def measures(self) -> Mapping[str, pl.Expr]:
        return self.inputs.weights.columns

    def add(self, aggregate: pl.Expr) -> Callable[[Aggregates], pl.Series]:
        index = len(self.exprs)
        self.exprs.append(aggregate)
        return lambda aggregates: aggregates[index]

    def kept(self, flag: pl.Expr | None) -> pl.Expr | None:
        """The flag, but false in the rows that do not count. None stands for every row."""
        flags = [] if flag is None else [flag]
        if self.inputs.options.nulls == "drop":
            flags += [check.expr.is_not_null() for check in self.reduction.all_checks]
        if "n" in self.measures:
            flags.append(self.measures["n"] > 0)
        if self.every_row is not None:
            flags.append(self.every_row)
        return pl.all_horizontal(flags) if flags else None

    def count(self, flag: pl.Expr | None = None) -> Figure:
        """How many of the rows that count have the flag."""
        return self._rows(self.kept(flag))

    def weight(self, flag: pl.Expr | None = None) -> Figure:
        """What those rows weigh."""
        weight = self.measures.get("weight")
        if weight is None:
            return self.count(flag)
        weighs = self.kept(weight > 0 if flag is None else flag & (weight > 0))
        total, rows = self.add(_where(weighs, weight).sum()), self._rows(weighs)
        # A sliding sum keeps a trace of the rows that have left it, so a zero needs the count.
        return lambda aggregates: np.where(rows(aggregates) > 0, total(aggregates).to_numpy(), 0)

    def sum(self, values: pl.Expr) -> Figure:
        total = self.add(_where(self.kept(None), values).sum())
        return lambda aggregates: total(aggregates).to_numpy()

    def checks(self) -> Callable[[Aggregates], None]:
        """Refuse the values that `Reduction.clean` refuses."""
        faulty, missing = [], []
        for value_check in self.reduction.all_checks:
            if value_check.fault:
                faulty.append(
                    (value_check.refuse_faulty, self._rows(self._in_every_row(~value_check.expr)))
                )
            if value_check.refuses_nulls(self.inputs.options.nulls):
                missing.append((value_check.refuse_missing, self._nulls(value_check.expr)))
        weight = self.weight() if "weight" in self.measures else None

        def check(aggregates: Aggregates) -> None:
            for refuse, rows in faulty + missing:
                refuse(int(rows(aggregates).sum()))
            if weight is not None:
                self.inputs.weights.check_total(weight(aggregates).max(initial=0))

        return check

    def _rows(self, flag: pl.Expr | None) -> Figure:
        if "n" in self.measures:
            total = self.add(_where(flag, self.measures["n"]).sum())
        elif flag is not None:
            total = self.add(flag.sum())
        else:
            total = self.add(
                self.inputs.labels.truth.expr.len() if self.length is None else self.length
            )

        def read(aggregates: Aggregates) -> Array:
            if "n" in self.measures:
                check_total_rows(max(total(aggregates), default=0))
            return total(aggregates).cast(pl.Int64).to_numpy()

        return read

    def _nulls(self, column: pl.Expr) -> Figure:
        if "n" in self.measures or self.every_row is not None:
            return self._rows(self._in_every_row(column.is_null()))
        nulls = self.add(column.null_count())  # which reads no values
        return lambda aggregates: nulls(aggregates).to_numpy()

    def _in_every_row(self, flag: pl.Expr) -> pl.Expr:
        return flag if self.every_row is None else flag & self.every_row


def _where(flag: pl.Expr | None, values: pl.Expr) -> pl.Expr:
    return values if flag is None else pl.when(flag).then(values).otherwise(0)


def from_sums(
    inputs: Inputs,
    every_row: pl.Expr | None,
    metric: Metric,
    dtype: pl.DataType,
    length: pl.Expr | None = None,
) -> pl.Expr:
    totals = Totals(for_metrics([metric], inputs), every_row, length)
    value = _FROM_SUMS[metric.reads, metric.view](totals, metric)
    rows, check_values = totals.count(), totals.checks()
    check_classes = _class_checks(totals, metric, rows)

    def evaluate(aggregates: Aggregates) -> pl.Series:
        check_values(aggregates)
        check_classes(aggregates)
        column = filled(metric.name, value(aggregates), inputs.options.zero_division)
        return column.cast(dtype).scatter(np.flatnonzero(rows(aggregates) == 0), None)

    return pl.map_batches(totals.exprs, evaluate, dtype, is_elementwise=True)


def _mean_loss(totals: Totals, metric: Metric) -> Figure:
    (loss,) = totals.reduction.sums.values()
    total, weight = totals.sum(loss), totals.weight()

    def read(aggregates: Aggregates) -> Array:
        whole = weight(aggregates)
        return np.where(whole > 0, divide(total(aggregates), whole).clip(*metric.bounds), np.nan)

    return read


def _of_rows(totals: Totals, metric: Metric) -> Figure:
    is_right = pl.Expr.eq_missing(*_comparable(totals.inputs.labels))
    sums = {"right": totals.weight(is_right), "wrong": totals.weight(~is_right)}
    return lambda known: metric.value(Outcomes({k: x(known) for k, x in sums.items()}, view="rows"))


def _of_one_class(totals: Totals, metric: Metric) -> Figure:
    counts = _class_counts(totals, [_positive(totals.inputs.labels)])
    return lambda aggregates: metric.value(Outcomes(counts(aggregates)))


def _of_pooled_classes(totals: Totals, metric: Metric) -> Figure:
    counts = _class_counts(totals, _listed(totals.inputs.labels))
    return lambda known: metric.value(
        Outcomes(pooled_counts(counts(known), len(known[0])), view="micro")
    )


def _class_average(totals: Totals, metric: Metric) -> Figure:
    counts = _class_counts(totals, _listed(totals.inputs.labels))
    table = partial(Outcomes, zero_division=totals.inputs.options.zero_division, view="shown")
    return lambda known: metric.value(table(counts(known), slices=len(known[0])))


_FROM_SUMS: dict[tuple[Reads, View], Callable[[Totals, Metric], Figure]] = {
    ("losses", "class"): _mean_loss,
    ("cells", "rows"): _of_rows,
    ("cells", "class"): _of_one_class,
    ("cells", "micro"): _of_pooled_classes,
    ("cells", "shown"): _class_average,
}


def _class_counts(totals: Totals, classes: Sequence[object]) -> Callable[[Aggregates], Counts]:
    """A row for each class and group, as in the view `shown`."""
    labels = totals.inputs.labels
    columns, literals = _comparable(labels), (as_literal(c, labels.dtype) for c in classes)
    by_class = [_outcomes(totals, *(c.eq_missing(label) for c in columns)) for label in literals]

    def read(aggregates: Aggregates) -> Counts:
        counts = np.hstack([outcomes(aggregates) for outcomes in by_class])
        ids = np.tile(np.arange(len(aggregates[0])), len(classes))
        return {
            "slice": ids,
            "copies": np.ones(len(ids)),
            **dict(zip(OUTCOMES, counts, strict=True)),
        }

    return read


def _outcomes(totals: Totals, true: pl.Expr, said: pl.Expr) -> Figure:
    """tp, fp, fn and tn of one class, shaped (outcome, group)."""
    if "weight" in totals.measures:  # a difference of weights could drown light rows
        flags = true & said, ~true & said, true & ~said, ~true & ~said
        sums = [totals.weight(flag) for flag in flags]
        return lambda aggregates: np.array([total(aggregates) for total in sums])
    counts = [totals.count(flag) for flag in (true & said, said, true, None)]

    def read(aggregates: Aggregates) -> Array:
        tp, predicted, positives, rows = (count(aggregates) for count in counts)
        return np.array([tp, predicted - tp, positives - tp, rows - positives - predicted + tp])

    return read


def _class_checks(totals: Totals, metric: Metric, rows: Figure) -> Callable[[Aggregates], None]:
    """Check the classes as the frame method does, on a few that stand for them all."""
    labels = totals.inputs.labels
    options, dtype = labels.options, labels.dtype
    scores = {
        role: totals.count(is_score(field.expr))
        for role, field in labels.fields.items()
        if field.dtype.is_float() or field.dtype.is_decimal()
    }
    checks_spelling = is_text(dtype) and options.labels is None and len(labels.roles) > 1
    columns = _comparable(labels)
    kept = totals.kept(None)
    if kept is not None and (options.nulls == "drop" or options.count is not None):
        columns = [pl.when(kept).then(column) for column in columns]

    # The ends show a second class. With a zero, they tell 0/1 from -1/1 and from anything else.
    telling = [] if options.positive is None else [_positive(labels)]
    if metric.is_for_one_class and not telling and dtype != pl.Boolean:
        telling = [0]
    having = {
        label: totals.count(pl.any_horizontal(c == as_literal(label, dtype) for c in columns))
        for label in telling
    }
    ends = [
        [totals.add(column.min()), totals.add(column.max())]
        for column in (columns if telling or checks_spelling else [])
    ]
    agreeing = totals.count(columns[0] == columns[1]) if checks_spelling else None

    def check(aggregates: Aggregates) -> None:
        for role, count in scores.items():
            labels.refuse_scores(role, int(count(aggregates).sum()))
        seen = [pl.concat([end(aggregates) for end in pair]).unique() for pair in ends]
        if agreeing is not None and not agreeing(aggregates).any():
            labels.refuse_near_misses(seen[0], seen[1], "y_pred", int(rows(aggregates).sum()))
        if telling:
            present = as_series(
                [label for label in telling if having[label](aggregates).any()], dtype
            )
            find_classes([*seen, present], options.labels, options.positive)[0].code_of()

    return check


def _comparable(labels: LabelColumns) -> list[pl.Expr]:
    """The label columns, in the dtype that they share."""

    def cast(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype == labels.dtype:
            return column
        # Not strict, so that an infinite score lives to be reported as one.
        return (column.cast(pl.String) if is_text(dtype) else column).cast(
            labels.dtype, strict=False
        )

    return [cast(field.expr, field.dtype) for field in labels.fields.values()]


def _listed(labels: LabelColumns) -> list[object]:
    return as_classes("labels", labels.options.labels or [], labels.dtype)


def _positive(labels: LabelColumns) -> object:
    return choose_positive(labels.options.positive, [], _listed(labels), labels.dtype)


def is_one_sum(inputs: Inputs, metrics: Sequence[Metric]) -> bool:
    """Whether `summed` can give a frame's summary."""
    options, available = inputs.options, inputs.available("y_pred")
    others = options.by, options.count, options.confidence, options.labels
    return (
        all(metric.reads_scores and metric.is_summed(0) for metric in metrics)
        and not (
            available.predictions
            or available.class_scores
            or available.multilabel
            or options.margins
        )
        and all(option is None for option in others)
        and options.nulls == "raise"
        and all(expr.meta.is_column() for _, expr in inputs.roles.named(options))
    )


def summed(frame: pl.LazyFrame, inputs: Inputs, metrics: Sequence[Metric]) -> pl.LazyFrame:
    """Mean losses as plain sums. Grouping the rows by class takes two to four times as long."""
    read = [expr.meta.output_name() for _, expr in inputs.roles.named(inputs.options)]
    check_stored_counts(frame.collect_schema(), read)
    n = pl.col(_ONE).sum()
    values = {m.name: from_sums(inputs, None, m, pl.Float64(), n) for m in metrics}
    table = frame.with_columns(pl.lit(1, pl.Int64).alias(_ONE)).select(n=n, **values)
    # The optimizer pushes nothing through map_batches, so later steps cannot skip a check.
    return table.map_batches(lambda row: row.filter(pl.col("n") > 0))
