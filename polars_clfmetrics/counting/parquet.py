"""Counting a Parquet dataset in shards, on threads or on any executor."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from threading import Event
from uuid import UUID, uuid4

import polars as pl

from polars_clfmetrics.counting.columns import KEY, Selection, as_expr, check_stored_counts
from polars_clfmetrics.counting.conditions import check_comparisons, kept_by
from polars_clfmetrics.counting.dataset import (
    Dataset,
    Found,
    Piece,
    check_columns,
    conform,
    unify,
)
from polars_clfmetrics.counting.group import count
from polars_clfmetrics.counting.labels import LabelColumns
from polars_clfmetrics.counting.progress import progress_bar
from polars_clfmetrics.counting.readers import DAMAGE, reading
from polars_clfmetrics.counting.row_groups import Unsuited, count_row_groups, open_parquet
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import is_row_wise
from polars_clfmetrics.options import Columns, Options, as_list

_MOST_SHARD_BYTES = 64 << 20
_MOST_SHARD_FILES = 64


@dataclass(frozen=True)
class Query:
    """What to count. It travels to the workers, and only counts come back."""

    y_true: Columns
    y_pred: Columns
    where: pl.Expr | None
    options: Options
    groups: Columns | None = None
    # Dask hands back an earlier result for equal arguments, though the files may have changed.
    call: UUID = field(default_factory=uuid4)

    def labels(self, frame: pl.LazyFrame) -> LabelColumns:
        selection = Selection.start(frame, self.options, groups=self.groups, squares=True)
        return LabelColumns.add(selection, {"y_true": self.y_true, "y_pred": self.y_pred})

    def expressions(self) -> list[pl.Expr]:
        options = self.options
        roles = {"y_true": self.y_true, "y_pred": self.y_pred, "where": self.where}
        roles |= {"by": options.by, "groups": self.groups}
        roles |= {"weight": options.weight, "count": options.count}
        return [as_expr(role, c) for role, columns in roles.items() for c in as_list(columns)]

    def columns(self, schema: Mapping[str, pl.DataType]) -> list[str]:
        exprs = self.expressions()
        if any(expr.meta.has_multiple_outputs() for expr in exprs):
            return list(schema)
        names = [name for expr in exprs for name in expr.meta.root_names()]
        if self.options.count is not None and self.options.weight is not None:
            names += {"weight_sq"} & schema.keys()
        return list(dict.fromkeys(names))

    def plain_keys(self) -> dict[str, str] | None:
        """The column behind each key, if the query is plain enough for the tuned path."""
        plain = self.where is None and self.options.count is None
        plain &= len(as_list(self.y_true)) == len(as_list(self.y_pred)) == 1
        if not (plain and all(expr.meta.is_column() for expr in self.expressions())):
            return None
        y_true, y_pred, *others = (expr.meta.output_name() for expr in self.expressions())
        by = others[: len(as_list(self.options.by)) + len(as_list(self.groups))]
        return {KEY + name: name for name in by} | {"y_true": y_true, "y_pred": y_pred}


def count_dataset(
    dataset: Dataset, query: Query, executor: Executor | None, progress: bool | None
) -> pl.DataFrame:
    _refuse_forks(executor)
    schema = dataset.schema(dataset.pieces[0].file)
    query = _expand_selectors(query, schema)
    columns = query.columns(schema)
    check_columns(dataset.pieces[0].file, list(schema), columns)
    check_stored_counts(list(schema), columns)
    if query.where is not None:
        check_comparisons(query.where, schema)  # before Polars meets it, with a vaguer message
    # An expression such as `score > score.mean()` has to see every row at once.
    separable = all(is_row_wise(expr, schema) for expr in query.expressions())
    if separable:
        dataset, query = _prune(dataset, query)
        columns = query.columns(schema)  # a filter that chose the files is no longer read
    shards = list(_shards(dataset)) if separable else [dataset]

    parts: list[pl.DataFrame] = []
    found: Found = {}
    with ExitStack() as stack:
        stop = None
        if executor is None:
            executor, stop = stack.enter_context(ThreadPoolExecutor(pl.thread_pool_size())), Event()
            stack.callback(stop.set)
        sizes = {executor.submit(count_shard, s, query, columns, stop): _size(s) for s in shards}
        stack.callback(lambda: [future.cancel() for future in sizes])
        advance = stack.enter_context(progress_bar(sum(sizes.values()), progress))
        for future in as_completed(sizes):
            cells, dtypes = future.result()
            for name, files in dtypes.items():
                found[name] = files | found.get(name, {})
            parts += cells
            if sum(map(len, parts[1:])) > max(500_000, sum(map(len, parts[:1]))):
                parts = [_merge(parts, query, unify(found))]  # memory follows cells, not shards
            advance(sizes.pop(future))

    if not found:  # no rows anywhere
        return query.labels(empty := pl.LazyFrame(schema=schema)).counts_table(_cells(empty, query))
    common = unify(found)
    return query.labels(pl.LazyFrame(schema=common)).counts_table(_merge(parts, query, common))


def count_shard(
    shard: Dataset, query: Query, columns: Sequence[str], stop: Event | None
) -> tuple[list[pl.DataFrame], Found]:
    if keys := query.plain_keys():
        weight = (
            None if query.options.weight is None else query.expressions()[-1].meta.output_name()
        )
        with suppress(Unsuited):
            return count_row_groups(shard, keys, weight, stop)
    frame, found = shard.scan(columns)
    try:
        return [_cells(frame, query)] if found else [], found
    except DAMAGE:
        for piece in shard.pieces:  # find the damaged file, to name it
            with reading(piece.file):
                replace(shard, pieces=[piece]).scan(columns)[0].select(
                    pl.all().hash().max()
                ).collect()
        raise


def _refuse_forks(executor: Executor | None) -> None:
    context = getattr(executor, "_mp_context", None)  # a process pool has no public way to ask
    if context is not None and context.get_start_method() == "fork":
        raise InputError(
            "Polars hangs in a forked process; make the pool with "
            'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))'
        )


def _cells(frame: pl.LazyFrame, query: Query) -> pl.DataFrame:
    if query.where is not None:
        frame = frame.filter(kept_by(query.where, frame.collect_schema()))
    return query.labels(frame).count(frame).collect()


def _merge(
    parts: Sequence[pl.DataFrame], query: Query, schema: Mapping[str, pl.DataType]
) -> pl.DataFrame:
    empty = pl.LazyFrame(schema=schema)
    target = query.labels(empty).count(empty).collect_schema()
    return count(pl.concat([conform(part.lazy(), target) for part in parts])).collect()


def _expand_selectors(query: Query, schema: Mapping[str, pl.DataType]) -> Query:
    by: list[pl.Expr] = []
    for key in (as_expr("by", column) for column in as_list(query.options.by)):
        if key.meta.has_multiple_outputs() and key.meta.is_column_selection():
            by += map(pl.col, pl.LazyFrame(schema=schema).select(key).collect_schema())
        else:
            by.append(key)
    return replace(query, options=replace(query.options, by=by))


def _prune(dataset: Dataset, query: Query) -> tuple[Dataset, Query]:
    """A filter on partition columns alone chooses files, and leaves the rows to the tuned path."""
    if query.where is None:
        return dataset, query
    names = set(query.where.meta.root_names())
    if not names or names - dataset.partition_schema.keys():
        return dataset, query
    table = pl.DataFrame([p.partition for p in dataset.pieces], dict(dataset.partition_schema))
    keep = table.select(kept_by(query.where, table.schema)).to_series()
    pieces = [piece for piece, kept in zip(dataset.pieces, keep, strict=True) if kept]
    return replace(dataset, pieces=pieces), replace(query, where=None)


def _shards(dataset: Dataset) -> Iterator[Dataset]:
    """Runs of small files and parts of large ones, of about the same size."""
    # Small data gets a shard for each thread. Large data gets many, to share out evenly.
    threads, size = pl.thread_pool_size(), _size(dataset)
    target = max(size // (8 * threads), min(size // threads + 1, 8 << 20), 1 << 19)
    target = min(target, _MOST_SHARD_BYTES)
    run: list[Piece] = []
    for whole in dataset.pieces:
        for piece in _split(whole, target):
            if run and (len(run) == _MOST_SHARD_FILES or sum(p.size for p in run) >= target * 0.8):
                yield replace(dataset, pieces=run)
                run = []
            run.append(piece)
    if run:
        yield replace(dataset, pieces=run)


def _split(piece: Piece, target: int) -> list[Piece]:
    if piece.size <= target or not piece.file.store.has_url(piece.file.path):
        return [piece]
    try:
        with open_parquet(piece.file) as parquet:
            footer = parquet.metadata
    except Unsuited:
        return [piece]
    groups = footer.num_row_groups
    if not footer.num_rows:
        return [piece]
    step = math.ceil(groups / math.ceil(piece.size / target))
    pieces, first_row = [], 0
    for first in range(0, groups, step):
        part = range(first, min(first + step, groups))
        rows = range(first_row, first_row + sum(footer.row_group(i).num_rows for i in part))
        if rows:
            size = piece.size * len(part) // groups
            pieces.append(replace(piece, size=size, row_groups=part, rows=rows))
        first_row = rows.stop
    return pieces


def _size(dataset: Dataset) -> int:
    return sum(piece.size for piece in dataset.pieces)
