"""A feature cut into bins of rows, and the conditions in SQL that select spans of those bins."""

from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.conditions import differs_from_utc
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.values import is_text

MOST_VALUES = 200
_NAN = "CAST('NaN' AS DOUBLE)"


@dataclass(frozen=True)
class Feature:
    # Each row's bin, and the name of each bin.
    codes: Array
    names: list[str | None]
    conditions: list[str]
    # Whether each condition (row) holds in each bin (column).
    members: Array


def check_features(inputs: Inputs) -> None:
    for key, dtype in inputs.source.select(inputs.features.exprs).collect_schema().items():
        ordered = dtype.is_numeric() or dtype in (pl.Date, pl.Datetime, pl.Time)
        if not (ordered or is_text(dtype) or dtype in (pl.Boolean, pl.Null)):
            name = key.removeprefix(KEY)
            raise InputError(f"feature {name!r} is {dtype}; cast it to text, a number or a date")


def make_feature(column: pl.Series, n: pl.Series | None, bins: int, least: float) -> Feature:
    """`n` counts the rows that each value stands for. A value needs `least` rows for a bin."""
    name = '"' + column.name.replace('"', '""') + '"'
    if is_text(column.dtype) or column.dtype in (pl.Boolean, pl.Null):
        codes, ranges, names = _by_value(column, name, n, least)
    else:
        codes, ranges, names = _by_range(column, name, n, bins)
    size = len(names)
    if column.dtype.is_float() and column.is_nan().any():
        codes = codes.set(column.is_nan().fill_null(False), size)
        # Polars puts NaN above every number, so an open-ended range has to exclude it.
        ranges = {f"{c} AND {name} <> {_NAN}" if size - 1 in r else c: r for c, r in ranges.items()}
        ranges[f"{name} = {_NAN}"], size = range(size, size + 1), size + 1
        names.append("NaN")
    if column.has_nulls():
        codes = codes.set(column.is_null(), size)
        ranges[f"{name} IS NOT NULL"] = range(size)
        ranges[f"{name} IS NULL"], size = range(size, size + 1), size + 1
        names.append(None)
    members = np.zeros((len(ranges), size))
    for row, span in zip(members, ranges.values(), strict=True):
        row[span.start : span.stop] = 1
    return Feature(codes.to_numpy(), names, list(ranges), members)


_Bins = tuple[pl.Series, dict[str, range], list[str | None]]


def _by_value(column: pl.Series, name: str, n: pl.Series | None, least: float) -> _Bins:
    """A bin for each common value, and one for the rest."""
    text = column.cast(pl.String).alias("value")
    common = (
        count(pl.DataFrame([text] if n is None else [text, n]))
        .filter(pl.col("value").is_not_null(), pl.col("n") >= least)
        .sort("n", "value", descending=[True, False])["value"]
        .head(MOST_VALUES)
    )
    codes = text.cast(pl.Enum(common), strict=False).to_physical().fill_null(len(common))
    literals = common.str.to_uppercase() if column.dtype == pl.Boolean else map(_literal, common)
    ranges = {f"{name} = {literal}": range(i, i + 1) for i, literal in enumerate(literals)}
    return codes.cast(pl.UInt8), ranges, [*common, "(other)"]


def _by_range(column: pl.Series, name: str, n: pl.Series | None, bins: int) -> _Bins:
    """Bins of about equal size, and a condition for every span of neighbouring bins."""
    if column.dtype == pl.Datetime:
        name = _on_its_clock(column, name, by_day=column.dt.date().n_unique() >= bins)
        column = column.to_frame().select(pl.sql_expr(name)).to_series()
    values, exact = _edges(column, n, bins)
    edges = [_literal(value) for value in values]
    # The bins come from the very comparisons that are reported, so the two cannot disagree.
    above = [pl.sql_expr(f"x >= {edge}").cast(pl.UInt8) for edge in edges[1:]]
    codes = column.to_frame("x").with_columns(x=pl.sum_horizontal(pl.lit(0, pl.UInt8), *above))

    def condition(start: int, stop: int) -> str:
        if exact and stop == start + 1:
            return f"{name} = {edges[start]}"
        lower = [f"{name} >= {edges[start]}"] if start else []
        return " AND ".join(lower + ([f"{name} < {edges[stop]}"] if stop < len(edges) else []))

    def bin_name(index: int) -> str | None:
        if exact or len(values) == 1:
            has_infinity = column.dtype.is_float() and column.is_infinite().any()
            return f"{values[index]} or infinite" if has_infinity else str(values[index])
        if index == len(values) - 1:
            return f">= {values[index]}"
        return f"[{values[index]}, {values[index + 1]})" if index else f"< {values[1]}"

    spans = [span for span in combinations(range(len(edges) + 1), 2) if span != (0, len(edges))]
    return (
        codes.to_series().cast(pl.UInt8),
        {condition(*span): range(*span) for span in spans},
        [*map(bin_name, range(len(values)))] or ["(other)"],
    )


def _on_its_clock(times: pl.Series, name: str, *, by_day: bool) -> str:
    """SQL for the date or the time. A cast would give those in UTC, so a zone's are text."""
    if differs_from_utc(times.dtype):
        return f"STRFTIME({name}, '{'%F' if by_day else '%F %T%.f'}')"
    return f"CAST({name} AS {'DATE' if by_day else 'TIMESTAMP'})"


def _edges(column: pl.Series, n: pl.Series | None, bins: int) -> tuple[list[Any], bool]:
    """The lowest value of each bin, and whether every bin holds just that value."""
    table = pl.DataFrame([column.alias("value"), *([] if n is None else [n])]).drop_nulls()
    if column.dtype.is_float():
        table = table.filter(pl.col("value").is_finite())
    table = table.sort("value")
    values = table["value"]
    if values.n_unique() <= bins:
        exact = not (column.dtype.is_float() or column.dtype in (pl.Datetime, pl.Time))
        return list(values.unique(maintain_order=True)), exact

    def quantiles(offset: float) -> pl.Series:
        shares = np.arange(1, bins) / bins + offset
        if n is None:
            return values.gather((shares * len(values)).astype(int))
        reached = table["n"].cum_sum().to_numpy()
        return values.gather(np.searchsorted(reached, (shares * reached[-1]).astype(int), "right"))

    edges = exact_edges = list(quantiles(0))
    if column.dtype.is_float():
        edges = list(map(_roundest, edges, quantiles(-0.01), quantiles(0.01)))
    # A value that fills a bin by itself, as 0 often does, is cut off on both sides.
    common = {a for a, b in pairwise([values[0], *exact_edges]) if a == b}
    kept = [edge for edge, exact in zip(edges, exact_edges, strict=True) if exact not in common]
    following = [after for value in common for after in values.filter(values > value).head(1)]
    return sorted({values[0], *kept, *common, *following}), False


def _roundest(value: float, low: float, high: float) -> float:
    """The number with the fewest digits that cuts the rows at about the same place."""
    if low <= 0 <= high:
        return 0.0
    roundings = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(number for number in roundings if low <= number <= high)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, date | time):
        kind = "TIMESTAMP" if isinstance(value, datetime) else type(value).__name__.upper()
        return f"{kind} '{value}'"
    return str(value)
