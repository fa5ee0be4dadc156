"""Integer codes for a wide column that takes few values: rounded scores, sparse ids, hours."""

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks, in_threads
from polars_clfmetrics.counting.dense import reader

_MOST_VALUES = 1100
_SAMPLE = 1 << 14
_SLOT_BITS = 16
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xFF51AFD7ED558CCD, 0xD6E8FEB86659FD93)


def few_codes(column: pl.Series) -> tuple[Array, pl.Series] | None:
    """Each row's place among some values, and those values; None if the column does not suit.

    A sample supplies the values, and a hash of each one's bits is its slot in a lookup table.
    The rows that the table gets wrong, which are few, are coded the slow way.
    """
    wide = column.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.UInt64, pl.Datetime)
    if not wide or len(column) < 4 * BLOCK or column.has_nulls():
        return None
    stored = column.to_physical()

    def bits(part: pl.Series) -> Array:
        array = part.to_numpy()
        return array.view(f"u{array.itemsize}")

    known = np.unique(bits(stored.gather_every(len(column) // _SAMPLE | 1)))
    if len(known) > _MOST_VALUES:
        return None
    multiplier = max(_MULTIPLIERS, key=lambda m: len(np.unique(_slots(known, m))))
    table = np.zeros(1 << _SLOT_BITS, np.uint16)
    table[_slots(known, multiplier)] = np.arange(len(known))
    owners, codes = known[table], np.empty(len(column), np.uint16)

    read = reader(stored)

    def look_up(rows: slice) -> Array:
        block = read(rows).view(known.dtype)
        slots = _slots(block, multiplier)
        table.take(slots, out=codes[rows], mode="clip")
        missed: Array = rows.start + np.flatnonzero(owners.take(slots, mode="clip") != block)
        return missed

    missed = np.concatenate(in_threads(look_up, blocks(len(column))))
    if len(missed) > len(column) // 10:
        return None
    others, places = np.unique(bits(stored.gather(missed)), return_inverse=True)
    if len(known) + len(others) > 1 << 16:
        return None
    codes[missed] = len(known) + places
    values = np.concatenate([known, others]).view(stored.head(0).to_numpy().dtype)
    return codes, pl.Series(column.name, values).cast(column.dtype)


def _slots(bits: Array, multiplier: int) -> Array:
    hashed: Array = bits * np.uint64(multiplier)
    hashed >>= 64 - _SLOT_BITS
    return hashed.view(np.int64)
