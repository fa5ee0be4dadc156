"""`counts` and `confusion_matrix`: the confusion cells, as a long table or a wide one."""

from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.errors import InputError, Message, Method, check_choice, check_limit, refusal
from polars_clfmetrics.evaluation.classes import Classes
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.options import Column, Columns, Options
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import filled
from polars_clfmetrics.reserved import CODE, MEASURES
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import exact_values

Normalize: TypeAlias = Literal["true", "pred", "all"]
MOST_MATRIX_CELLS = 200_000_000
MOST_UNLISTED_CLASSES = 3_000
MISSING, OTHER = "(missing)", "(other)"


def counts(
    source: Source[Out],
    y_true: Columns | None,
    y_pred: Columns,
    options: Options,
    groups: Columns | None = None,
    *,
    needs_truth: bool = True,
) -> Out:
    models = [Model.from_labels(y_pred)]
    roles = Roles(y_true, models, groups, keeps_squares=True, needs_truth=needs_truth)
    return run(source, source.describe(roles, options), Reduction, _cells_table)


def _cells_table(sample: Sample) -> pl.DataFrame:
    labels = sample.inputs.labels
    codes = [CODE + role for role in labels.roles]
    measures = [name for name in MEASURES if name in sample.table]
    cells = sample.table.select(*labels.roles, *measures, *codes, slice=sample.slices.ids)
    if cells["y_true"].dtype == pl.List:
        cells = cells.with_columns(pl.col(*labels.roles, *codes).list.unique().list.sort())
    table = count(cells).sort("slice", *codes, nulls_last=True).drop(codes)
    # Indicators stay indicators, so that a class that is never set is not forgotten.
    if labels.indicated is None:
        return table.cast({role: field.dtype for role, field in labels.fields.items()})
    if isinstance(labels.indicated[0], str):
        return table.with_columns(pl.col(labels.roles).arr.to_struct(list(labels.indicated)))
    return table


def confusion_matrix(
    source: Source[Out],
    y_true: Column,
    y_pred: Column,
    normalize: Normalize | None,
    options: Options,
) -> pl.DataFrame:
    check_choice("normalize", normalize, [None, "true", "pred", "all"])
    inputs = source.describe(Roles(y_true, [Model.from_labels(y_pred)]), options)
    if inputs.labels.multilabel:
        raise InputError(
            "a confusion matrix needs one label a row, and these are multilabel; "
            "use report(metrics=['tp', 'fp', 'fn', 'tn'])"
        )
    return run(source.eager(), inputs, Reduction, partial(_table, normalize), finish=_name_classes)


def _table(normalize: Normalize | None, sample: Sample) -> pl.DataFrame:
    confusion = replace(sample, has_every_class=True).confusion
    classes, slices, weight = confusion.classes, confusion.slices, confusion.units.weight
    truth, pred = confusion.truth.to_numpy(), confusion.pred.to_numpy()
    names, column_of = _columns(classes, truth, pred)
    fixed = ["y_true", *(["grouping"] if sample.options.margins else [])]
    if len({*fixed, *names}) < len(fixed) + len(names):
        fault = "a class has the name of a result column ({}); rename it, or use {}"
        raise refusal(fault, ", ".join([*fixed, MISSING, OTHER]), Method("counts", quoted=True))
    _check_size(slices.size * classes.listed * len(names))
    slice_ids, true_codes = confusion.shown_classes()
    _check_size(size := len(slice_ids) * len(names))

    width, column = classes.missing + 1, column_of[pred]
    shown = truth < (classes.listed or classes.missing)
    row = np.searchsorted(slice_ids * width + true_codes, (slices.ids * width + truth)[shown])
    matrix = sum_by(column[shown] * len(slice_ids) + row, weight[shown], size)
    matrix = matrix.reshape(len(names), len(slice_ids))
    # The totals take in the rows of classes that are not shown, as precision does.
    if normalize == "true":
        matrix = divide(matrix, matrix.sum(axis=0))
    elif normalize == "pred":
        has = column >= 0
        index = column[has] * slices.size + slices.ids[has]
        totals = sum_by(index, weight[has], len(names) * slices.size)
        matrix = divide(matrix, totals.reshape(len(names), slices.size)[:, slice_ids])
    elif normalize == "all":
        matrix = divide(matrix, confusion.units.total(weight)[slice_ids])
    pairs = zip(names, matrix, strict=True)
    columns = [filled(CODE + name, values, confusion.zero_division) for name, values in pairs]
    truths = classes.values.gather(true_codes).alias("y_true")
    return pl.DataFrame([pl.Series("slice", slice_ids), truths, *columns])


def _name_classes(matrix: pl.DataFrame) -> pl.DataFrame:
    """Until the keys are named, the classes have a prefix, as one could be called `slice`."""
    first = matrix.columns.index("y_true") + 1
    keys, names = matrix.columns[:first], [c.removeprefix(CODE) for c in matrix.columns[first:]]
    if taken := [name for name in names if name in keys]:
        raise InputError(f"the slice key {taken[0]!r} has the name of a class; alias the key")
    matrix.columns = [*keys, *names]
    return matrix


def _check_size(cells: int) -> None:
    way_out = Message("use {}, or pass fewer {labels}", Method("counts", quoted=True))
    check_limit(cells, MOST_MATRIX_CELLS, "matrix cells", way_out)


def _columns(classes: Classes, truth: Array, pred: Array) -> tuple[list[str], Array]:
    """The names of the columns that every slice has, and each class's column, or else -1."""
    if classes.listed:
        codes = np.arange(classes.listed)
    else:
        codes = np.setdiff1d(np.concatenate([truth, pred]), [classes.missing])
        way_out = Message(
            "pass the classes to show as {labels}, or use {}", Method("counts", quoted=True)
        )
        check_limit(len(codes), MOST_UNLISTED_CLASSES, "columns", way_out)
    names = [str(value) for value in exact_values(classes.values.gather(codes))]
    column_of = np.full(classes.missing + 1, -1)
    column_of[codes] = np.arange(len(codes))
    if (pred == classes.missing).any():
        column_of[classes.missing] = len(names)
        names.append(MISSING)
    if (column_of[pred[column_of[truth] >= 0]] < 0).any():
        column_of[column_of < 0] = len(names)
        names.append(OTHER)
    return names, column_of
