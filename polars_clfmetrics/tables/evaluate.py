"""Evaluating label metrics on a tally."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, divide, in_threads, sum_by
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.tables.tally import Counts, Tally, View

_VIEWS: dict[str, View] = {
    "rows": "rows",
    "matrix": "classes",
    "positive": "positive",
    "macro": "shown",
    "weighted": "shown",
    "micro": "micro",
    "samples": "samples",
}


def view_of(metric: Metric) -> View:
    if metric.per_class:
        return "shown"
    return _VIEWS[metric.average if metric.scope == "class" else metric.scope]


def check_label_metrics(metrics: Sequence[Metric], *, multilabel: bool) -> None:
    for metric in metrics:
        if metric.reads_scores:
            raise InputError(f"{metric.name!r} needs scores, not labels; use score_summary")
        if multilabel and metric.scope == "matrix":
            raise InputError(f"{metric.name!r} needs one label a row, and these are multilabel")
        if not multilabel and (metric.needs == "multilabel" or metric.average == "samples"):
            raise InputError(
                f"{metric.name!r} needs multilabel columns; "
                "with one label a row, use 'accuracy' or 'error_rate'"
            )


def evaluate(
    tally: Tally,
    metrics: Sequence[Metric],
    zero_division: float | None,
    weight: Array | None = None,
) -> dict[str, Array]:
    """Each metric for each slice, or for each shown class. NaN stands for undefined."""
    weight = tally.weight if weight is None else weight
    results = {}
    for view in dict.fromkeys(map(view_of, metrics)):
        group = [metric for metric in metrics if view_of(metric) == view]
        counts = tally.counts(view, weight)
        if view == "classes":
            if any(metric.needs == "order" for metric in group):
                counts = counts | tally.distances(weight)
            values = _aggregate(counts, group, tally.slices.size)
        else:
            values = values_of(counts, group)
        for metric, value in zip(group, values, strict=True):
            if metric.average in ("macro", "weighted", "samples"):
                value = _average(tally, counts, weight, metric, value, zero_division)
            results[metric.name] = value
    return {metric.name: results[metric.name] for metric in metrics}


def values_of(counts: Counts, metrics: Sequence[Metric]) -> list[Array]:
    """Each metric's formula. A metric that is a count keeps the dtype of the counts."""
    rates = iter(apply(counts, [metric.formula for metric in metrics if not metric.is_count]))
    return [count_of(counts, m.formula) if m.is_count else next(rates) for m in metrics]


def count_of(counts: Counts, formula: pl.Expr) -> Array:
    """A sum of counts, exact however large they are."""
    read = {name: counts[name] for name in formula.meta.root_names()}
    table = pl.DataFrame({name: values.ravel() for name, values in read.items()})
    return table.select(formula).to_series().to_numpy().reshape(next(iter(read.values())).shape)


def apply(counts: Counts, formulas: Sequence[pl.Expr]) -> list[Array]:
    """Formulas over a table of counts, in Float64, since products of counts overflow integers."""
    if not formulas:
        return []
    read = {name for formula in formulas for name in formula.meta.root_names()}
    shape = max((values.shape for values in counts.values()), key=len)
    size, names = math.prod(shape), sorted(read or counts)
    if size <= 4 * BLOCK or len(shape) > 1:
        table = _table(counts, names, shape).with_columns(_numbered(formulas))
        return _arrays(table, len(formulas), shape)
    # A long table, such as a curve, goes a block at a time, so that its steps stay in cache.
    results = [np.empty(size) for _ in formulas]

    def fill(rows: slice) -> None:
        parts = apply({name: counts[name][rows] for name in names}, formulas)
        for result, part in zip(results, parts, strict=True):
            result[rows] = part

    in_threads(fill, blocks(size))
    return results


def fill_undefined(values: Array, zero_division: float | None) -> Array:
    if zero_division is None or values.dtype.kind != "f":
        return values
    return np.where(np.isnan(values), zero_division, values)


def check_order(tally: Tally, metrics: Sequence[Metric]) -> None:
    """Steps between classes mean nothing for a class that has no place in the order."""
    for metric in metrics:
        if metric.needs == "order":
            codes = np.unique(tally.cells.select("y_true", "y_pred").to_numpy())
            if len(outside := codes[codes >= tally.classes.ordered]):
                names = tally.classes.values.extend_constant(None, 1).gather(outside)
                raise InputError(
                    f"{metric.name!r} measures errors along the class order, in which "
                    f"{listing(names)} has no place; list every class in `labels`, lowest first, "
                    "or cast the columns to an Enum, and drop nulls"
                )


def _aggregate(counts: Counts, metrics: Sequence[Metric], size: int) -> list[Array]:
    shape = counts["tp"].shape
    sets = math.prod(shape[:-1])
    group = (counts["slice"] + size * np.arange(sets)[:, None]).ravel()
    table = _table(counts, [name for name in counts if name not in ("slice", "label")], shape)
    table = table.with_columns(group=pl.Series(group).set_sorted())
    formulas = _numbered([metric.formula for metric in metrics])
    values = table.group_by("group", maintain_order=True).agg(formulas)
    if values.height < sets * size:  # a slice without weight has no classes to aggregate
        values = pl.DataFrame({"group": np.arange(sets * size)}).join(
            values, on="group", how="left", maintain_order="left"
        )
    return _arrays(values, len(metrics), (*shape[:-1], size))


def _average(
    tally: Tally,
    counts: Counts,
    weight: Array,
    metric: Metric,
    values: Array,
    zero_division: float | None,
) -> Array:
    members: Array | int = counts.get("copies", 1)
    if weight.ndim == 2 and metric.average != "samples" and not tally.classes.listed:
        members = counts["tp"] + counts["fp"] + counts["fn"] > 0  # each set has its own classes
    share = None
    if metric.average != "macro":
        share = weight if metric.average == "samples" else counts["tp"] + counts["fn"]
    ids, size = counts["slice"], tally.slices.size
    return average(values, ids, size, zero_division, members=members, weight=share)


def average(
    values: Array,
    ids: Array,
    size: int,
    zero_division: float | None,
    *,
    members: Array | int = 1,
    weight: Array | None = None,
) -> Array:
    """The mean in each slice, where each value stands for this many `members`.

    An undefined member counts as 0 unless `zero_division` says otherwise, as in scikit-learn.
    """
    members = np.broadcast_to(members, values.shape)
    defined = members * ~np.isnan(values)
    if zero_division is not None and math.isnan(zero_division):
        members, zero_division = defined, None
    values = np.where(defined, values, zero_division or 0.0)

    def total(terms: Array) -> Array:
        return sum_by(ids, terms.astype(float, copy=False), size)

    mean = divide(total(values * members), total(members))
    if weight is not None:
        weighted = divide(total(values * members * weight), total(members * weight))
        mean = np.where(np.isnan(weighted), mean, weighted)
    return mean if zero_division is not None else np.where(total(defined) > 0, mean, np.nan)


def _table(counts: Counts, names: Sequence[str], shape: tuple[int, ...]) -> pl.DataFrame:
    def column(values: Array) -> Array:
        values = values if values.shape == shape else np.broadcast_to(values, shape)
        return values.astype(float, copy=False).ravel()

    return pl.DataFrame([pl.Series(name, column(counts[name])) for name in names])


def _numbered(formulas: Sequence[pl.Expr]) -> list[pl.Expr]:
    return [formula.cast(pl.Float64).alias(str(i)) for i, formula in enumerate(formulas)]


def _arrays(table: pl.DataFrame, count: int, shape: tuple[int, ...]) -> list[Array]:
    columns = (table[str(i)].to_numpy().reshape(shape) for i in range(count))
    return [np.where(np.isinf(column), np.nan, column) for column in columns]
