"""Integer codes: from columns and back, and how they are sorted and renumbered."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import BLOCK, Array, blocks
from polars_clfmetrics.threads import in_threads


def has_codes(dtype: pl.DataType) -> bool:
    """Whether the values are stored as integers that NumPy can hold."""
    if dtype.is_integer():
        return dtype not in (pl.Int128, pl.UInt128)
    return isinstance(dtype, pl.Boolean | pl.Enum | pl.Categorical | pl.Date)


def to_codes(column: pl.Series) -> Array:
    """The stored integers of a column without nulls."""
    if column.dtype == pl.Boolean and len(column) >= BLOCK // 2:
        # NumPy unpacks bits over ten times faster than Polars does.
        flags: Any = column.rechunk().to_arrow()
        packed = np.frombuffer(flags.buffers()[1], np.uint8)[flags.offset // 8 :]
        skip = flags.offset % 8
        return np.unpackbits(packed, count=skip + len(column), bitorder="little")[skip:]
    codes = stored(column).to_numpy()
    return codes.view(np.uint8) if codes.dtype == bool else codes


def stored(column: pl.Series) -> pl.Series:
    plain = column.dtype.is_integer() or column.dtype == pl.Boolean
    return column if plain else column.to_physical()


def from_codes(offsets: Array, low: int, like: pl.Series) -> pl.Series:
    """The column, named and typed as `like`, whose stored integers are `low + offsets`."""
    codes = offsets.astype(np.uint64) + np.uint64(low) if low > 2**62 else offsets + low
    column = pl.Series(like.name, codes)
    if isinstance(like.dtype, pl.Enum | pl.Categorical):
        return column.cast(stored(like.clear()).dtype).cat.to(like.dtype)
    return column.cast(like.dtype)


def encode(column: pl.Series) -> tuple[Array, pl.Series]:
    """Each row's index among the sorted distinct values, and those values. Null sorts last."""
    if column.is_empty():
        return np.zeros(0, np.int64), column
    if column.has_nulls():
        indices, values = encode(column.drop_nulls())
        codes = np.full(len(column), len(values))
        codes[column.is_not_null().to_numpy()] = indices
        return codes, values.extend_constant(None, 1)
    if has_codes(column.dtype):
        raw = to_codes(column)
        low, high = int(raw.min()), int(raw.max())
        if high - low < max(len(column), 4096) and high < 2**63:
            offsets = raw.astype(np.int64, copy=False)
            present, codes = compact(offsets - low if low else offsets, high - low + 1)
            values = from_codes(present, low, column)
            if not isinstance(column.dtype, pl.Categorical):
                return codes, values
            indices, _ = encode(values.cast(pl.String))  # its codes follow arrival, not order
            return indices[codes], values.sort()
    values = column.unique().sort()
    if column.dtype == pl.String:
        return to_codes(column.cast(pl.Enum(values))).astype(np.int64), values
    index = values.to_frame("value").with_row_index("code")
    joined = column.to_frame("value").join(index, on="value", how="left", maintain_order="left")
    return joined["code"].to_numpy().astype(np.int64), values


def numbered(columns: pl.DataFrame) -> Array:
    """A number for each distinct row, from 0 up. They follow no order, which spares a sort."""
    if columns.width == 1 and has_codes(columns.dtypes[0]):
        return encode(columns.to_series())[0]
    first = (
        columns.with_row_index().select(pl.col("index").first().over(columns.columns)).to_series()
    )
    return compact(first.to_numpy().astype(np.int64), columns.height)[1]


def sort_in_threads(keys: Array) -> None:
    """In place: halve around medians until each thread has a part, then sort the parts."""
    parts = [keys]
    while len(parts) < pl.thread_pool_size() and len(parts[0]) > BLOCK:
        in_threads(lambda part: part.partition(len(part) // 2), parts, needs_polars=False)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_threads(lambda part: part.sort(), parts, needs_polars=False)


class InOrder(NamedTuple):
    """Rows sorted by an id. Those with the i-th distinct id are `rows[edges[i] : edges[i + 1]]`."""

    distinct: Array
    rows: Array
    edges: Array

    @classmethod
    def by_id(cls, ids: Array, size: int) -> "InOrder":
        """Ids lie in `range(size)`."""
        bits = len(ids).bit_length()
        if size.bit_length() + bits > 63:
            rows = np.argsort(ids, kind="stable")
            ordered = ids[rows]
        else:  # sorting keys of (id, row) is several times faster than sorting rows by id
            rows = np.left_shift(ids, bits, dtype=np.int64)
            rows |= np.arange(len(ids))
            sort_in_threads(rows)
            ordered = rows >> bits
            rows &= (1 << bits) - 1
        is_edge = np.ones(len(ids) + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
        edges = np.flatnonzero(is_edge)
        return cls(ordered[edges[:-1]], rows, edges)

    def taken(self, values: Array) -> Array:
        """From a value for each row, to the same in this order."""
        ordered = np.empty(len(values), values.dtype)
        in_threads(
            lambda part: values.take(self.rows[part], out=ordered[part], mode="clip"),
            blocks(len(values), 4 * BLOCK),
            needs_polars=False,
        )
        return ordered

    def indices(self) -> Array:
        """Each row's index among the distinct ids."""
        indices = np.empty(len(self.rows), np.int64)
        indices[self.rows] = np.repeat(np.arange(len(self.distinct)), np.diff(self.edges))
        return indices


def is_sparse(ids: Array, size: int) -> bool:
    """Whether to sort them is cheaper than to keep a table of all that they could be."""
    return size > 4 * len(ids) + 4096


def compact(ids: Array, size: int) -> tuple[Array, Array]:
    """The distinct ids in order, and each id's index among them. Ids lie in `range(size)`."""
    if is_sparse(ids, size):
        in_order = InOrder.by_id(ids, size)
        return in_order.distinct, in_order.indices()
    present = np.zeros(size, bool)
    present[ids] = True
    if present.all():
        return np.arange(size), ids
    distinct, indices = np.flatnonzero(present), np.empty(size, np.int64)
    indices[distinct] = np.arange(len(distinct))
    return distinct, indices[ids]


def positions(ordered: Array, wanted: Array) -> Array:
    """Where each wanted value stands among the ordered ones; their number if it is absent."""
    index = np.searchsorted(ordered, wanted)
    return np.where(np.append(ordered, -1)[index] == wanted, index, len(ordered))
