"""Small tools for arrays and sequences, which all the layers share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Index: TypeAlias = Array | slice

# Rows that a kernel handles at once: few enough to stay in cache, enough to dwarf Python's cost.
BLOCK = 1 << 17
# Figures that differ by less than this share are equal but for rounding.
ROUNDING = 1e-12
# The significant digits in which such figures agree.
DIGITS = -round(math.log10(ROUNDING))

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class OnDemand(Sequence[_Item]):
    """Items that are each made when they are asked for, as most never are."""

    size: int
    make: Callable[[int], _Item]
    _made: dict[int, _Item] = field(default_factory=dict, compare=False)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        if (index := range(self.size)[index]) not in self._made:
            self._made[index] = self.make(index)
        return self._made[index]


def grouped(items: Sequence[_Item], key: Callable[[_Item], _Result]) -> dict[_Result, list[_Item]]:
    groups: dict[_Result, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def blocks(length: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def sum_by(index: Array, values: Array | None, size: int) -> Array:
    """Add `values`, or else ones, into `size` bins. Integers stay exact."""
    if values is None:
        return np.bincount(index, minlength=size)
    if size == 1:
        return np.array([values.sum(dtype=values.dtype)])
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, index, values)
    return sums


def divide(numerator: Array, denominator: Array) -> Array:
    """Division in which 0 / 0 is quietly NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient: Array = numerator / denominator
    return quotient


def relative(part: Array, whole: Array) -> Array:
    """Division in which 0 / 0 is 0."""
    quotient: Array = np.nan_to_num(np.asarray(divide(part, whole)), copy=False)
    return quotient


def beyond_rounding(values: Array, scale: Array | float) -> Array:
    """With exactly 0 for what is only the rounding of numbers of this size."""
    return np.where(np.abs(values) <= ROUNDING * scale, 0, values)


def remainder(whole: Array, part: Array, rounding: float = 1e-13) -> Array:
    """What is left, and exactly 0 where that is under this share of the whole."""
    return np.where(whole - part > rounding * whole, whole - part, 0)


def nullable(name: str, values: Array) -> pl.Series:
    """Kernels mark an undefined value with NaN; results show it as null."""
    return pl.Series(name, values, nan_to_null=True)
