"""`counts`: the table that users store, with their own labels."""

import polars as pl

from polars_clfmetrics.evaluation.driver import run
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.options import Columns, Options, Out
from polars_clfmetrics.reserved import CODE, MEASURES
from polars_clfmetrics.sources.frames import Source


def counts(
    source: Source[Out],
    y_true: Columns | None,
    y_pred: Columns,
    options: Options,
    groups: Columns | None = None,
    *,
    needs_truth: bool = True,
) -> Out:
    models = [Model.of_labels(y_pred)]
    roles = Roles(y_true, models, groups, keeps_squares=True, needs_truth=needs_truth)
    return run(source, source.describe(roles, options), Reduction, _table)


def _table(sample: Sample) -> pl.DataFrame:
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
