"""Counting rows for each combination of keys, and finishing the counts eagerly or lazily."""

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
    keys = [name for name in schema if name not in ("n", *sums)]
    if isinstance(rows, pl.LazyFrame):
        return _group_by(rows, keys, sums)
    if rows.height and keys and "n" not in schema:
        with suppress(TooSparse):
            return _count_codes(rows, keys, sums)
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
    wide = [key for key in keys if not has_codes(rows[key].dtype) or _is_spread_out(rows[key])]
    if len(wide) > 2:  # coding them all would take longer than hashing them together
        raise TooSparse
    values = {}
    for key in wide:
        if (coded := few_codes(rows[key])) is None:
            raise TooSparse
        rows, values[key] = rows.with_columns(pl.Series(key, coded[0])), coded[1]
    cells = count_dense(rows, keys, sums)
    return (
        cells.with_columns(v.gather(cells[key]) for key, v in values.items()) if values else cells
    )


def _is_spread_out(column: pl.Series) -> bool:
    first = [value for value in column.head(50) if value is not None]
    return column.dtype.is_integer() and max(first, default=0) - min(first, default=0) > MOST_CELLS


def _group_by(rows: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.LazyFrame:
    if "n" not in rows.collect_schema():
        rows = rows.with_columns(n=pl.lit(1, pl.Int64))  # pl.len() stops at 2^32
    # Packing narrow keys into one integer gains nothing here: the engine already does so.
    return rows.group_by(keys).agg(pl.col("n", *sums).sum())
