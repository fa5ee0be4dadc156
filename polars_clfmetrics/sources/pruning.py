"""Choosing files by the parts of a filter that read only partition columns."""

import operator
from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import polars as pl

from polars_clfmetrics.expressions import AND, constants_beside, spans_rows, terms
from polars_clfmetrics.inputs.conditions import kept_by, note_lost
from polars_clfmetrics.sources.dataset import Dataset
from polars_clfmetrics.sources.readers import row_count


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
