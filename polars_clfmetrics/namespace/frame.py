"""`Clf`, the namespace on DataFrame and LazyFrame."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, overload

import polars as pl

from polars_clfmetrics.namespace.audits import AuditMethods
from polars_clfmetrics.namespace.base import AnyFrame, ArrowStream, source_of
from polars_clfmetrics.namespace.decisions import DecisionMethods
from polars_clfmetrics.namespace.display import DisplayMethods
from polars_clfmetrics.namespace.labels import LabelMethods
from polars_clfmetrics.namespace.scores import ScoreMethods
from polars_clfmetrics.sources.frames import Source


class Clf(
    LabelMethods[AnyFrame],
    ScoreMethods[AnyFrame],
    AuditMethods[AnyFrame],
    DecisionMethods[AnyFrame],
    DisplayMethods[AnyFrame],
):
    """Classifier metrics on a frame: `df.clf`, or `Clf(df)` where a type checker is watching.

    `Clf` also takes any table with Arrow's stream interface, such as pandas, pyarrow and DuckDB
    give. It converts only the columns that a call reads. A named pandas index counts as columns.

    Eager in gives eager out and lazy in gives lazy out, except where a method says that it
    collects. Bad input raises `InputError`: at the call if the schema shows it, otherwise when
    the rows are read. Columns are names or expressions. These options mean the same everywhere:

    by             Slice keys: names, expressions or selectors. A null key is a slice.
    margins        Add every roll-up of the keys, and a `grouping` column.
    metrics        Names from the metric table, or `Metric` records, in the order wanted.
    labels         The classes to show and average, in this order. It names unnamed columns.
    positive       The class that binary metrics describe. By default 1 or True, if obvious.
    weight         Sample weights: finite, not negative.
    count          The frame is aggregated, and each row stands for this many rows.
    nulls          "raise", "drop", or "wrong" to count a missing prediction as an error.
    zero_division  What an undefined value becomes: None (null), 0, 1 or nan.
    confidence     A level such as 0.95, which adds `<metric>_low` and `<metric>_high`.
    cluster        Rows that share its value, such as a user's, are not independent. Two columns
                   are two ways of belonging together, such as item and reader.
    method         Of intervals and tests: "auto", "exact" (Clopper–Pearson) or "wald".

    >>> Clf(pl.DataFrame({"y": [0, 1], "p": [1, 1]})).summary("y", "p")["accuracy"].item()
    0.5
    """

    @overload
    def __init__(self, frame: AnyFrame) -> None: ...
    @overload
    def __init__(self: "Clf[pl.DataFrame]", frame: ArrowStream | Source[pl.DataFrame]) -> None: ...
    def __init__(self, frame: object) -> None:
        self._source = source_of(frame)

    @staticmethod
    def from_parquet(
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        where: pl.Expr | str | None = None,
        executor: Executor | None = None,
        storage_options: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> "Clf[pl.DataFrame]":
        """Every method on a Parquet file, folder, glob, list or object-store URL.

        Results are eager and exact. Scores that do not fit in memory are sorted in the system's
        temporary folder. The files are listed now, and one that changes later is refused.

        `where` is an expression or SQL. `executor` is any `concurrent.futures.Executor`, such as
        Dask's `client.get_executor()`. `progress` defaults to a bar for long runs on a terminal.
        `storage_options` are those of Polars, such as `aws_region` and `max_retries`.
        A damaged file, or one that lacks a column, raises an `InputError` that names it.

        >>> path = getfixture("tmp_path") / "part.parquet"
        >>> pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.1, 0.4, 0.6, 0.9]}).write_parquet(path)
        >>> Clf.from_parquet(path).score_summary("y", "s")["roc_auc"].item()
        0.75
        """
        from polars_clfmetrics.sources.parquet import Parquet  # pyarrow is slow to import

        return Clf(Parquet.of(source, where, executor, storage_options, progress))


pl.api.register_dataframe_namespace("clf")(Clf)
pl.api.register_lazyframe_namespace("clf")(Clf)
