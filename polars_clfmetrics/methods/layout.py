"""Laying results out: a column for each metric, or a row for each."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, nullable
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.significance import holm
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options
from polars_clfmetrics.reserved import CLASS

MOST_RESULT_ROWS = 25_000_000


def wide_table(slice_ids: Array, *columns: pl.Series) -> pl.DataFrame:
    names = ["slice", *(column.name for column in columns)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the metric {taken[0]!r} has the name of a result column; rename it")
    return pl.DataFrame([pl.Series("slice", slice_ids), *columns])


def metric_columns(found: Mapping[Metric, Estimate], options: Options) -> list[pl.Series]:
    """A column for each metric, followed by its bounds when `confidence` is set."""
    columns = []
    for metric, (value, low, high) in found.items():
        zero_division = None if metric.reads_scores else options.zero_division
        columns.append(filled(metric.name, value, zero_division))
        if options.confidence is not None and not metric.is_count:
            columns += [nullable(f"{metric.name}_low", low), nullable(f"{metric.name}_high", high)]
    return columns


def filled(name: str, values: Array, zero_division: float | None) -> pl.Series:
    """With `zero_division`, or else null, where a value is undefined."""
    if zero_division is None or values.dtype.kind != "f":
        return nullable(name, values)
    return pl.Series(name, np.where(np.isnan(values), zero_division, values))


def for_each_class(
    table: Callable[[Sample, Member], pl.DataFrame], sample: Sample, *, is_labelled: bool = False
) -> pl.DataFrame:
    """The tables of the scored classes as one, with a `label` unless there can be only one."""
    scores = sample.inputs.scores[sample.model]
    places = scores.reported()
    parts = [sample] * len(places)
    if CLASS in sample.table:  # each class has cells of its own
        classes = Slices(sample.table[CLASS].to_numpy(), len(places))
        parts = [sample.take(index) for index in classes.row_indices()]
    tables = [table(part, Member(scores, p)) for part, p in zip(parts, places, strict=True)]
    if not is_labelled and (scores.is_lone or sample.options.positive is not None):
        return tables[0]
    for each, place in zip(tables, places, strict=True):
        each.insert_column(1, scores.classes.new_from_index(place, each.height))
    stacked = pl.concat(tables, how="vertical_relaxed", rechunk=False)
    return stacked.sort("slice", maintain_order=True) if sample.slices.size > 1 else stacked


def long_table(name: str, columns: Mapping[str, Mapping[str, Array]]) -> pl.DataFrame:
    """From arrays over the slices, for each value of the column `name`."""
    first = next(iter(columns.values()))
    size = len(next(iter(first.values())))
    return pl.DataFrame(
        [
            pl.Series("slice", np.repeat(np.arange(size), len(columns))),
            pl.Series(name, list(columns)).gather(np.tile(np.arange(len(columns)), size)),
            *(
                nullable(
                    column, np.column_stack([part[column] for part in columns.values()]).ravel()
                )
                for column in first
            ),
        ]
    )


def by_slice(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of each slice together, in the order of their tables."""
    return pl.concat(tables).sort("slice", maintain_order=True)


def bounded(name: str, estimate: Estimate) -> dict[str, Array]:
    return dict(zip([name, f"{name}_low", f"{name}_high"], estimate, strict=True))


def with_holm(table: pl.DataFrame) -> pl.DataFrame:
    if "p_adjusted" in table.columns:
        raise InputError("the slice key 'p_adjusted' has the name of a result column; alias it")
    return table.hstack([nullable("p_adjusted", holm(table["p_value"].to_numpy()))])
