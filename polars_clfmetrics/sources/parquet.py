"""A Parquet dataset as a source of rows, reduced in shards."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Any, Self, TypeVar
from uuid import UUID, uuid4

import polars as pl

from polars_clfmetrics.errors import InputError, notes
from polars_clfmetrics.expressions import Schema, is_row_wise, spans_rows
from polars_clfmetrics.inputs.checks import check_stored_counts
from polars_clfmetrics.inputs.columns import Inputs, Roles
from polars_clfmetrics.inputs.conditions import (
    as_condition,
    check_condition,
    kept,
    kept_by,
    lost_to_null,
    note_lost,
)
from polars_clfmetrics.inputs.fields import Field, as_expr, each_column
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.kernels.group import kernels_win
from polars_clfmetrics.kernels.spill import Batch, Spill, SpilledRows
from polars_clfmetrics.options import Column, Options
from polars_clfmetrics.reserved import CELL, KEY
from polars_clfmetrics.sources.dataset import (
    Dataset,
    SeenDtypes,
    are_exact,
    check_columns,
    conform,
    depends_on_width,
    mixed_floats,
    prune,
    refuse_mixed,
    unify,
)
from polars_clfmetrics.sources.files import Listing, Paths
from polars_clfmetrics.sources.frames import Derive, Origin, Plan, Source
from polars_clfmetrics.sources.readers import DAMAGE, reading
from polars_clfmetrics.sources.row_groups import (
    Counting,
    Unsuited,
    count_row_groups,
    or_else_group_by,
)
from polars_clfmetrics.sources.shards import (
    MOST_SHARD_FILES,
    Progress,
    by_bytes,
    run_each,
    shards,
    size_of,
    sized_in_rows,
)
from polars_clfmetrics.threads import cached_property, collect

# Up to so many scores are ranked in memory. More are spilled.
MOST_SCORES_HELD = 1 << 23
# A shard that is spilled holds about so many scores, or more in a large dataset.
SCORES_IN_SHARD = 1 << 20
_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Job:
    """What is done with each shard. It holds the call as the user made it, which pickles."""

    roles: Roles
    options: Options
    plan: Plan
    where: pl.Expr | None
    columns: Sequence[str]
    # The dtypes in which to read them, if not each shard's own.
    dtypes: Mapping[str, pl.DataType] | None
    # Whether it only counts labels, a row at a time, as the tuned path does.
    is_plain: bool
    # Dask hands back an earlier result for equal arguments, though the files may have changed.
    call: UUID = field(default_factory=uuid4)

    def reduce(self, shard: Dataset, stop: Event | None) -> tuple[list[pl.DataFrame], SeenDtypes]:
        """The shard's cells, or its rows where those are kept."""
        if self.is_plain:
            with suppress(Unsuited):
                return count_row_groups(shard, self._counting(shard), stop)
        return self._read(shard, lambda _, table: table)

    def sort(self, shard: Dataset, _: Event | None) -> tuple[list[Batch], SeenDtypes]:
        """The shard's rows, ready to spill."""

        def batch(reduction: Reduction, rows: pl.DataFrame) -> Batch:
            assert reduction.spill_plan is not None
            return Batch.from_rows(rows, reduction.spill_plan, [*reduction.sums])

        return self._read(shard, batch)

    def merge(
        self, parts: Sequence[pl.DataFrame], seen: SeenDtypes
    ) -> tuple[Reduction, pl.DataFrame]:
        empty = pl.LazyFrame(schema=self.dtypes or unify(seen))
        reduction = self._reduction(empty)
        schema = reduction.apply(empty).collect_schema()
        tables = [conform(part.lazy(), schema) for part in parts]
        return reduction, reduction.merge(tables or [reduction.apply(empty)])

    def _read(
        self, shard: Dataset, finish: Callable[[Reduction, pl.DataFrame], _Part]
    ) -> tuple[list[_Part], SeenDtypes]:
        frame, seen = shard.scan(self.columns)
        if not seen:
            return [], seen
        frame = kept(frame if self.dtypes is None else conform(frame, self.dtypes), self.where)
        reduction = self._reduction(frame)
        try:
            table = collect(reduction.apply(frame))
        except DAMAGE:
            for piece in shard.pieces:  # find the damaged file, to name it
                with reading(piece.file):
                    rows, _ = replace(shard, pieces=[piece]).scan(self.columns)
                    rows.select(pl.all().hash().max()).collect()
            raise
        return [finish(reduction, table)] if table.height else [], seen

    def _reduction(self, frame: pl.LazyFrame) -> Reduction:
        return self.plan(Inputs.bind(frame, self.roles, self.options))

    def _counting(self, shard: Dataset) -> Counting:
        by_name: dict[str, pl.Expr] = {}
        for role, expr in self.roles.named(self.options):
            if role in by_name or expr.meta.has_multiple_outputs():  # several indicator columns
                raise Unsuited
            is_key = role in ("by", "groups", "features")
            by_name[KEY + expr.meta.output_name() if is_key else role] = expr
        if "y_true" not in by_name:
            by_name["y_true"] = by_name["y_pred"]
        bare = {name: e.meta.output_name() for name, e in by_name.items() if e.meta.is_column()}
        weight = bare.pop("weight", None)
        if "weight" in by_name and weight is None:
            raise Unsuited
        computed = [name for name in by_name if name not in (*bare, "weight")]
        if not computed and self.where is None:
            return Counting(bare, weight)
        schema = shard.schema(shard.pieces[0].file)
        with or_else_group_by():
            bound = self._reduction(pl.LazyFrame(schema=schema)).columns()
            where = None if self.where is None else kept_by(self.where, schema)
        exprs = {name: bound[name] for name in computed}
        return Counting.from_exprs(bare, weight, exprs, where, schema, shard.partition_schema)


@dataclass(frozen=True)
class Parquet(Source[pl.DataFrame]):
    dataset: Dataset
    where: pl.Expr | None = None
    executor: Executor | None = None
    progress: bool | None = None
    # Makes sure that no file changes meanwhile, unless the caller sees to that.
    steady: Callable[[], AbstractContextManager[object]] = nullcontext
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def from_paths(
        cls,
        source: Paths,
        where: pl.Expr | str | None,
        executor: Executor | None,
        storage_options: Mapping[str, Any] | None,
        progress: bool | None,
    ) -> "Parquet":
        condition = None if where is None else as_condition(where)
        listing = Listing.from_paths(source, storage_options)
        origin = Origin([*listing.stores], [] if where is None else [where])
        dataset = Dataset.from_files(listing.files)
        dataset, condition = prune(dataset, condition, dataset.partition_schema)
        return cls(dataset, condition, executor, progress, listing.steady, origin)

    def rows(self) -> pl.LazyFrame:
        rows, _ = self.dataset.scan(list(self.schema()))
        return kept(rows, self.where)

    def schema(self, columns: Sequence[Column] = ()) -> Schema:
        """That of the first file that has rows."""
        return self.dataset.schema(self.dataset.typical)

    def field(self, role: str, column: Column) -> Field:
        read = as_expr(role, column).meta.root_names()
        check_columns(self.dataset.typical.name, list(self.schema()), read)
        return super().field(role, column)

    def columns_for(self, roles: Roles, options: Options) -> pl.LazyFrame:
        *_, columns = self._needed(roles, options)
        return kept(self.dataset.scan(columns)[0], self.where)

    def describe(self, roles: Roles, options: Options) -> Inputs:
        schema, options, columns = self._needed(roles, options)

        def bound(files: int | None) -> Inputs:
            rows, _ = replace(self.dataset, pieces=self.dataset.pieces[:files]).scan(columns)
            common = {**schema, **rows.collect_schema()}
            return Inputs.bind(pl.LazyFrame(schema=common), roles, options)

        if any(model.y_score is not None for model in roles.models):
            return bound(None)  # scores are met in their own precision, which all files settle
        try:
            return Inputs.bind(pl.LazyFrame(schema=schema), roles, options)
        except InputError:  # the first file may be the odd one out
            return bound(MOST_SHARD_FILES)

    def reduce(self, inputs: Inputs, plan: Plan, derive: Derive) -> pl.DataFrame:
        reduction, schema = plan(inputs), inputs.source.collect_schema()
        dataset, where = self.dataset, self.where
        exprs = [expr for _, expr in inputs.roles.named(inputs.options)]
        # An expression such as `score > score.mean()` has to see every row at once, and so does
        # the test of whether Lists beside scores are indicators.
        is_separable = all(is_row_wise(e, schema) for e in [*exprs, where] if e is not None)
        is_separable &= not (inputs.scores and inputs.labels.may_hold_flags)
        columns = _columns(inputs.roles, inputs.options, where, schema)
        dtypes = {name: schema[name] for name in columns} if inputs.scores else None
        is_plain = reduction.is_plain and is_separable and inputs.options.count is None
        # Another executor has threads of its own, and often processes.
        is_plain &= self.executor is not None or kernels_win(schema[name] for name in columns)
        job = Job(inputs.roles, inputs.options, plan, where, columns, dtypes, is_plain)
        with self.steady(), Progress(self.progress) as progress, closing(Spill()) as spill:
            if where is not None and notes.isEnabledFor(logging.INFO):
                note_lost(self._lost_to_null, where)
            to_spill = _shards_to_spill(dataset, reduction) if is_separable else []
            if to_spill:
                rows = SpilledRows(spill, [*reduction.sums], progress.track)
                _check_widths(self._spill(job, to_spill, rows, progress), reduction, where)
                if rows.cells.height:
                    return derive(replace(reduction, spilled=rows), rows.cells.with_row_index(CELL))
            else:
                cut = by_bytes(dataset) if is_separable else [dataset]
                parts, seen = self._gather(job, cut, progress)
                _check_widths(seen, reduction, where)
                if dtypes is None and _has_drifted(seen, [*exprs, where]):
                    job = replace(job, dtypes=unify(seen), is_plain=False)
                    parts, seen = self._gather(job, cut, progress)
                if seen:
                    return derive(*job.merge(parts, seen))
        return derive(reduction, reduction.apply(inputs.source).collect())  # no rows anywhere

    def eager(self) -> Self:
        return self

    def _needed(self, roles: Roles, options: Options) -> tuple[Schema, Options, list[str]]:
        """The schema, the options without selectors, and the columns to read."""
        file, schema = self.dataset.typical, self.schema()
        options = replace(options, by=each_column("by", options.by, schema))
        columns = _columns(roles, options, self.where, schema)
        check_columns(file.name, list(schema), columns)
        check_stored_counts(list(schema), columns)
        if self.where is not None:
            check_condition(self.where, schema)  # before Polars meets it, with a vaguer message
        return schema, options, columns

    @cached_property
    def _lost_to_null(self) -> int:
        assert self.where is not None
        counts: list[int] = []
        is_whole = spans_rows(self.where, self.schema())
        cut = [self.dataset] if is_whole else by_bytes(self.dataset)
        work = partial(count_lost, self.where)
        run_each(work, cut, counts.append, self.executor, Progress(wanted=False))
        return sum(counts)

    def _gather(
        self, job: Job, cut: list[Dataset], progress: Progress
    ) -> tuple[list[pl.DataFrame], SeenDtypes]:
        parts: list[pl.DataFrame] = []
        seen: SeenDtypes = {}

        def take(result: tuple[list[pl.DataFrame], SeenDtypes]) -> None:
            cells, dtypes = result
            _add_seen(seen, dtypes)
            parts.extend(cells)
            if sum(map(len, parts[1:])) > max(500_000, sum(map(len, parts[:1]))):
                parts[:] = [job.merge(parts, seen)[1]]  # memory follows cells, not shards

        run_each(job.reduce, cut, take, self.executor, progress)
        return parts, seen

    def _spill(
        self, job: Job, cut: list[Dataset], rows: SpilledRows, progress: Progress
    ) -> SeenDtypes:
        seen: SeenDtypes = {}

        def take(result: tuple[list[Batch], SeenDtypes]) -> None:
            batches, dtypes = result
            _add_seen(seen, dtypes)
            for batch in batches:
                rows.add(batch)

        run_each(job.sort, cut, take, self.executor, progress, are_large=True)
        return seen


def _add_seen(seen: SeenDtypes, more: SeenDtypes) -> None:
    for name, files in more.items():
        seen[name] = files | seen.get(name, {})


def _check_widths(seen: SeenDtypes, reduction: Reduction, where: pl.Expr | None) -> None:
    """Scores of any width can be ranked and summed together, but not set beside a bound."""
    inputs = reduction.inputs
    named = inputs.roles.named(inputs.options) + ([] if where is None else [("where", where)])
    for name, files in mixed_floats(seen).items():
        is_cut = not are_exact(reduction.bounds) and any(
            role == "y_score" and name in expr.meta.root_names() for role, expr in named
        )
        if is_cut or any(depends_on_width(name, expr, inputs.source) for _, expr in named):
            refuse_mixed(name, files)


def _has_drifted(seen: SeenDtypes, exprs: Sequence[pl.Expr | None]) -> bool:
    """Whether shards computed something from a column that has another dtype in other files.

    That is rare, and to rule it out beforehand would mean opening every file twice.
    """
    computed = [e for e in exprs if e is not None and not e.meta.is_column_selection()]
    if any(expr.meta.has_multiple_outputs() for expr in computed):
        return any(len(dtypes) > 1 for dtypes in seen.values())
    return any(len(seen.get(name, ())) > 1 for e in computed for name in e.meta.root_names())


def _shards_to_spill(dataset: Dataset, reduction: Reduction) -> list[Dataset]:
    """There are none if the rows are not kept, cannot be spilled, or fit in memory."""
    if reduction.spill_plan is None:
        return []
    dataset, width = sized_in_rows(dataset), len(reduction.spill_plan.columns)
    if size_of(dataset) * width <= MOST_SCORES_HELD:
        return []
    # Small shards sort faster, within the cache, but each chunk is then read in more pieces.
    growth = min(max(size_of(dataset) / (250 * SCORES_IN_SHARD), 1) ** 0.5, 2)
    return list(shards(dataset, int(SCORES_IN_SHARD * growth) // width + 1))


def _columns(roles: Roles, options: Options, where: pl.Expr | None, schema: Schema) -> list[str]:
    """The columns that the files are read for."""
    exprs = [expr for _, expr in roles.named(options)] + ([] if where is None else [where])
    if any(expr.meta.has_multiple_outputs() for expr in exprs):
        return list(schema)
    names = [name for expr in exprs for name in expr.meta.root_names()]
    if options.count is not None and options.weight is not None:
        names += {"weight_sq"} & schema.keys()
    return list(dict.fromkeys(names))


def count_lost(where: pl.Expr, shard: Dataset, _: Event | None) -> int:
    rows, seen = shard.scan([*dict.fromkeys(where.meta.root_names())])
    return lost_to_null(rows, where) if seen else 0
