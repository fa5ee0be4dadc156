"""`count_parquet`."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import polars as pl

from polars_clfmetrics.namespace.base import explains_refusals
from polars_clfmetrics.namespace.frame import Clf
from polars_clfmetrics.options import Column, Columns, Labels, Nulls


@explains_refusals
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
