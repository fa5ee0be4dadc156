"""Slices: numbering them in sorted order, rolling them up, and naming the result's keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, blocks, compact, in_threads, sum_by
from polars_clfmetrics.counting.codes import encode
from polars_clfmetrics.counting.columns import KEY, Selection
from polars_clfmetrics.errors import InputError, listing

_VALUES_AT_ONCE = 1 << 19
# The result columns that a slice without rows keeps: its sizes, and what tells its rows apart.
_SIZES = ("n", "support", "weight", "weight_sq")
_DESCRIPTIONS = ("slice", "label", "y_true", "metric", "threshold", "is_reference", "is_small")


@dataclass(frozen=True)
class Slices:
    """Which slice each row is in, and the key values of each slice."""

    ids: Array
    size: int
    keys: tuple[pl.Series, ...] = ()
    # The slices whose rows were all dropped.
    emptied: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, rows: pl.DataFrame, keys: Sequence[str]) -> "Slices":
        if not keys:
            return cls(np.zeros(rows.height, np.int64), min(rows.height, 1))
        ids, values = encode(rows[keys[0]])
        columns = [values]
        for key in keys[1:]:
            codes, values = encode(rows[key])
            pairs, ids = compact(ids * len(values) + codes, len(columns[0]) * len(values))
            outer, inner = np.divmod(pairs, max(len(values), 1))
            columns = [*(column[outer] for column in columns), values[inner]]
        return cls(ids, len(columns[0]), tuple(columns))

    @classmethod
    def of_kept(cls, rows: pl.DataFrame, given: pl.DataFrame, keys: Sequence[str]) -> "Slices":
        """The slices of all the rows that were `given`, though only `rows` are left."""
        if rows.height == given.height:
            return cls.of(rows, keys)
        others = given.select(keys).unique() if keys else given.head(1)
        found = cls.of(pl.concat([rows.select(keys), others]) if keys else others, keys)
        ids = found.ids[: rows.height] if keys else np.zeros(rows.height, np.int64)
        return cls(ids, found.size, found.keys, _absent([ids], found.size))

    def sizes(self) -> Array:
        if self.size == 1:
            return np.array([len(self.ids)])
        return sum_by(self.ids, np.broadcast_to(np.int64(1), self.ids.shape), self.size)


def per_slice(
    rows: pl.DataFrame,
    given: pl.DataFrame,
    selection: Selection,
    derive: Callable[[Slices], pl.DataFrame],
) -> pl.DataFrame:
    """Run `derive`, and put the user's keys in place of the `slice` numbers that it returns.

    `rows` are what cleaning left of those `given`. Every slice that was given keeps a row.
    With `margins`, run it for every roll-up of the keys too, and add a `grouping` column.
    """
    keys, roll_up = selection.keys, selection.rolled_up
    shown = [key for key in keys if key not in selection.hidden]

    def keyed(keys: Sequence[str]) -> pl.DataFrame:
        slices = Slices.of_kept(rows, given, keys)
        table = derive(slices)
        if not selection.hidden:  # otherwise several slices share a row, which the method sees to
            table = _with_every_slice(_blanked(table, slices.emptied), slices.size)
        ids = table.drop_in_place("slice")
        return pl.DataFrame([*(key[ids] for key in slices.keys), *table])

    if not selection.options.margins:
        table = keyed(keys)
        return _name_keys(table.drop(selection.hidden) if selection.hidden else table, shown)
    parts = []
    for size in range(len(roll_up), -1, -1):
        for kept in combinations(roll_up, size):
            part = keyed([k for k in keys if k in kept or k not in roll_up])
            grouping = " & ".join(key.removeprefix(KEY) for key in kept) or "(all)"
            parts.append(part.with_columns(grouping=pl.lit(grouping)))
    table = pl.concat(parts, how="diagonal")
    table = table.select(*shown, "grouping", pl.exclude(*keys, "grouping"))
    if shown:
        table = table.sort(shown, nulls_last=True, maintain_order=True)
    return _name_keys(table, shown)


def in_runs(
    rows: pl.DataFrame,
    slices: Slices,
    width: int,
    derive: Callable[[pl.DataFrame, Slices], pl.DataFrame],
) -> pl.DataFrame:
    """`derive` a run of slices at a time, for work that takes `width` values for each slice."""
    runs = blocks(slices.size, max(1, _VALUES_AT_ONCE // max(width, 1)))
    if len(runs) <= 1:
        return derive(rows, slices)
    order = np.argsort(slices.ids, kind="stable")
    starts = np.searchsorted(slices.ids[order], np.arange(slices.size + 1))

    def part(run: slice) -> pl.DataFrame:
        index = order[starts[run.start] : starts[run.stop]]
        emptied = slices.emptied[(slices.emptied >= run.start) & (slices.emptied < run.stop)]
        own = Slices(slices.ids[index] - run.start, run.stop - run.start, (), emptied - run.start)
        return derive(rows[index], own).with_columns((pl.col("slice") + run.start).cast(pl.UInt32))

    return pl.concat(in_threads(part, runs), rechunk=False)


def _blanked(table: pl.DataFrame, emptied: Array) -> pl.DataFrame:
    """A slice without rows has no metrics, even with `zero_division`, and so passes no gate."""
    if not len(emptied):
        return table
    has_rows = ~pl.col("slice").is_in(pl.Series(emptied).implode())
    measures = ~pl.selectors.by_name(*_SIZES, *_DESCRIPTIONS, require_all=False)
    return table.with_columns(pl.when(has_rows).then(measures))


def _with_every_slice(table: pl.DataFrame, size: int) -> pl.DataFrame:
    """With a row of nulls for each slice that has no class, bin or threshold to show."""
    absent = _absent([chunk.to_numpy() for chunk in table["slice"].get_chunks()], size)
    if not len(absent):
        return table
    zeros = [pl.lit(0, dtype).alias(name) for name, dtype in table.schema.items() if name in _SIZES]
    ids = pl.Series("slice", absent, table["slice"].dtype)
    blank = table.clear(len(absent)).with_columns(ids, *zeros)
    return pl.concat([table, blank]).sort("slice", maintain_order=True)


def _absent(parts: Sequence[Array], size: int) -> Array:
    """The slices that none of these ids name."""
    present = np.zeros(size, bool)
    for ids in parts:
        present[ids] = True
    return np.flatnonzero(~present)


def _name_keys(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    names = {key: key.removeprefix(KEY) for key in keys}
    if taken := [name for name in names.values() if name in table.columns]:
        raise InputError(
            f"the slice key {listing(taken)} has the name of a result column; "
            f"rename it, as in pl.col({taken[0]!r}).alias('slice_{taken[0]}')"
        )
    return table.rename(names) if names else table
