"""`count_parquet`."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import polars as pl

from polars_clfmetrics.counting.conditions import as_condition
from polars_clfmetrics.namespace.base import explains_refusals
from polars_clfmetrics.options import Column, Columns, Labels, Nulls, Options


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

    `where` is an expression or SQL. `executor` is any `concurrent.futures.Executor`, such as
    Dask's `client.get_executor()`. `progress` defaults to a bar for long runs on a terminal.
    A damaged file, or one that lacks a column, raises an `InputError` that names it.

    >>> path = getfixture("tmp_path") / "part.parquet"
    >>> pl.DataFrame({"y": ["a", "a"], "p": ["a", "b"]}).write_parquet(path)
    >>> count_parquet(path, "y", "p").rows()
    [('a', 'a', 1), ('a', 'b', 1)]
    """
    options = Options.pick(locals())
    from polars_clfmetrics.counting.dataset import Dataset
    from polars_clfmetrics.counting.files import steady_files
    from polars_clfmetrics.counting.parquet import Query, count_dataset

    query = Query(y_true, y_pred, None if where is None else as_condition(where), options)
    with steady_files(source, storage_options) as files:
        return count_dataset(Dataset.of(files), query, executor, progress)
