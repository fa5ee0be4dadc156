"""`confusion_matrix`."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import divide, sum_by
from polars_clfmetrics.counting.group import collected
from polars_clfmetrics.counting.slices import Slices, per_slice
from polars_clfmetrics.errors import InputError, check_choice, check_limit
from polars_clfmetrics.options import Column, Frame, Options
from polars_clfmetrics.tables.evaluate import fill_undefined
from polars_clfmetrics.tables.report import read_labels
from polars_clfmetrics.tables.tally import Tally
from polars_clfmetrics.values import exact_values

Normalize: TypeAlias = Literal["true", "pred", "all"]
MOST_MATRIX_CELLS = 200_000_000
MISSING = "(missing)"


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
    counted = collected(labels.count(frame))
    cells, classes = labels.encode(labels.clean(counted))

    # Every slice has the same columns: the listed classes, or all those that occur.
    occurring = np.unique(cells.select("y_true", "y_pred").to_numpy())
    codes = np.arange(classes.listed) if classes.listed else occurring[occurring < classes.missing]
    names: list[str] = [str(value) for value in exact_values(classes.values.gather(codes))]
    if classes.missing in occurring:
        codes, names = np.append(codes, classes.missing), [*names, MISSING]
    own: list[str] = ["y_true", *(["grouping"] if options.margins else [])]
    if len({*own, *names}) < len(own) + len(names):
        raise InputError(
            f"a class has the name of a result column ({', '.join([*own, MISSING])}); "
            "rename it, or use `counts`"
        )

    def table(slices: Slices) -> pl.DataFrame:
        tally = Tally(cells, slices, classes)
        slice_ids, true_codes = tally.shown_classes()
        size = len(slice_ids) * len(codes)
        check_limit(size, MOST_MATRIX_CELLS, "matrix cells", "use `counts`, or pass `labels`")
        width = classes.missing + 1
        truth, pred = cells["y_true"].to_numpy(), cells["y_pred"].to_numpy()
        inside = np.isin(truth, codes) & np.isin(pred, codes)
        row = np.searchsorted(slice_ids * width + true_codes, (slices.ids * width + truth)[inside])
        flat = np.searchsorted(codes, pred[inside]) * len(slice_ids) + row
        matrix = sum_by(flat, tally.weight[inside], size).reshape(len(codes), len(slice_ids))
        if normalize == "true":
            matrix = divide(matrix, matrix.sum(axis=0))
        elif normalize is not None:
            totals = sum_by(slice_ids, matrix, slices.size)[:, slice_ids]
            matrix = divide(matrix, totals if normalize == "pred" else totals.sum(axis=0))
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
    return matrix.rename({f"class:{name}": name for name in names})
