"""`confusion_matrix`."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.counting.classes import Classes
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.counting.labels import LabelColumns
from polars_clfmetrics.counting.slices import Slices, per_slice
from polars_clfmetrics.errors import InputError, check_choice, check_limit
from polars_clfmetrics.options import Column, Frame, Options
from polars_clfmetrics.tables.evaluate import fill_undefined
from polars_clfmetrics.tables.report import read_labels
from polars_clfmetrics.tables.tally import Tally
from polars_clfmetrics.values import exact_values

Normalize: TypeAlias = Literal["true", "pred", "all"]
MOST_MATRIX_CELLS = 200_000_000
MOST_UNLISTED_CLASSES = 3_000
MISSING, OTHER = "(missing)", "(other)"


def confusion_matrix(
    frame: Frame, y_true: Column, y_pred: Column, normalize: Normalize | None, options: Options
) -> pl.DataFrame:
    check_choice("normalize", normalize, [None, "true", "pred", "all"])
    labels = read_labels(frame, {"y_true": y_true, "y_pred": y_pred}, options)
    if labels.multilabel:
        raise InputError(
            "a confusion matrix needs one label a row, and these are multilabel; "
            "use report(metrics=['tp', 'fp', 'fn', 'tn'])"
        )
    return _matrix(labels, collected(labels.count(frame)), normalize)


def _matrix(
    labels: LabelColumns, counted: pl.DataFrame, normalize: Normalize | None
) -> pl.DataFrame:
    options = labels.selection.options
    cells, classes = labels.encode(labels.clean(counted))

    truth, pred = cells["y_true"].to_numpy(), cells["y_pred"].to_numpy()
    names, column_of = _columns(classes, truth, pred)
    own: list[str] = ["y_true", *(["grouping"] if options.margins else [])]
    if len({*own, *names}) < len(own) + len(names):
        raise InputError(
            f"a class has the name of a result column ({', '.join([*own, MISSING, OTHER])}); "
            "rename it, or use `counts`"
        )

    def table(slices: Slices) -> pl.DataFrame:
        tally = Tally(cells, slices, classes, has_every_class=True)
        _check_size(slices.size * classes.listed * len(names))
        slice_ids, true_codes = tally.shown_classes()
        _check_size(size := len(slice_ids) * len(names))
        width, column = classes.missing + 1, column_of[pred]
        shown = truth < (classes.listed or classes.missing)
        row = np.searchsorted(slice_ids * width + true_codes, (slices.ids * width + truth)[shown])
        matrix = sum_by(column[shown] * len(slice_ids) + row, tally.weight[shown], size)
        matrix = matrix.reshape(len(names), len(slice_ids))
        # The totals take in the rows of classes that are not shown, as precision does.
        if normalize == "true":
            matrix = divide(matrix, matrix.sum(axis=0))
        elif normalize == "pred":
            has = column >= 0
            place, size = column[has] * slices.size + slices.ids[has], len(names) * slices.size
            totals = sum_by(place, tally.weight[has], size).reshape(len(names), slices.size)
            matrix = divide(matrix, totals[:, slice_ids])
        elif normalize == "all":
            matrix = divide(matrix, tally.total(tally.weight)[slice_ids])
        matrix = fill_undefined(matrix, options.zero_division)
        columns: Iterator[pl.Series] = (
            pl.Series(f"class:{name}", values, nan_to_null=options.zero_division is None)
            for name, values in zip(names, matrix, strict=True)
        )
        truths = classes.values.gather(true_codes).alias("y_true")
        return pl.DataFrame([pl.Series("slice", slice_ids), truths, *columns])

    matrix = per_slice(cells, counted, labels.selection, table)
    if taken := [name for name in names if name in matrix.columns]:
        raise InputError(f"the slice key {taken[0]!r} has the name of a class; alias the key")
    matrix.columns = [*matrix.columns[: matrix.width - len(names)], *names]
    return matrix


def _check_size(cells: int) -> None:
    check_limit(cells, MOST_MATRIX_CELLS, "matrix cells", "use `counts`, or pass fewer `labels`")


def _columns(classes: Classes, truth: Array, pred: Array) -> tuple[list[str], Array]:
    """The names of the columns that every slice has, and each class's column, or else -1."""
    if classes.listed:
        codes = np.arange(classes.listed)
    else:
        codes = np.setdiff1d(np.concatenate([truth, pred]), [classes.missing])
        way_out = "pass the classes to show as `labels`, or use `counts`"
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
