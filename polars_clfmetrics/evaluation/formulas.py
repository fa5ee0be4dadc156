"""Applying formulas to a table of counts, and averaging their values over classes."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, divide, sum_by
from polars_clfmetrics.threads import in_threads

OUTCOMES = ("tp", "fp", "fn", "tn")
tp, fp, fn, tn = map(pl.col, OUTCOMES)
# A table, as named arrays.
Counts: TypeAlias = dict[str, Array]


def read_by(formulas: Sequence[pl.Expr]) -> set[str]:
    """The columns that they read. Polars does not name those of `pl.col("tp", "fp")`."""
    names = {name for formula in formulas for name in formula.meta.root_names()}
    has_unnamed = any(formula.meta.has_multiple_outputs() for formula in formulas)
    return {*names, *OUTCOMES} if has_unnamed else names


def apply(counts: Counts, formulas: Sequence[pl.Expr]) -> list[Array]:
    """Formulas over each row, in Float64, since products of counts overflow integers."""
    size, names = len(next(iter(counts.values()))), sorted(read_by(formulas) or counts)
    if size <= 4 * BLOCK:
        columns = [pl.Series(name, counts[name].astype(float, copy=False)) for name in names]
        numbered = [formula.cast(pl.Float64).alias(str(i)) for i, formula in enumerate(formulas)]
        table = pl.DataFrame(columns).with_columns(numbered)
        arrays = (table[str(i)].to_numpy() for i in range(len(formulas)))
        return [np.where(np.isinf(values), np.nan, values) for values in arrays]
    # A long table, such as a curve, goes a block at a time, so that its parts stay in cache.
    results = [np.empty(size) for _ in formulas]

    def fill(rows: slice) -> None:
        parts = apply({name: counts[name][rows] for name in names}, formulas)
        for result, part in zip(results, parts, strict=True):
            result[rows] = part

    in_threads(fill, blocks(size))
    return results


def count_of(counts: Counts, formula: pl.Expr) -> Array:
    """A sum of counts, exact however large they are."""
    table = pl.DataFrame({name: counts[name] for name in formula.meta.root_names()})
    return table.select(formula).to_series().to_numpy()


def summands(
    values: Array, zero_division: float | None, copies: Array | int = 1
) -> tuple[Array, Array]:
    """The terms of a mean's numerator and denominator, where each value has so many `copies`.

    As in scikit-learn, an undefined value counts as 0, or as `zero_division`; NaN leaves it out.
    """
    is_defined, filler = ~np.isnan(values), zero_division or 0.0
    counted = (copies * (is_defined | (not math.isnan(filler)))).astype(float)
    return np.where(is_defined, values, np.nan_to_num(filler)) * counted, counted


def average(
    values: Array,
    ids: Array,
    size: int,
    zero_division: float | None,
    copies: Array | int,
    weight: Array | None,
) -> Array:
    """The mean in each slice. If nothing has weight, it is the unweighted one."""
    terms = summands(values, zero_division, copies)
    mean = divide(*(sum_by(ids, term, size) for term in terms))
    if weight is not None:
        weighted = divide(*(sum_by(ids, term * weight, size) for term in terms))
        mean = np.where(np.isnan(weighted), mean, weighted)
    if zero_division is not None:
        return mean
    return np.where(sum_by(ids, copies * ~np.isnan(values), size) > 0, mean, np.nan)
