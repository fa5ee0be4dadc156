"""Integer codes for a wide column that takes few values: short text, rounded scores, sparse ids."""

from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.kernels.codes import encode
from polars_clfmetrics.threads import in_threads

_MOST_VALUES = 1100
_SAMPLE = 1 << 14
_SLOT_BITS = 16
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD, 0xD6E8FEB86659FD93)
# Arrow keeps text of up to this many bytes within its 16-byte view, padded with zeros.
_INLINE = 12


def lookup_codes(column: pl.Series, known: pl.Series) -> tuple[Array, pl.Series] | None:
    """Each row's place among some values, and those values; None if they are too many.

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
        block, own = chunk[rows], codes[start + rows.start : start + rows.stop]
        table.take(_slots(block, multiplier), out=own, mode="clip")
        differs = words.take(own, axis=0, mode="clip") != block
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
    places, others = encode(column.gather(missed))
    if len(known) + len(others) > 1 << 16:
        return None
    codes[missed] = len(known) + places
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
