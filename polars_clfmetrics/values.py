"""Kinds of dtype, and classes and keys as Python values that are equal only where Polars' are.

A `datetime` will not do: it drops nanoseconds, and the two 02:30s of a clock change are equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import Any, TypeVar

import numpy as np
import polars as pl

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}


@dataclass(frozen=True)
class Moment:
    """A point in time, a time of day or a duration."""

    nanoseconds: int
    # The dtype, less its unit and which zone it has.
    kind: tuple[type, bool]
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text


def exact_value(value: Any) -> Any:
    """A value that the user passed, in the form that `exact_values` gives."""
    if isinstance(value, datetime | time | timedelta | np.datetime64 | np.timedelta64):
        return exact_values(pl.Series([value]))[0]
    return value.item() if isinstance(value, np.generic) else value


def exact_values(column: pl.Series) -> list[Any]:
    if not _is_moment(column.dtype):
        return column.to_list()
    kind, unit = _kind(column.dtype), _unit(column.dtype)
    ticks = column.to_physical()
    return [
        None if tick is None else Moment(tick * unit, kind, text if tick * unit % 1000 else str(v))
        for tick, v, text in zip(ticks, column, column.dt.to_string(), strict=True)
    ]


def as_series(values: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    """The other way round. A value that the dtype cannot hold raises, or comes back changed."""
    if not _is_moment(dtype):
        return pl.Series(values, dtype=dtype)
    if not all(isinstance(value, Moment) for value in values):
        raise TypeError("expected times")
    return pl.Series([v.nanoseconds // _unit(dtype) for v in values], dtype=pl.Int64).cast(dtype)


def as_literal(value: Any, dtype: pl.DataType) -> pl.Expr:
    """To compare with a column of this dtype. Text compares with any kind of text."""
    if isinstance(value, Moment):
        return pl.lit(value.nanoseconds // _unit(dtype), pl.Int64).cast(dtype)
    return pl.lit(value) if isinstance(value, str) else pl.lit(value, dtype)


def _is_moment(dtype: pl.DataType) -> bool:
    return dtype.is_temporal() and dtype != pl.Date


def _kind(dtype: pl.DataType) -> tuple[type, bool]:
    return dtype.base_type(), is_zoned(dtype)


def _unit(dtype: pl.DataType) -> int:
    return _NANOSECONDS[dtype.time_unit if isinstance(dtype, pl.Datetime | pl.Duration) else "ns"]


def is_zoned(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None


def leaves(dtype: Any) -> list[pl.DataType]:
    """The dtype, or for a Struct those of its fields, however deep."""
    if isinstance(dtype, pl.Struct):
        return [leaf for field in dtype.fields for leaf in leaves(field.dtype)]
    return [dtype]


def inner_dtype(dtype: pl.DataType) -> pl.DataType:
    return pl.Series(dtype=dtype.inner).dtype if isinstance(dtype, pl.List | pl.Array) else dtype


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean
