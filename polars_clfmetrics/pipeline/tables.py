"""Result tables: their metrics as columns or as rows, and their slices named by the user's keys."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, nullable
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.evaluation.units import Slices, empty_slices
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.significance import holm
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.reserved import CLASS, KEY, MEASURES

MOST_RESULT_ROWS = 25_000_000
# The result columns that a slice without rows keeps: its sizes, and what tells its rows apart.
_SIZES = (*MEASURES, "support", "dropped")
_DESCRIPTIONS = (
    *("slice", "label", "y_true", "metric", "threshold", "model", "window"),
    *("is_reference", "is_small"),
)


def wide_table(slice_ids: Array, *columns: pl.Series) -> pl.DataFrame:
    names = ["slice", *(column.name for column in columns)]
    if taken := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the metric {taken[0]!r} has the name of a result column; rename it")
    return pl.DataFrame([pl.Series("slice", slice_ids), *columns])


def metric_columns(by_metric: Mapping[Metric, Estimate], options: Options) -> list[pl.Series]:
    """A column for each metric, followed by its bounds when `confidence` is set."""
    columns = []
    for metric, (value, *limits) in by_metric.items():
        name, *limit_names = metric.column_names(has_interval=options.confidence is not None)
        columns.append(filled(name, value, metric.if_undefined(options.zero_division)))
        columns += map(nullable, limit_names, limits)
    return columns


def filled(name: str, values: Array, zero_division: float | None) -> pl.Series:
    """With `zero_division`, or else null, where a value is undefined."""
    if zero_division is None or values.dtype.kind != "f":
        return nullable(name, values)
    return pl.Series(name, np.where(np.isnan(values), zero_division, values))


def for_each_class(
    table: Callable[[Sample, int], pl.DataFrame], sample: Sample, *, is_labelled: bool = False
) -> pl.DataFrame:
    """The tables of the scored classes as one, with a `label` unless there can be only one."""
    scores = sample.inputs.scores[sample.model]
    indices = scores.reported()
    parts = [sample] * len(indices)
    if CLASS in sample.table:  # each class has cells of its own
        classes = Slices(sample.table[CLASS].to_numpy(), len(indices))
        parts = [sample.take(index) for index in classes.row_indices()]
    tables = [table(part, p) for part, p in zip(parts, indices, strict=True)]
    if not is_labelled and (scores.is_lone or sample.options.positive is not None):
        return tables[0]
    for class_table, position in zip(tables, indices, strict=True):
        class_table.insert_column(1, scores.classes.new_from_index(position, class_table.height))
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


def rolled_up(
    table_by: Callable[[Sequence[str]], pl.DataFrame], inputs: Inputs, hidden: Sequence[str]
) -> pl.DataFrame:
    """The table by all the keys, and with `margins` by every subset too, beside `grouping`."""
    keys, rolled = inputs.keys, inputs.groups.names or inputs.by.names
    shown = [key for key in keys if key not in hidden]
    if not inputs.options.margins:
        return _name_keys(table_by(keys).drop(hidden) if hidden else table_by(keys), shown)
    parts = []
    for size in range(len(rolled), -1, -1):
        for kept in combinations(rolled, size):
            part = table_by([key for key in keys if key in kept or key not in rolled])
            grouping = " & ".join(key.removeprefix(KEY) for key in kept) or "(all)"
            parts.append(part.with_columns(grouping=pl.lit(grouping)))
    table = pl.concat(parts, how="diagonal")
    table = table.select(*shown, "grouping", pl.exclude(*keys, "grouping"))
    if shown:
        table = table.sort(shown, nulls_last=True, maintain_order=True)
    return _name_keys(table, shown)


def with_keys(table: pl.DataFrame, slices: Slices) -> pl.DataFrame:
    ids = table.drop_in_place("slice")
    return pl.DataFrame([*(key[ids] for key in slices.keys), *table])


def with_every_slice(table: pl.DataFrame, slices: Slices) -> pl.DataFrame:
    """With a row of nulls for each slice that has no class, bin or threshold to show."""
    if len(slices.emptied):
        # A slice without rows has no metrics, even with `zero_division`, and so passes no gate.
        has_rows = ~pl.col("slice").is_in(pl.Series(slices.emptied).implode())
        measures = ~pl.selectors.by_name(*_SIZES, *_DESCRIPTIONS, require_all=False)
        table = table.with_columns(pl.when(has_rows).then(measures))
    absent = empty_slices([chunk.to_numpy() for chunk in table["slice"].get_chunks()], slices.size)
    if not len(absent):
        return table
    zeros = [pl.lit(0, dtype).alias(name) for name, dtype in table.schema.items() if name in _SIZES]
    ids = pl.Series("slice", absent, table["slice"].dtype)
    blank = table.clear(len(absent)).with_columns(ids, *zeros)
    return by_slice([table, blank])


def _name_keys(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    names = {key: key.removeprefix(KEY) for key in keys}
    if taken := [name for name in names.values() if name in table.columns]:
        raise InputError(
            f"the slice key {listing(taken)} has the name of a result column; "
            f"rename it, as in pl.col({taken[0]!r}).alias('slice_{taken[0]}')"
        )
    return table.rename(names) if names else table
