"""Slices: numbering them in sorted order, rolling them up, and naming the result's keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, compact, sum_by
from polars_clfmetrics.counting.codes import encode
from polars_clfmetrics.counting.columns import KEY, Selection
from polars_clfmetrics.errors import InputError, listing


@dataclass(frozen=True)
class Slices:
    """Which slice each row is in, and the key values of each slice."""

    ids: Array
    size: int
    keys: tuple[pl.Series, ...] = ()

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

    def sizes(self) -> Array:
        if self.size == 1:
            return np.array([len(self.ids)])
        return sum_by(self.ids, np.broadcast_to(np.int64(1), self.ids.shape), self.size)


def per_slice(
    rows: pl.DataFrame, selection: Selection, derive: Callable[[Slices], pl.DataFrame]
) -> pl.DataFrame:
    """Run `derive`, and put the user's keys in place of the `slice` numbers that it returns.

    With `margins`, run it for every roll-up of the keys too, and add a `grouping` column.
    """
    keys, roll_up = selection.keys, selection.rolled_up
    shown = [key for key in keys if key not in selection.hidden]
    if not selection.options.margins:
        table = _keyed(rows, keys, derive)
        return _name_keys(table.drop(selection.hidden) if selection.hidden else table, shown)
    parts = []
    for size in range(len(roll_up), -1, -1):
        for kept in combinations(roll_up, size):
            part = _keyed(rows, [k for k in keys if k in kept or k not in roll_up], derive)
            grouping = " & ".join(key.removeprefix(KEY) for key in kept) or "(all)"
            parts.append(part.with_columns(grouping=pl.lit(grouping)))
    table = pl.concat(parts, how="diagonal")
    table = table.select(*shown, "grouping", pl.exclude(*keys, "grouping"))
    if shown:
        table = table.sort(shown, nulls_last=True, maintain_order=True)
    return _name_keys(table, shown)


def _keyed(
    rows: pl.DataFrame, keys: Sequence[str], derive: Callable[[Slices], pl.DataFrame]
) -> pl.DataFrame:
    slices = Slices.of(rows, keys)
    table = derive(slices)
    ids = table.drop_in_place("slice")
    return pl.DataFrame([*(key[ids] for key in slices.keys), *table])


def _name_keys(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    names = {key: key.removeprefix(KEY) for key in keys}
    if taken := [name for name in names.values() if name in table.columns]:
        raise InputError(
            f"the slice key {listing(taken)} has the name of a result column; "
            f"rename it, as in pl.col({taken[0]!r}).alias('slice_{taken[0]}')"
        )
    return table.rename(names) if names else table
