"""`counts`, `report` and `summary`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.counting.columns import Selection
from polars_clfmetrics.counting.group import count, finish
from polars_clfmetrics.counting.labels import LabelColumns
from polars_clfmetrics.counting.slices import in_runs, per_slice
from polars_clfmetrics.errors import InputError, check_limit
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.options import Columns, Frame, Options
from polars_clfmetrics.tables.estimate import metric_columns
from polars_clfmetrics.tables.evaluate import check_label_metrics
from polars_clfmetrics.tables.tally import MOST_RESULT_ROWS, Tally

HEADLINE = ("precision", "recall", "f1")


def report(frame: Frame, y_true: Columns, y_pred: Columns, options: Options) -> Frame:
    metrics = per_class(options.metrics_or(*HEADLINE), "summary")
    support = [metric for metric in metrics if metric.name == "support"]
    if not support:
        metrics += per_class(find_metrics("support"), "summary")
    elif not support[0].computes("support"):
        raise _name_taken("support")

    def table(tally: Tally) -> pl.DataFrame:
        slice_ids, codes = tally.shown_classes()
        label = tally.classes.values[codes].alias("label")
        return result(slice_ids, label, *metric_columns(tally, metrics, options))

    labels = read_labels(frame, {"y_true": y_true, "y_pred": y_pred}, options)
    return from_tallies(frame, labels, metrics, with_every_class(table))


def summary(frame: Frame, y_true: Columns, y_pred: Columns, options: Options) -> Frame:
    averages = [f"{name}_{average}" for average in ("macro", "weighted") for name in HEADLINE]
    metrics = options.metrics_or("accuracy", *(averages if options.positive is None else HEADLINE))

    def table(tally: Tally) -> pl.DataFrame:
        n = pl.Series("n", tally.total(tally.n))
        return result(np.arange(len(n)), n, *metric_columns(tally, metrics, options))

    labels = read_labels(frame, {"y_true": y_true, "y_pred": y_pred}, options)
    return from_tallies(frame, labels, metrics, table)


def counts(
    frame: Frame, y_true: Columns, y_pred: Columns, options: Options, groups: Columns | None = None
) -> Frame:
    selection = Selection.start(frame, options, groups=groups, squares=True)
    labels = LabelColumns.add(selection, {"y_true": y_true, "y_pred": y_pred})
    return finish(count(labels.selection.read(frame)), labels.counts_table)


def read_labels(frame: Frame, columns: Mapping[str, Columns], options: Options) -> LabelColumns:
    return LabelColumns.add(Selection.start(frame, options), columns)


def from_tallies(
    frame: Frame,
    labels: LabelColumns,
    metrics: Sequence[Metric],
    table: Callable[[Tally], pl.DataFrame],
    then: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table,
) -> Frame:
    """The road that every label method takes: count, check, encode, and tabulate each slice."""
    check_label_metrics(metrics, multilabel=labels.multilabel)

    def derive(counted: pl.DataFrame) -> pl.DataFrame:
        cells, classes = labels.encode(
            labels.clean(counted), positive=any(m.is_binary for m in metrics)
        )
        selection = labels.selection
        return then(per_slice(cells, counted, selection, lambda s: table(Tally(cells, s, classes))))

    return finish(labels.count(frame), derive)


def with_every_class(table: Callable[[Tally], pl.DataFrame]) -> Callable[[Tally], pl.DataFrame]:
    """For a table that shows each class in `labels` in every slice, whether it occurs or not."""

    def tabulate(tally: Tally) -> pl.DataFrame:
        classes = tally.classes
        size = tally.slices.size * classes.listed
        check_limit(size, MOST_RESULT_ROWS, "rows", "pass fewer `labels` or slices")
        return in_runs(
            tally.cells,
            tally.slices,
            classes.listed,
            lambda cells, slices: table(Tally(cells, slices, classes, has_every_class=True)),
        )

    return tabulate


def per_class(metrics: Sequence[Metric], elsewhere: str) -> list[Metric]:
    for metric in metrics:
        if metric.is_averaged or metric.scope in ("rows", "matrix") or metric.needs == "classes":
            raise InputError(f"{metric.name!r} describes a slice, not a class; use {elsewhere}")
    return [replace(metric, per_class=True) for metric in metrics]


def result(slice_ids: Array, *columns: pl.Series) -> pl.DataFrame:
    names = ["slice", *(column.name for column in columns)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise _name_taken(taken[0])
    return pl.DataFrame([pl.Series("slice", slice_ids), *columns])


def _name_taken(name: str) -> InputError:
    return InputError(f"the metric {name!r} has the name of a result column; rename it")
