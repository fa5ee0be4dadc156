"""`explain_change`: how much of a change is a shift in the mix, and how much lies within parts."""

from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, nullable, sum_by
from polars_clfmetrics.errors import Example, refusal
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.difference import Contrast
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.inputs.conditions import as_condition, check_condition
from polars_clfmetrics.inputs.fields import as_expr
from polars_clfmetrics.kernels.codes import compact, to_codes
from polars_clfmetrics.methods.features import check_features, make_feature
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Columns, Options
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample, check_group_metrics
from polars_clfmetrics.pipeline.tables import wide_table
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.frames import Out, Source

_BINS = 10
_A_CONDITION = Example("pl.col('day') >= date(2024, 3, 1)", "\"day >= DATE '2024-03-01'\"")


def explain_change(
    source: Source[Out],
    y_true: Columns | None,
    model: Model,
    after: pl.Expr | str,
    features: Columns,
    options: Options,
) -> Out:
    (metric,) = options.metrics_or("selection_rate" if y_true is None else "accuracy")
    metric.check_is_rate("explain_change")
    metric.check_is_mean()
    when = "after", _condition(source, after)
    roles = Roles(y_true, [model], features=features, when=when, needs_truth=False)
    inputs = source.describe(roles, options)
    check_group_metrics([metric], inputs, "explain_change")
    check_features(inputs)

    def table(sample: Sample) -> pl.DataFrame:
        if sample.table["after"].n_unique() == 1:
            selected = "every row" if sample.table["after"].any() else "no row"
            raise refusal("{after} selects {}, so there is no change to explain", selected)
        rows = pl.concat(_parts(sample, key, metric) for key in inputs.features.names)
        harm = metric.harm(pl.col("mix") + pl.col("within"))
        # Rounded, so that equal parts keep the order of their features however they were summed.
        return rows.sort("slice", -harm.round(13), nulls_last=True, maintain_order=True)

    return run(source, inputs, partial(for_metrics, [metric]), table)


def _condition(source: Source[Out], after: pl.Expr | str) -> pl.Expr:
    is_name = isinstance(after, str) and after in source.schema()
    condition = as_expr("after", after) if is_name else as_condition(after)
    check_condition(condition, source.schema([condition]))
    if (dtype := source.field("after", condition).dtype) != pl.Boolean:
        raise refusal("{after} is {}; it must be a condition, such as {}", dtype, _A_CONDITION)
    return condition


def _parts(sample: Sample, key: str, metric: Metric) -> pl.DataFrame:
    """A row for each slice and bin of one feature."""
    bins, owner, names = _bins(sample, key)
    sides = Slices(2 * bins + to_codes(sample.table["after"]), 2 * len(owner))
    statistic, before = sample.over(sides).statistic(metric), np.arange(0, sides.size, 2)
    change = Contrast(statistic, before + 1, statistic, before).estimate(sample.options.tail)

    def in_slice(values: Array) -> Array:
        return sum_by(owner, values, sample.slices.size)[owner]

    # Each is shaped (period, bin). A bin that one period lacks borrows its rate in the other.
    sizes, rates = (figure.reshape(-1, 2).T for figure in (statistic.size, statistic.value))
    shares = np.array([divide(size, in_slice(size.astype(float))) for size in sizes])
    known = np.nan_to_num(np.where(np.isnan(rates), rates[::-1], rates))
    overall = np.mean([in_slice(figure) for figure in shares * known], axis=0)
    share = shares.mean(axis=0)
    columns = {
        "share_before": shares[0],
        "share_after": shares[1],
        "before": rates[0],
        "after": rates[1],
        "mix": (shares[1] - shares[0]) * (known.mean(axis=0) - overall) + 0,
        "within": share * (known[1] - known[0]),
        "within_low": share * change.low,
        "within_high": share * change.high,
    }
    return wide_table(
        owner,
        pl.repeat(key.removeprefix(KEY), len(owner), eager=True).alias("feature"),
        names,
        *(nullable(name, values) for name, values in columns.items()),
    )


def _bins(sample: Sample, key: str) -> tuple[Array, Array, pl.Series]:
    """Each unit's bin, and the slice and the name of each bin. A slice has bins of its own."""
    cells = sample.table.select(pl.selectors.by_name(key, "n", require_all=False))
    bins = np.empty(cells.height, np.int64)
    owner: list[int] = []
    names: list[str | None] = []
    for index, units in enumerate(sample.slices.row_indices()):
        if len(units):
            in_slice = cells[units]
            feature = make_feature(in_slice[key], in_slice.get_column("n", default=None), _BINS, 1)
            present, codes = compact(feature.codes, len(feature.names))
            bins[units] = codes.astype(np.int64) + len(owner)
            owner += [index] * len(present)
            names += [feature.names[code] for code in present]
    return bins, np.array(owner, np.int64), pl.Series("value", names, pl.String)
