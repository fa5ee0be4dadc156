"""Parquet files as one lazy frame, though their schemas differ."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa

from polars_clfmetrics.counting.classes import common_dtype, is_number, is_text
from polars_clfmetrics.counting.files import File, partitions
from polars_clfmetrics.errors import InputError, listing

# For each column, the dtypes that it was found with, and a file that has each.
Found: TypeAlias = dict[str, dict[pl.DataType, str]]


@dataclass(frozen=True)
class Piece:
    """A file or some of its row groups, and the partition values that hold for all its rows."""

    file: File
    partition: Mapping[str, Any]
    size: int
    row_groups: range | None = None
    rows: range | None = None


@dataclass(frozen=True)
class Dataset:
    pieces: Sequence[Piece]
    # The partition columns that the files do not hold themselves.
    partition_schema: Mapping[str, pl.DataType]
    storage_options: Mapping[str, Any] | None

    @classmethod
    def of(
        cls, files: Sequence[File], storage_options: Mapping[str, Any] | None = None
    ) -> "Dataset":
        stored = cls([], {}, storage_options).schema(files[0])
        table = partitions(files).drop(stored, strict=False)
        rows = table.to_dicts() if table.width else [{}] * len(files)
        pieces = [Piece(file, row, file.size) for file, row in zip(files, rows, strict=True)]
        return cls(pieces, table.schema, storage_options)

    def schema(self, file: File) -> dict[str, pl.DataType]:
        with reading(file):
            return {**self._scan(file).collect_schema(), **self.partition_schema}

    def scan(self, columns: Sequence[str]) -> tuple[pl.LazyFrame, Found]:
        """These columns of every piece, in their common dtypes."""
        found: Found = {}
        frames = []
        for piece in self.pieces:
            frame = self._scan(piece.file).with_columns(self.literals(piece))
            with reading(piece.file):
                schema = frame.collect_schema()
                check_columns(piece.file, schema.names(), columns)
                # Writers guess the dtypes of a file without rows, so such a file has no say.
                if is_new(found, schema, columns) and frame.head(1).collect().is_empty():
                    continue
            note(found, {name: schema[name] for name in columns}, piece.file)
            frames.append(frame.slice(piece.rows.start, len(piece.rows)) if piece.rows else frame)
        if not frames:
            return frame.select(pl.selectors.by_name(columns)), found
        common = unify(found)
        return pl.concat([conform(frame, common) for frame in frames]), found

    def literals(self, piece: Piece) -> list[pl.Expr]:
        dtypes = self.partition_schema
        return [pl.lit(value, dtypes[name]).alias(name) for name, value in piece.partition.items()]

    def _scan(self, file: File) -> pl.LazyFrame:
        options = dict(self.storage_options) if self.storage_options and file.scheme else None
        return pl.scan_parquet(
            file.name, glob=False, hive_partitioning=False, storage_options=options
        )


@contextmanager
def reading(file: File, kind: str = "Parquet", hint: str = "") -> Iterator[None]:
    """Name the file in any error that reading it raises."""
    if file.size == 0:
        raise InputError(f"{file.name!r} is empty (0 bytes), so its rows are lost; write it again")
    try:
        yield
    except (
        OSError,
        pa.ArrowException,
        pl.exceptions.ComputeError,
        pl.exceptions.SchemaError,
    ) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"cannot read {file.name!r} as {kind}: {cause}{hint}") from error


def check_columns(
    file: File, present: Sequence[str], needed: Sequence[str], hint: str = ""
) -> None:
    if absent := [name for name in needed if name not in present]:
        raise InputError(
            f"{file.name!r} has no column {listing(absent)}; it has {listing(present, 30)}{hint}"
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
        return (column.cast(pl.String) if is_text(own[name]) else column).cast(dtype)

    return frame.select(cast(name, dtype) for name, dtype in schema.items())


def _widest(name: str, files: Mapping[pl.DataType, str]) -> pl.DataType:
    dtypes = [dtype for dtype in files if dtype != pl.Null] or [pl.Null()]
    if len(dtypes) == 1:
        return dtypes[0]
    if all(map(is_text, dtypes)):
        return common_dtype(dict(zip(map(str, dtypes), dtypes, strict=True)))
    if all(isinstance(dtype, pl.List) for dtype in dtypes):
        inners = {pl.Series(dtype=d).explode().dtype: files[d] for d in dtypes}
        return pl.List(_widest(name, inners))
    moments = [dtype.time_zone for dtype in dtypes if isinstance(dtype, pl.Datetime)]
    if all(map(is_number, dtypes)) or (len(moments) == len(dtypes) and len(set(moments)) == 1):
        empties = [pl.DataFrame(schema={"column": dtype}) for dtype in dtypes]
        return pl.concat(empties, how="vertical_relaxed").dtypes[0]
    where = ", but ".join(f"{dtype} in {files[dtype]!r}" for dtype in dtypes)
    raise InputError(f"column {name!r} is {where}; write the files with one type")
