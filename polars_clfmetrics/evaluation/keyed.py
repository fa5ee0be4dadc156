"""From rows that slices number to rows that the user's keys name, with every roll-up."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import sum_by
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.evaluation.units import Slices, empty_slices
from polars_clfmetrics.inputs.checks import rows_in
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.reserved import KEY, MEASURES

# The result columns that a slice without rows keeps: its sizes, and what tells its rows apart.
_SIZES = (*MEASURES, "support", "dropped")
_DESCRIPTIONS = (
    *("slice", "label", "y_true", "metric", "threshold", "model", "window"),
    *("is_reference", "is_small"),
)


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
    return pl.concat([table, blank]).sort("slice", maintain_order=True)


def _name_keys(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    names = {key: key.removeprefix(KEY) for key in keys}
    if taken := [name for name in names.values() if name in table.columns]:
        raise InputError(
            f"the slice key {listing(taken)} has the name of a result column; "
            f"rename it, as in pl.col({taken[0]!r}).alias('slice_{taken[0]}')"
        )
    return table.rename(names) if names else table


def slices_of_kept(kept: pl.DataFrame, before: pl.DataFrame, keys: Sequence[str]) -> Slices:
    """The slices that there were `before` rows were dropped, so that none of them disappears."""
    if kept.height == before.height:
        return Slices.by_keys(kept, keys)
    if not keys:
        ids = np.zeros(kept.height, np.int64)
        return Slices(ids, 1, (), empty_slices([ids], 1), np.array([rows_in(before)]))
    sizes = count(before.select(pl.selectors.by_name(*keys, "n", require_all=False)))
    both = Slices.by_keys(pl.concat([kept.select(keys), sizes.select(keys)]), keys)
    ids, size_ids = np.split(both.ids, [kept.height])
    rows_before = sum_by(size_ids, sizes["n"].cast(pl.Int64).to_numpy(), both.size)
    return Slices(ids, both.size, both.keys, empty_slices([ids], both.size), rows_before)
