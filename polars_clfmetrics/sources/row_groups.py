"""The tuned Parquet path: count the codes that row groups store, and decode only the cells."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from polars_clfmetrics.arrays import BLOCK, Array
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import Schema, choice, dtype_of, is_made_by, operands
from polars_clfmetrics.kernels.codes import from_codes, has_codes
from polars_clfmetrics.kernels.dense import Grid, TooSparse, count_block, span_of
from polars_clfmetrics.reserved import MEASURES, OK, SHARED
from polars_clfmetrics.sources.dataset import Dataset, Piece, SeenDtypes, conform, note
from polars_clfmetrics.sources.files import File
from polars_clfmetrics.sources.readers import open_parquet
from polars_clfmetrics.values import is_text

_KEPT = "kept:"
_MOST_CELLS = 1 << 21
_MOST_WORDS = 5000


@dataclass(frozen=True)
class Counting:
    """What is counted: the files' own columns, and any computed keys and filter."""

    # The file's column behind each key of the cells, and that of the weights.
    bare: Mapping[str, str]
    weight: str | None
    # Expressions that are worked out for each row, and then counted as columns are.
    of_rows: Mapping[str, pl.Expr] = field(default_factory=dict)
    # The other keys, and the filter, from the cells of those and of columns with few values.
    of_cells: Mapping[str, pl.Expr] = field(default_factory=dict)
    # The dtypes that the expressions were checked against.
    dtypes: Schema = field(default_factory=dict)

    @classmethod
    def from_exprs(
        cls,
        bare: Mapping[str, str],
        weight: str | None,
        exprs: Mapping[str, pl.Expr],
        where: pl.Expr | None,
        schema: Schema,
        partitions: Collection[str],
    ) -> "Counting":
        def has_few_values(name: str) -> bool:
            if schema[name].is_float():  # its codes lose the sign of zero
                return False
            is_coded = is_text(schema[name]) or schema[name] in (pl.Date, pl.Boolean)
            return is_coded or name in (*partitions, *bare.values())

        of_rows: dict[str, pl.Expr] = {}

        def on_cells(expr: pl.Expr) -> pl.Expr:
            if all(map(has_few_values, expr.meta.root_names())):
                return expr
            # Text is slow to make and to count, so a choice between words waits for the cells.
            if is_made_by(expr, choice) and is_text(dtype_of(expr, rows) or pl.Null()):
                return choice(*map(on_cells, operands(expr)))
            of_rows[name := f"{SHARED}{len(of_rows)}"] = expr
            return pl.col(name)

        rows, exprs = pl.LazyFrame(schema=schema), {**exprs}
        exprs |= {} if where is None else {_KEPT: where}
        of_cells = {name: on_cells(expr.meta.undo_aliases()) for name, expr in exprs.items()}
        dtypes = {name: schema[name] for name in _root_names(exprs.values())}
        return cls(bare, weight, of_rows, of_cells, dtypes)

    @property
    def counted(self) -> list[str]:
        """The columns of the files that are counted as they stand."""
        names = dict.fromkeys([*self.bare.values(), *_root_names(self.of_cells.values())])
        return [name for name in names if name not in self.of_rows]

    @property
    def read_by_rows(self) -> list[str]:
        return _root_names(self.of_rows.values())

    def keys(self, cells: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series | None]:
        """From cells with the columns `counted` and `of_rows`: their keys, and which are kept."""
        keys = {name: cells[column] for name, column in self.bare.items()}
        worked_out = cells.with_columns(expr.alias(name) for name, expr in self.of_cells.items())
        keys |= {name: worked_out[name] for name in self.of_cells}
        kept = keys.pop(_KEPT, None)
        return pl.DataFrame(keys), kept


def _root_names(exprs: Collection[pl.Expr]) -> list[str]:
    return list(dict.fromkeys(name for expr in exprs for name in expr.meta.root_names()))


class Unsuited(Exception):
    """These files need the lazy group-by."""


def count_row_groups(
    dataset: Dataset, counting: Counting, stop: Event | None
) -> tuple[list[pl.DataFrame], SeenDtypes]:
    """Cells as the group-by would name them."""
    weight, counted = counting.weight, counting.counted
    columns = list(dict.fromkeys([*counted, *counting.read_by_rows, *([weight] if weight else [])]))
    stored = [name for name in columns if name not in dataset.partition_schema]
    stored_keys = [name for name in stored if name in counted]
    if not stored_keys or weight in dataset.partition_schema:
        raise Unsuited
    seen: SeenDtypes = {}
    counters: dict[object, _Counter] = {}
    known, schema = None, {}
    for piece in dataset.pieces:
        with open_coded(piece.file, stored_keys) as parquet:
            if not parquet.metadata.num_rows:
                continue
            if counting.of_rows and _has_int96(parquet, counting.read_by_rows):
                raise Unsuited
            arrow = parquet.schema_arrow
            if known is None or not arrow.equals(known, check_metadata=True):
                known, schema = arrow, dataset.schema(piece.file)
                schema = {name: schema[name] for name in columns}
                note(seen, schema, piece.file)
                if not all(_suits(schema[name]) for name in stored_keys):
                    raise Unsuited
                if pl.Null in schema.values():  # it may stand for a type that Polars lacks
                    raise Unsuited
                if any(schema[name] != dtype for name, dtype in counting.dtypes.items()):
                    raise Unsuited
            shared = {name: value for name, value in piece.partition.items() if name in schema}
            literals = dataset.literals(piece) if counting.of_rows else []
            for batch in _batches(parquet, piece, stored):
                if stop is not None and stop.is_set():
                    return [], seen
                worked_out = _of_rows(batch, counting, literals)
                arrays = [*map(batch.column, stored_keys), *map(_as_codes, worked_out)]
                nullable = tuple(a.null_count > 0 for a in arrays)
                kind = (*schema.values(), *shared.values(), nullable)
                if kind not in counters:
                    dtypes = schema | {column.name: column.dtype for column in worked_out}
                    names = [*stored_keys, *counting.of_rows]
                    counters[kind] = _Counter(names, dtypes, shared, nullable)
                try:
                    counters[kind].add(arrays, _weights(batch.column(weight)) if weight else [])
                except TooSparse:
                    raise Unsuited from None
    return [counter.cells(counting) for counter in counters.values()], seen


@contextmanager
def open_coded(file: File, columns: Sequence[str] = ()) -> Iterator[Any]:
    """Open a file so that the text among `columns` is read as dictionary codes."""
    try:
        with open_parquet(file, read_dictionary=list(columns)) as parquet:
            yield parquet
    except (KeyError, OSError, pa.ArrowException):
        # A column may be nested, or encoded as pyarrow cannot decode. Polars reads those, and
        # names the file if a column is absent or the file is damaged.
        raise Unsuited from None


class _Counter:
    """One grid, and the words that its text codes stand for."""

    def __init__(
        self,
        names: Sequence[str],
        schema: Mapping[str, pl.DataType],
        partition: Mapping[str, Any],
        nullable: Sequence[bool],
    ) -> None:
        self.names, self.schema, self.partition, self.nullable = names, schema, partition, nullable
        self.words: list[dict[str | None, int]] = [{} for _ in names]
        self.grid = Grid(_MOST_CELLS)

    def add(self, arrays: Sequence[Any], sums: Sequence[Array]) -> None:
        codes, flags, spans = [], [], []
        axes: list[range | Array] = []
        for i, array in enumerate(arrays):
            if pa.types.is_dictionary(array.type):
                words = self._words(array, i)
                codes.append(_filled(array.indices, len(words) - 1))
                spans.append(range(len(words)))
                axes.append(words)
                continue
            if array.null_count:
                flags.append(_filled(array.is_null(), 0))
            codes.append(_filled(array, None))
            spans.append(span_of(codes[-1]))
            axes.append(spans[-1])
        either = [range(2)] * len(flags)
        totals = count_block([*codes, *flags], [*spans, *either], sums, _MOST_CELLS)
        self.grid.merge([*axes, *either], totals)

    def cells(self, counting: Counting) -> pl.DataFrame:
        offsets, totals = self.grid.cells()
        flags = iter(offsets[len(self.names) :])
        columns = {}
        for i, name in enumerate(self.names):
            like = pl.Series(dtype=self.schema[name])
            if self.words[i]:
                columns[name] = pl.Series([*self.words[i]], dtype=like.dtype).gather(offsets[i])
            else:
                columns[name] = from_codes(offsets[i], self.grid.lows[i], like)
                if self.nullable[i]:
                    columns[name].scatter(np.flatnonzero(next(flags)), None)
        for name, value in self.partition.items():
            columns[name] = pl.repeat(value, len(totals[0]), dtype=self.schema[name], eager=True)
        with or_else_group_by():
            keys, kept = counting.keys(pl.DataFrame(columns))
            cells = keys.with_columns(map(pl.Series, MEASURES, totals))
            cells = cells if kept is None else cells.filter(kept)
        return cells.with_columns(pl.lit(True).alias(OK + "weight")) if len(totals) > 1 else cells

    def _words(self, array: Any, i: int) -> Array:
        """This counter's code for each entry of a row group's dictionary, then for null."""
        if len(array.dictionary) > _MOST_WORDS or not is_text(self.schema[self.names[i]]):
            raise Unsuited
        entries, known = array.dictionary.to_pylist(), self.words[i]
        if self.nullable[i]:
            entries.append(None)
        return np.array([known.setdefault(word, len(known)) for word in entries])


@contextmanager
def or_else_group_by() -> Iterator[None]:
    """An error here may come from a row that the filter drops, or from one odd file.

    The group-by tells which errors are real.
    """
    try:
        yield
    except (InputError, pl.exceptions.PolarsError):
        raise Unsuited from None


def _of_rows(batch: Any, counting: Counting, partition: Sequence[pl.Expr]) -> list[pl.Series]:
    if not counting.of_rows:
        return []
    read = {name: counting.dtypes[name] for name in counting.read_by_rows}
    with or_else_group_by():
        rows = pl.DataFrame(batch.select([name for name in read if name in batch.schema.names]))
        plan = conform(rows.lazy().with_columns(partition), read)
        keys = plan.select(expr.alias(name) for name, expr in counting.of_rows.items())
        return keys.collect(engine="in-memory").get_columns()


def _as_codes(column: pl.Series) -> Any:
    """As pyarrow would read it from a file."""
    if not _suits(column.dtype):
        raise Unsuited
    if is_text(column.dtype):
        return column.cast(pl.String).to_arrow().dictionary_encode()
    return column.to_arrow()


def _has_int96(parquet: Any, columns: Sequence[str]) -> bool:
    """pyarrow wraps such a time around if it lies after 2262, as 9999-12-31 for "never" does."""
    old = (column.path for column in parquet.schema if column.physical_type == "INT96")
    return any(path == name or path.startswith(f"{name}.") for path in old for name in columns)


def _suits(dtype: pl.DataType) -> bool:
    return has_codes(dtype) or is_text(dtype) or dtype.is_float()


def _batches(parquet: Any, piece: Piece, columns: Sequence[str]) -> Iterator[Any]:
    """Record batches. Those of small row groups are joined, as each costs a fixed time."""
    waiting, rows = [], 0
    for batch in parquet.iter_batches(2 * BLOCK, piece.row_groups, columns, use_threads=False):
        waiting.append(batch)
        rows += batch.num_rows
        if rows >= BLOCK // 2:
            yield from _joined(waiting)
            waiting, rows = [], 0
    if rows:
        yield from _joined(waiting)


def _joined(batches: list[Any]) -> list[Any]:
    if len(batches) > 1:
        batches = pa.Table.from_batches(batches).unify_dictionaries().combine_chunks().to_batches()
    return batches


def _filled(array: Any, stand_in: int | None) -> Array:
    """The stored integers. By default the smallest of them stands in for a null."""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.uint8())
    elif pa.types.is_date32(array.type):
        array = array.view(pa.int32())
    elif pa.types.is_floating(array.type):
        try:
            array = array.cast(pa.int64())  # pandas stores labels as floats once one is missing
        except pa.ArrowInvalid:
            raise Unsuited from None
    elif not pa.types.is_integer(array.type):
        raise Unsuited
    if array.null_count:
        import pyarrow.compute as pc

        array = array.fill_null(stand_in if stand_in is not None else pc.min(array).as_py() or 0)
    # `to_numpy` would import pandas, which takes longer than most runs.
    return np.from_dlpack(array)


def _weights(array: Any) -> list[Array]:
    """The weights and their squares. The group-by reports or drops those that are unusable."""
    if array.null_count or not (
        pa.types.is_floating(array.type) or pa.types.is_integer(array.type)
    ):
        raise Unsuited
    weight = np.from_dlpack(array).astype(float, copy=False)
    if not (weight.min() >= 0 and weight.max() < np.inf):
        raise Unsuited
    return [weight, weight * weight]
