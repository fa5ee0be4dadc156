"""Counting rows for each combination of keys, and finishing the counts eagerly or lazily."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from polars_clfmetrics.counting.codes import has_codes
from polars_clfmetrics.counting.dense import MOST_CELLS, TooSparse, count_dense
from polars_clfmetrics.counting.few import few_codes
from polars_clfmetrics.options import Frame

# Below this, the streaming engine's start-up costs more than it saves.
_FEW_ROWS = 50_000


def count(rows: Frame, sums: Sequence[str] = ("weight", "weight_sq")) -> Frame:
    """Group by every column but `n` and `sums`, which add up. Without `n`, a row counts once."""
    schema = rows.collect_schema()
    sums = [name for name in sums if name in schema]
    keys = {name: dtype for name, dtype in schema.items() if name not in ("n", *sums)}
    if isinstance(rows, pl.LazyFrame):
        return _group_by(rows, keys, sums)
    if rows.height and keys and "n" not in schema:
        with suppress(TooSparse):
            return _count_codes(rows, list(keys), sums)
    plan = _group_by(rows.lazy(), keys, sums)
    return plan.collect(engine="in-memory" if rows.height < _FEW_ROWS else "streaming")


def finish(counted: Frame, derive: Callable[[pl.DataFrame], pl.DataFrame]) -> Frame:
    """Apply `derive` to a table, now or when the plan is collected."""
    if isinstance(counted, pl.DataFrame):
        return derive(counted)
    # A dry run on no rows gives the schema, and raises at the call what the schema shows.
    # The optimizer pushes nothing through map_batches, so later steps cannot skip a check.
    schema = derive(pl.DataFrame(schema=counted.collect_schema())).schema
    return counted.map_batches(derive, schema=schema)


def collected(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    return frame if isinstance(frame, pl.DataFrame) else frame.collect()


def _count_codes(rows: pl.DataFrame, keys: list[str], sums: Sequence[str]) -> pl.DataFrame:
    """The dense kernel, on the keys' own codes or on those that `few_codes` gives them."""
    if any(rows[key].dtype.is_nested() or rows[key].dtype == pl.String for key in keys):
        raise TooSparse
    values = {}
    for column in (rows[key] for key in keys):
        if not has_codes(column.dtype) or _is_spread_out(column):
            if (coded := few_codes(column)) is None:
                raise TooSparse
            rows = rows.with_columns(pl.Series(column.name, coded[0]))
            values[column.name] = coded[1]
    cells = count_dense(rows, keys, sums)
    return (
        cells.with_columns(v.gather(cells[key]) for key, v in values.items()) if values else cells
    )


def _is_spread_out(column: pl.Series) -> bool:
    first = [value for value in column.head(50) if value is not None]
    return column.dtype.is_integer() and max(first, default=0) - min(first, default=0) > MOST_CELLS


def _group_by(
    rows: pl.LazyFrame, keys: dict[str, pl.DataType], sums: Sequence[str]
) -> pl.LazyFrame:
    if "n" not in rows.collect_schema():
        rows = rows.with_columns(n=pl.lit(1, pl.Int64))  # pl.len() stops at 2^32
    totals = pl.col("n", *sums).sum()
    packed = _packable(keys)
    if len(packed) < 2:
        return rows.group_by(list(keys)).agg(totals)
    loose = [key for key in keys if key not in packed]
    grouped = rows.group_by(_pack(packed).alias("packed"), *loose).agg(totals)
    return grouped.with_columns(_unpack(packed)).select(*keys, "n", *sums)


def _packable(keys: dict[str, pl.DataType]) -> dict[str, pl.DataType]:
    """Keys that fit one integer together, which hashes much faster than several do."""
    packed: dict[str, pl.DataType] = {}
    for name, dtype in keys.items():
        if _span(dtype) and math.prod(map(_radix, [*packed.values(), dtype])) < 2**63:
            packed[name] = dtype
    return packed


def _span(dtype: pl.DataType) -> range:
    """Every code that a narrow dtype can hold; empty for the others."""
    if isinstance(dtype, pl.Enum):
        return range(len(dtype.categories))
    return _SPANS.get(dtype.base_type(), range(0))


_SPANS: dict[object, range] = {
    pl.Boolean: range(2),
    pl.UInt8: range(2**8),
    pl.UInt16: range(2**16),
    pl.UInt32: range(2**32),
    pl.Int8: range(-(2**7), 2**7),
    pl.Int16: range(-(2**15), 2**15),
    pl.Int32: range(-(2**31), 2**31),
    pl.Date: range(-(2**31), 2**31),
}


def _radix(dtype: pl.DataType) -> int:
    return len(_span(dtype)) + 1  # the last digit stands for null


def _pack(keys: dict[str, pl.DataType]) -> pl.Expr:
    wide = pl.Int32 if math.prod(map(_radix, keys.values())) < 2**31 else pl.Int64
    packed = None
    for name, dtype in keys.items():
        span = _span(dtype)
        digit = pl.col(name).to_physical().cast(wide).fill_null(span.stop)
        digit = digit - span.start if span.start else digit
        packed = digit if packed is None else packed * _radix(dtype) + digit
    assert packed is not None
    return packed


def _unpack(keys: dict[str, pl.DataType]) -> list[pl.Expr]:
    columns, rest = [], pl.col("packed")
    for name, dtype in reversed(keys.items()):
        span = _span(dtype)
        code = rest % _radix(dtype) + span.start
        code = pl.when(code < span.stop).then(code).alias(name)
        if isinstance(dtype, pl.Enum):
            columns.append(code.cast(pl.Series(dtype=dtype).to_physical().dtype).cat.to(dtype))
        else:
            columns.append(code.cast(dtype))
        rest = rest // _radix(dtype)
    return columns
