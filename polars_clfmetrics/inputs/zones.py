"""Keeping a time from being taken for its date in UTC, which Polars does without a word."""

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import Schema, dtype_of, operands
from polars_clfmetrics.values import leaves

_UTC = (None, "UTC", "Etc/UTC", "GMT", "Etc/GMT")


def is_zoned(dtype: pl.DataType | None) -> bool:
    """Whether its clock differs from that of UTC."""
    return isinstance(dtype, pl.Datetime) and dtype.time_zone not in _UTC


def check_zones(expr: pl.Expr, schema: Schema) -> None:
    """Refuse each step that casts such a time, or sets it against one that has no zone."""
    read = (leaf for name in expr.meta.root_names() for leaf in leaves(schema.get(name)))
    if not any(map(is_zoned, read)):
        return
    rows, parts = pl.LazyFrame(schema=schema), operands(expr)
    own, *dtypes = (dtype_of(each, rows) for each in [expr, *parts])
    for part, dtype in zip(parts, dtypes, strict=True):
        check_zones(part, schema)
        if not is_zoned(dtype):
            continue
        if own is not None and _lacks_zone(own) and _is_cast(expr, part, own):
            raise _refusal(part, "a cast would give its date and time in UTC")
        if own in (pl.Boolean, pl.Duration, None) and any(map(_lacks_zone, dtypes)):
            raise _refusal(part, "the date or time beside it has none")


def _lacks_zone(dtype: pl.DataType | None) -> bool:
    is_naive = isinstance(dtype, pl.Datetime) and dtype.time_zone is None
    return is_naive or dtype in (pl.Date, pl.Time)


def _is_cast(expr: pl.Expr, part: pl.Expr, dtype: pl.DataType) -> bool:
    return any(expr.meta.eq(part.cast(dtype, strict=strict)) for strict in (True, False))


def _refusal(time: pl.Expr, hazard: str) -> InputError:
    name = time.meta.output_name()
    return InputError(
        f"{name!r} has a time zone, and {hazard}; for its own date, use .dt.date(), or in SQL "
        f"the text STRFTIME({name}, '%F'), as in STRFTIME({name}, '%F') >= '2024-01-31'"
    )
