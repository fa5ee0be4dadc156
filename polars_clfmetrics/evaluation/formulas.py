"""Formulas on a table of counts: checking them, applying them, and averaging their values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, divide, sum_by
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.expressions import dtype_of, is_row_wise
from polars_clfmetrics.threads import cached_property, in_threads
from polars_clfmetrics.values import is_number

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
    # A long table, such as a curve, goes a block at a time, to keep intermediates in cache.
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


@dataclass(frozen=True, eq=False)
class Proportion:
    """One sum of counts over another, which has a closed-form interval and exact tests."""

    part: pl.Expr
    whole: pl.Expr

    @cached_property
    def multiples(self) -> tuple[dict[str, float], dict[str, float]]:
        """How many times each count stands in the part, and in the rest of the whole."""
        names = sorted(read_by([self.part, self.whole]))
        part, whole = apply(
            dict(zip(names, np.eye(len(names)), strict=True)), [self.part, self.whole]
        )

        def named(times: Array) -> dict[str, float]:
            return {name: float(k) for name, k in zip(names, times, strict=True) if k}

        return named(part), named(whole - part)

    @property
    def counted(self) -> list[str]:
        """The counts that stand in the whole."""
        return sorted({name for side in self.multiples for name in side})

    @property
    def is_of_all_rows(self) -> bool:
        return self.counted in (sorted(OUTCOMES), ["right", "wrong"])

    @property
    def has_fixed_rows(self) -> bool:
        """Whether the truth alone decides which rows it is over, each once, as for recall."""
        is_plain = all(k == 1 for side in self.multiples for k in side.values())
        is_shared = not self.multiples[0].keys().isdisjoint(self.multiples[1])
        is_by_truth = self.is_of_all_rows or self.counted in (["fn", "tp"], ["fp", "tn"])
        return is_plain and not is_shared and is_by_truth

    @property
    def is_monotone(self) -> bool:
        """Whether it moves one way as a threshold falls, as recall does and precision does not."""
        selected = {"tp", "fp"}
        part, rest = ({name in selected for name in side} for side in self.multiples)
        return self.has_fixed_rows and "right" not in self.counted and part.isdisjoint(rest)


def check_formula(name: str, formula: object) -> None:
    """A formula for one class turns each row of tp, fp, fn and tn into one number."""
    subject = f"the formula of {name!r}"
    if not isinstance(formula, pl.Expr):
        raise InputError(f"{subject} must be a Polars expression")
    if strays := sorted({*formula.meta.root_names()} - {*OUTCOMES}):
        raise InputError(f"{subject} reads {listing(strays)}; it may read only {listing(OUTCOMES)}")
    schema = dict.fromkeys(OUTCOMES, pl.Float64())
    rows = pl.LazyFrame(schema=schema)
    dtype = dtype_of(formula, rows)
    if dtype is None or not is_number(dtype) or len(rows.select(formula).collect_schema()) != 1:
        raise InputError(f"{subject} must give one number")
    if not is_row_wise(formula, schema):
        raise InputError(
            f"{subject} aggregates, which would mix slices; "
            "write it for one class, and set `average`"
        )
