"""Counting rows for each combination of keys."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.kernels.codes import encode, has_codes, to_codes
from polars_clfmetrics.kernels.dense import MOST_CELLS, TooSparse, count_dense, packed, span_of
from polars_clfmetrics.reserved import CELL, WEIGHTS
from polars_clfmetrics.threads import collect, in_threads, is_called_back
from polars_clfmetrics.values import Frame

# Below this, the streaming engine's start-up costs more than it saves.
_FEW_ROWS = 50_000
# The kernels hold the GIL for 30% of their time, or 16% on text, and that part does not speed up
# with more threads. Past these numbers of them, Polars' own group-by is as fast.
MOST_THREADS, MOST_THREADS_ON_TEXT = 8, 16
_MOST_VALUES = 1100
_SAMPLE = 1 << 14
_SLOT_BITS = 16
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD, 0xD6E8FEB86659FD93)
# Arrow keeps text of up to this many bytes within its 16-byte view, padded with zeros.
_INLINE = 12


def kernels_win(dtypes: Iterable[pl.DataType]) -> bool:
    has_text = any(dtype == pl.String for dtype in dtypes)
    return pl.thread_pool_size() <= (MOST_THREADS_ON_TEXT if has_text else MOST_THREADS)


def count(rows: Frame, sums: Sequence[str] = WEIGHTS) -> Frame:
    """Group by every column but `n` and `sums`, which add up. Without `n`, a row counts once."""
    schema = rows.collect_schema()
    sums = [name for name in sums if name in schema]
    keys = [name for name in schema if name not in ("n", *sums)]
    if isinstance(rows, pl.LazyFrame):
        return _group_by(rows, keys, sums)
    if rows.height and keys and "n" not in schema and kernels_win(rows.dtypes):
        with suppress(TooSparse):
            return _count_codes(rows, keys, sums)
    plan = _group_by(rows.lazy(), keys, sums)
    return plan.collect(engine="in-memory") if rows.height < _FEW_ROWS else collect(plan)


def distinct(column: pl.Series) -> pl.Series:
    """Sorted. Counting finds the few values of a long column faster than hashing does."""
    return encode(column if len(column) < _FEW_ROWS else count(column.to_frame()).to_series())[1]


def distinct_rows(rows: pl.DataFrame) -> int:
    """A frame's own `n_unique` runs the streaming engine, which a callback must not."""
    return rows.to_struct().n_unique()


def cell_of(rows: pl.DataFrame, cells: pl.DataFrame) -> Array:
    """Each row's index in `cells`, which holds each distinct row of some of its columns once."""
    keys: list[str] = []
    for key in cells.columns:  # most keys follow from the others
        if distinct_rows(cells.select(*keys, key)) > (
            distinct_rows(cells.select(keys)) if keys else 1
        ):
            keys.append(key)
    indices = np.arange(cells.height, dtype=np.min_scalar_type(cells.height))
    if all(has_codes(cells[key].dtype) and not cells[key].has_nulls() for key in keys):
        known = [to_codes(cells[key]) for key in keys]
        spans = [span_of(codes) for codes in known]
        size = math.prod(span.stop - span.start for span in spans)
        if keys and size <= MOST_CELLS:
            table = np.zeros(size, indices.dtype)
            table[packed(known, spans)] = indices
            return table.take(packed([to_codes(rows[key]) for key in keys], spans))
    if not keys:
        return indices.repeat(rows.height)
    index = cells.select(keys).with_columns(pl.Series(CELL, indices))
    joined = rows.select(keys).join(index, keys, "left", nulls_equal=True, maintain_order="left")
    return joined[CELL].to_numpy()


def _count_codes(rows: pl.DataFrame, keys: list[str], sums: Sequence[str]) -> pl.DataFrame:
    """The dense kernel, on the keys' own codes or on those that `lookup_codes` gives them."""
    wide = [key for key in keys if not has_codes(rows[key].dtype) or _is_spread_out(rows[key])]
    # Polars hashes numbers well, so coding gains on only one such column. Text always gains.
    if sum(rows[key].dtype != pl.String for key in wide) > 1:
        raise TooSparse
    samples = {key: known for key in wide if (known := known_values(rows[key])) is not None}
    if len(samples) < len(wide) or math.prod(map(len, samples.values())) > min(
        rows.height, MOST_CELLS
    ):
        raise TooSparse
    values = {}
    for key, known in samples.items():
        if (coded := lookup_codes(rows[key], known)) is None:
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
    if is_called_back():  # Polars would hand plain sums to the streaming engine; see `threads`
        return rows.group_by(keys).agg("n", *sums).with_columns(pl.col("n", *sums).list.sum())
    # Packing narrow keys into one integer gains nothing here: the engine already does so.
    return rows.group_by(keys).agg(pl.col("n", *sums).sum())


def lookup_codes(column: pl.Series, known: pl.Series) -> tuple[Array, pl.Series] | None:
    """Each row's index among some values, and those values; None if they are too many.

    A sample supplies the `known` values, and a hash of each one's bits is its slot in a table.
    The rows that the table gets wrong, which are few, are coded the slow way.
    """
    words = _words(known.rechunk())
    multiplier = max(_MULTIPLIERS, key=lambda m: len(np.unique(_slots(words, m))))
    table = np.zeros(1 << _SLOT_BITS, np.uint16)
    table[_slots(words, multiplier)] = np.arange(len(known))
    codes = np.empty(len(column), np.uint16)

    def look_up(part: tuple[Array, int, slice]) -> Array:
        """It returns the rows that the table gets wrong."""
        chunk, start, rows = part
        block, block_codes = chunk[rows], codes[start + rows.start : start + rows.stop]
        table.take(_slots(block, multiplier), out=block_codes, mode="clip")
        differs = words.take(block_codes, axis=0, mode="clip") != block
        is_wrong = differs.view(f"u{differs.shape[1]}") != 0
        wrong: Array = np.flatnonzero(is_wrong) + start + rows.start
        return wrong

    chunks = (
        column if len(column) > BLOCK // 8 * column.n_chunks() else column.rechunk()
    ).get_chunks()
    starts = np.cumsum([0, *map(len, chunks)])
    pairs = zip(map(_words, chunks), starts.tolist(), strict=False)
    parts = [(c, start, rows) for c, start in pairs for rows in blocks(len(c))]
    missed = np.concatenate(in_threads(look_up, parts, needs_polars=False))
    if len(missed) > len(column) // 10:
        return None
    indices, others = encode(column.gather(missed))
    if len(known) + len(others) > 1 << 16:
        return None
    codes[missed] = len(known) + indices
    return codes, pl.concat([known, others])


def known_values(column: pl.Series) -> pl.Series | None:
    """The values of a sample, if the column suits a lookup table."""
    wide = (pl.Float64, pl.Float32, pl.Int64, pl.UInt64, pl.Datetime, pl.String)
    if column.dtype not in wide or len(column) < 4 * BLOCK or column.has_nulls():
        return None
    known = column.gather_every(len(column) // _SAMPLE | 1).unique()
    is_long = column.dtype == pl.String and (known.str.len_bytes() > _INLINE).any()
    return None if is_long or len(known) > _MOST_VALUES else known


def _words(chunk: pl.Series) -> Array:
    """The bits of each value, shaped (row, word). Nothing is copied."""
    if chunk.dtype != pl.String:
        values = chunk.to_physical().to_numpy()
        return values.view(f"u{values.itemsize}")[:, None]
    text: Any = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(text.buffers()[1], np.uint64, 2 * len(text), 16 * text.offset)
    return views.reshape(-1, 2)


def _slots(words: Array, multiplier: int) -> Array:
    hashed: Array = words[:, 0] * np.uint64(multiplier)
    if words.shape[1] > 1:
        hashed += words[:, 1]
        hashed *= np.uint64(multiplier)
    hashed >>= 64 - _SLOT_BITS
    return hashed.view(np.int64)
