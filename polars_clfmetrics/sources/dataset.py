"""Parquet files as one lazy frame: the files that a filter keeps, in dtypes that suit them all."""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeAlias

import polars as pl

from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.evaluation.classes import common_dtype
from polars_clfmetrics.expressions import (
    AND,
    constants_beside,
    is_comparison,
    is_constant,
    nodes,
    operands,
    spans_rows,
    terms,
)
from polars_clfmetrics.inputs.conditions import kept_by, note_lost
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.files import File, partitions
from polars_clfmetrics.sources.readers import reading, row_count, scan_parquet
from polars_clfmetrics.threads import cached_property
from polars_clfmetrics.values import inner_dtype, is_number, is_text

# For each column, the dtypes that it was found with, and a file that has each.
SeenDtypes: TypeAlias = dict[str, dict[pl.DataType, str]]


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
    def from_files(cls, files: Sequence[File]) -> "Dataset":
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

    def scan(self, columns: Sequence[str]) -> tuple[pl.LazyFrame, SeenDtypes]:
        """These columns of every piece, in their common dtypes."""
        seen: SeenDtypes = {}
        frames = []
        for piece in self.pieces:
            frame = scan_parquet(piece.file, piece.row_groups, columns)
            frame = frame.with_columns(self.literals(piece))
            with reading(piece.file):
                schema = frame.collect_schema()
                check_columns(piece.file.name, schema.names(), columns)
                frame = frame.select(pl.selectors.by_name(columns))
                # Writers guess the dtypes of a file without rows, so such a file has no say.
                if is_new(seen, schema, columns) and not row_count(piece.file):
                    continue
            note(seen, {name: schema[name] for name in columns}, piece.file)
            frames.append(frame)
        if not frames:
            return frame, seen
        common = unify(seen)
        return pl.concat([conform(frame, common) for frame in frames]), seen

    def literals(self, piece: Piece) -> list[pl.Expr]:
        dtypes = self.partition_schema
        return [pl.lit(value, dtypes[name]).alias(name) for name, value in piece.partition.items()]


def check_columns(file: str, present: Sequence[str], needed: Sequence[str], hint: str = "") -> None:
    if absent := [name for name in needed if name not in present]:
        raise InputError(
            f"{file!r} has no column {listing(absent)}; it has {listing(present, 30)}{hint}"
        )


def is_new(seen: SeenDtypes, schema: Mapping[str, pl.DataType], columns: Sequence[str]) -> bool:
    return any(schema[name] not in seen.get(name, {}) for name in columns)


def note(seen: SeenDtypes, schema: Mapping[str, pl.DataType], file: File) -> None:
    for name, dtype in schema.items():
        seen.setdefault(name, {}).setdefault(dtype, file.name)


def unify(seen: SeenDtypes) -> dict[str, pl.DataType]:
    return {name: _widest(name, dtypes) for name, dtypes in seen.items()}


def conform(frame: pl.LazyFrame, schema: Mapping[str, pl.DataType]) -> pl.LazyFrame:
    """The columns of `schema`, in its dtypes. Unlike categories meet only by way of text."""
    current = frame.collect_schema()

    def cast(name: str, dtype: pl.DataType) -> pl.Expr:
        column = pl.selectors.by_name(name).as_expr()
        if current[name] == dtype:
            return column
        if _may_round(current[name], dtype):
            return column.map_batches(partial(_exactly, dtype), dtype, is_elementwise=True)
        return (column.cast(pl.String) if is_text(current[name]) else column).cast(dtype)

    return frame.select(cast(name, dtype) for name, dtype in schema.items())


def _may_round(current: pl.DataType, wanted: pl.DataType) -> bool:
    while isinstance(current, pl.List | pl.Array):
        current, wanted = inner_dtype(current), inner_dtype(wanted)
    if current == pl.Datetime:  # nanoseconds reach only from 1677 to 2262
        return True
    return current.is_integer() and wanted.is_float()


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


def mixed_floats(seen: SeenDtypes) -> dict[str, dict[pl.DataType, str]]:
    """The columns that have floats of several widths, and a file that has each."""
    floats = {
        name: {dtype: file for dtype, file in files.items() if inner_dtype(dtype).is_float()}
        for name, files in seen.items()
    }
    return {name: files for name, files in floats.items() if len({*map(inner_dtype, files)}) > 1}


def refuse_mixed(name: str, files: Mapping[pl.DataType, str]) -> None:
    """Once it is widened to Float64, a Float32 0.7 no longer meets `>= 0.7`."""
    where = ", but ".join(f"{dtype} in {file!r}" for dtype, file in files.items())
    raise InputError(
        f"column {name!r} is {where}, so a value such as 0.7 could meet a bound in its own file "
        "and miss it among the others; write the files with one type"
    )


def depends_on_width(name: str, expr: pl.Expr, rows: pl.LazyFrame) -> bool:
    """Whether it does more with the column than to test it for null, or against 0.5 or the like."""
    column = pl.col(name)
    for node in nodes(expr.meta.undo_aliases()):
        others = [part for part in operands(node) if not part.meta.eq(column)]
        if len(others) == len(operands(node)):
            continue
        if is_comparison(node, rows) and all(map(is_constant, others)):
            if not all(are_exact(pl.select(part).to_series()) for part in others):
                return True
        elif not (node.meta.eq(column.is_null()) or node.meta.eq(column.is_not_null())):
            return True
    return False


def are_exact(bounds: pl.Series | Sequence[float]) -> bool:
    """Whether they are the same numbers in Float32."""
    wide = pl.Series(bounds)
    wide = (wide.explode() if wide.dtype == pl.List else wide).cast(pl.Float64)
    return wide.equals(wide.cast(pl.Float32).cast(pl.Float64))


def prune(
    dataset: Dataset, where: pl.Expr | None, columns: Collection[str]
) -> tuple[Dataset, pl.Expr | None]:
    """The files that the filter keeps by these partition columns, and what is left of it."""
    if where is None or not columns:
        return dataset, where
    if spans_rows(where, dataset.schema(dataset.typical)):  # a mean has to see every file
        return dataset, where
    folders, on_folders, rest = _folders(dataset), [], []
    for term in terms(where.meta.undo_aliases(), *AND):
        names = {*term.meta.root_names()}
        if names and names <= {*columns} and not term.meta.has_multiple_outputs():
            table = _as_compared(folders, term)
            on_folders.append(table.select(kept_by(term, table.schema)).to_series())
        else:
            rest.append(term)
    if not on_folders:
        return dataset, where
    verdicts = list(zip(dataset.pieces, reduce(operator.and_, on_folders), strict=True))
    note_lost(sum(row_count(piece.file) for piece, is_kept in verdicts if is_kept is None), where)
    if pieces := [piece for piece, is_kept in verdicts if is_kept]:
        return replace(dataset, pieces=pieces), pl.all_horizontal(rest) if rest else None
    # One file stays, to give the empty result its dtypes.
    typical = [piece for piece in dataset.pieces if piece.file == dataset.typical]
    return replace(dataset, pieces=typical), pl.lit(False)


def numbered_columns(dataset: Dataset) -> list[str]:
    """The partition columns whose folders are all named by digits."""
    return [column.name for column in _folders(dataset) if _is_numbered(column)]


def _folders(dataset: Dataset) -> pl.DataFrame:
    return pl.DataFrame([p.partition for p in dataset.pieces], dict(dataset.partition_schema))


def _is_numbered(column: pl.Series) -> bool:
    return column.cast(pl.String).str.contains(r"^[0-9]{1,18}$").all()


def _as_compared(folders: pl.DataFrame, term: pl.Expr) -> pl.DataFrame:
    """Months are text beside an `m=09`, and numbers without it. One filter suits both."""
    for column in filter(_is_numbered, folders):
        bounds, texts = constants_beside(column.name, term), column.cast(pl.String)
        if bounds and not any(isinstance(bound, str) for bound in bounds):
            folders = folders.with_columns(column.cast(pl.Int64))
        # Digits sort as text as they do as numbers, but only where all are of one length.
        elif bounds and len({len(str(each)) for each in [*bounds, *texts.drop_nulls()]}) == 1:
            folders = folders.with_columns(texts)
    return folders
