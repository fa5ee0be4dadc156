"""Parquet files as one lazy frame, though their schemas differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.inputs.classes import common_dtype, is_number, is_text
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.files import File, partitions
from polars_clfmetrics.sources.readers import reading, row_count, scan_parquet
from polars_clfmetrics.threads import cached_property
from polars_clfmetrics.values import inner_dtype

# For each column, the dtypes that it was found with, and a file that has each.
Found: TypeAlias = dict[str, dict[pl.DataType, str]]


@dataclass(frozen=True)
class Piece:
    """A file or some of its row groups, and the partition values that hold for all its rows."""

    file: File
    partition: Mapping[str, Any]
    size: int
    row_groups: range | None = None


@dataclass(frozen=True)
class Dataset:
    pieces: Sequence[Piece]
    # The partition columns that the files do not hold themselves.
    partition_schema: Mapping[str, pl.DataType]

    @classmethod
    def of(cls, files: Sequence[File]) -> "Dataset":
        stored = cls([], {}).schema(files[0])
        table = partitions(files).drop(stored, strict=False)
        rows = table.to_dicts() if table.width else [{}] * len(files)
        pieces = [Piece(file, row, file.size) for file, row in zip(files, rows, strict=True)]
        return cls(pieces, table.schema)

    def schema(self, file: File) -> dict[str, pl.DataType]:
        with reading(file):
            return {**scan_parquet(file).collect_schema(), **self.partition_schema}

    @cached_property
    def typical(self) -> File:
        """The first file that has rows. Writers guess the dtypes of one that has none."""
        with_rows = (piece.file for piece in self.pieces if row_count(piece.file))
        return next(with_rows, self.pieces[0].file)

    def scan(self, columns: Sequence[str]) -> tuple[pl.LazyFrame, Found]:
        """These columns of every piece, in their common dtypes."""
        found: Found = {}
        frames = []
        for piece in self.pieces:
            frame = scan_parquet(piece.file, piece.row_groups, columns)
            frame = frame.with_columns(self.literals(piece))
            with reading(piece.file):
                schema = frame.collect_schema()
                check_columns(piece.file.name, schema.names(), columns)
                frame = frame.select(pl.selectors.by_name(columns))
                # Writers guess the dtypes of a file without rows, so such a file has no say.
                if is_new(found, schema, columns) and not row_count(piece.file):
                    continue
            note(found, {name: schema[name] for name in columns}, piece.file)
            frames.append(frame)
        if not frames:
            return frame, found
        common = unify(found)
        return pl.concat([conform(frame, common) for frame in frames]), found

    def literals(self, piece: Piece) -> list[pl.Expr]:
        dtypes = self.partition_schema
        return [pl.lit(value, dtypes[name]).alias(name) for name, value in piece.partition.items()]


def check_columns(file: str, present: Sequence[str], needed: Sequence[str], hint: str = "") -> None:
    if absent := [name for name in needed if name not in present]:
        raise InputError(
            f"{file!r} has no column {listing(absent)}; it has {listing(present, 30)}{hint}"
        )


def is_new(found: Found, schema: Mapping[str, pl.DataType], columns: Sequence[str]) -> bool:
    return any(schema[name] not in found.get(name, {}) for name in columns)


def note(found: Found, schema: Mapping[str, pl.DataType], file: File) -> None:
    for name, dtype in schema.items():
        found.setdefault(name, {}).setdefault(dtype, file.name)


def unify(found: Found) -> dict[str, pl.DataType]:
    return {name: _widest(name, dtypes) for name, dtypes in found.items()}


def conform(frame: pl.LazyFrame, schema: Mapping[str, pl.DataType]) -> pl.LazyFrame:
    """The columns of `schema`, in its dtypes. Unlike categories meet only by way of text."""
    own = frame.collect_schema()

    def cast(name: str, dtype: pl.DataType) -> pl.Expr:
        column = pl.selectors.by_name(name).as_expr()
        if own[name] == dtype:
            return column
        if _may_round(own[name], dtype):
            return column.map_batches(partial(_exactly, dtype), dtype, is_elementwise=True)
        return (column.cast(pl.String) if is_text(own[name]) else column).cast(dtype)

    return frame.select(cast(name, dtype) for name, dtype in schema.items())


def _may_round(own: pl.DataType, wanted: pl.DataType) -> bool:
    while isinstance(own, pl.List | pl.Array):
        own, wanted = inner_dtype(own), inner_dtype(wanted)
    if own == pl.Datetime:  # nanoseconds reach only from 1677 to 2262
        return True
    return own.is_integer() and wanted.is_float()


def _exactly(dtype: pl.DataType, column: pl.Series) -> pl.Series:
    cast = column.cast(dtype, strict=False)
    changed = column.filter(cast.cast(column.dtype, strict=False).ne_missing(column))
    if len(changed):
        raise InputError(
            f"column {column.name.removeprefix(KEY)!r} has {listing(changed, 1)} as "
            f"{column.dtype}, which the {dtype} of other files cannot hold; "
            "write the files with one type"
        )
    return cast


def _widest(name: str, files: Mapping[pl.DataType, str]) -> pl.DataType:
    dtypes = [dtype for dtype in files if dtype != pl.Null] or [pl.Null()]
    if len(dtypes) == 1:
        return dtypes[0]
    if all(map(is_text, dtypes)):
        return common_dtype([(name, dtype) for dtype in dtypes])
    if all(isinstance(dtype, pl.List) for dtype in dtypes):
        return pl.List(_widest(name, {inner_dtype(d): files[d] for d in dtypes}))
    sizes = {dtype.size if isinstance(dtype, pl.Array) else None for dtype in dtypes}
    if len(sizes) == 1 and (size := sizes.pop()) is not None:
        return pl.Array(_widest(name, {inner_dtype(d): files[d] for d in dtypes}), size)
    moments = [dtype for dtype in dtypes if isinstance(dtype, pl.Datetime)]
    if len(moments) == len(dtypes) and len({moment.time_zone for moment in moments}) == 1:
        return max(moments, key=lambda moment: ["ms", "us", "ns"].index(moment.time_unit))
    if all(map(is_number, dtypes)):
        empties = [pl.DataFrame(schema={"column": dtype}) for dtype in dtypes]
        return pl.concat(empties, how="vertical_relaxed").dtypes[0]
    where = ", but ".join(f"{dtype} in {files[dtype]!r}" for dtype in dtypes)
    raise InputError(f"column {name!r} is {where}; write the files with one type")
