"""`Clf`, the namespace on DataFrame and LazyFrame, and its way in from Parquet files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, overload

import polars as pl

from polars_clfmetrics.namespace.base import AnyFrame, ArrowStream, explained, public, source_of
from polars_clfmetrics.namespace.comparing import ComparingMethods
from polars_clfmetrics.namespace.display import DisplayMethods
from polars_clfmetrics.namespace.measuring import MeasuringMethods
from polars_clfmetrics.options import Column, Columns, Labels, Nulls
from polars_clfmetrics.sources.frames import Source


class Clf(
    MeasuringMethods[AnyFrame],
    ComparingMethods[AnyFrame],
    DisplayMethods[AnyFrame],
):
    """Classifier metrics on a frame: `df.clf`, or `Clf(df)` where a type checker is watching.

    `Clf` also takes any table with Arrow's stream interface, such as pandas, pyarrow and DuckDB
    give. It converts only the columns that a call reads. A named pandas index counts as columns.

    Eager in gives eager out and lazy in gives lazy out, except where a method says that it
    collects. Bad input raises `InputError`: at the call if the schema shows it, otherwise when
    the rows are read. Columns are names or expressions. Each method's help explains its arguments.

    >>> Clf(pl.DataFrame({"y": [0, 1], "p": [1, 1]})).summary("y", "p")["accuracy"].item()
    0.5
    """

    @overload
    def __init__(self, frame: AnyFrame) -> None: ...
    @overload
    def __init__(self: Clf[pl.DataFrame], frame: ArrowStream | Source[pl.DataFrame]) -> None: ...
    def __init__(self, frame: object) -> None:
        self._source = source_of(frame)

    @staticmethod
    @explained
    def from_parquet(
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        where: pl.Expr | str | None = None,
        executor: Executor | None = None,
        storage_options: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Clf[pl.DataFrame]:
        """Every method on a Parquet file, folder, glob, list or object-store URL.

        Results are eager and exact. Scores that do not fit in memory are sorted in the system's
        temporary folder. The files are listed now, and one that changes later is refused.

        `executor` is any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`.
        A damaged file, or one that lacks a column, raises an `InputError` that names it.

        >>> path = getfixture("tmp_path") / "part.parquet"
        >>> pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.1, 0.4, 0.6, 0.9]}).write_parquet(path)
        >>> Clf.from_parquet(path).score_summary("y", "s")["roc_auc"].item()
        0.75
        """
        from polars_clfmetrics.sources.parquet import Parquet  # pyarrow is slow to import

        return Clf(Parquet.from_paths(source, where, executor, storage_options, progress))


pl.api.register_dataframe_namespace("clf")(Clf)
pl.api.register_lazyframe_namespace("clf")(Clf)


@public
def count_parquet(
    source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    y_true: Columns,
    y_pred: Columns,
    *,
    by: Columns | None = None,
    margins: bool = False,
    labels: Labels | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    nulls: Nulls = "raise",
    where: pl.Expr | str | None = None,
    executor: Executor | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> pl.DataFrame:
    """The `counts` of a Parquet file, folder, glob, list or object-store URL, in bounded memory.

    It is short for `Clf.from_parquet(...).counts(...)`.

    >>> path = getfixture("tmp_path") / "part.parquet"
    >>> pl.DataFrame({"y": ["a", "a"], "p": ["a", "b"]}).write_parquet(path)
    >>> count_parquet(path, "y", "p").rows()
    [('a', 'a', 1), ('a', 'b', 1)]
    """
    dataset = Clf.from_parquet(
        source, where=where, executor=executor, storage_options=storage_options, progress=progress
    )
    return dataset.counts(
        y_true, y_pred, by=by, margins=margins, labels=labels, weight=weight, count=count,
        nulls=nulls,
    )  # fmt: skip
