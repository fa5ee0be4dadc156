"""What is done with each shard of a Parquet dataset, wherever that runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TypeVar
from uuid import UUID, uuid4

import polars as pl

from polars_clfmetrics.inputs.columns import Inputs, Roles
from polars_clfmetrics.inputs.conditions import kept, kept_by, lost_to_null
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.kernels.spill import Batch
from polars_clfmetrics.options import Options
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.counting import Counting
from polars_clfmetrics.sources.dataset import Dataset, Found, conform, unify
from polars_clfmetrics.sources.frames import Plan
from polars_clfmetrics.sources.readers import DAMAGE, reading
from polars_clfmetrics.sources.row_groups import Unsuited, count_row_groups, or_else_group_by
from polars_clfmetrics.threads import collect

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Job:
    """It travels to the workers, so it holds the call as the user made it, which pickles."""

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

    def reduce(self, shard: Dataset, stop: Event | None) -> tuple[list[pl.DataFrame], Found]:
        """The shard's cells, or its rows where those are kept."""
        if self.is_plain:
            with suppress(Unsuited):
                return count_row_groups(shard, self._counting(shard), stop)
        return self._read(shard, lambda _, table: table)

    def sort(self, shard: Dataset, _: Event | None) -> tuple[list[Batch], Found]:
        """The shard's rows, ready to spill."""

        def batch(reduction: Reduction, rows: pl.DataFrame) -> Batch:
            assert reduction.reading is not None
            return Batch.of(rows, reduction.reading, [*reduction.sums])

        return self._read(shard, batch)

    def merge(self, parts: Sequence[pl.DataFrame], found: Found) -> tuple[Reduction, pl.DataFrame]:
        empty = pl.LazyFrame(schema=self.dtypes or unify(found))
        reduction = self._reduction(empty)
        schema = reduction.of(empty).collect_schema()
        tables = [conform(part.lazy(), schema) for part in parts]
        return reduction, reduction.merge(tables or [reduction.of(empty)])

    def _read(
        self, shard: Dataset, finish: Callable[[Reduction, pl.DataFrame], _Part]
    ) -> tuple[list[_Part], Found]:
        frame, found = shard.scan(self.columns)
        if not found:
            return [], found
        frame = kept(frame if self.dtypes is None else conform(frame, self.dtypes), self.where)
        reduction = self._reduction(frame)
        try:
            table = collect(reduction.of(frame))
        except DAMAGE:
            for piece in shard.pieces:  # find the damaged file, to name it
                with reading(piece.file):
                    rows, _ = replace(shard, pieces=[piece]).scan(self.columns)
                    rows.select(pl.all().hash().max()).collect()
            raise
        return [finish(reduction, table)] if table.height else [], found

    def _reduction(self, frame: pl.LazyFrame) -> Reduction:
        return self.plan(Inputs.of(frame, self.roles, self.options))

    def _counting(self, shard: Dataset) -> Counting:
        given: dict[str, pl.Expr] = {}
        for role, expr in self.roles.named(self.options):
            if role in given or expr.meta.has_multiple_outputs():  # several indicator columns
                raise Unsuited
            is_key = role in ("by", "groups", "features")
            given[KEY + expr.meta.output_name() if is_key else role] = expr
        if "y_true" not in given:
            given["y_true"] = given["y_pred"]
        bare = {name: e.meta.output_name() for name, e in given.items() if e.meta.is_column()}
        weight = bare.pop("weight", None)
        if "weight" in given and weight is None:
            raise Unsuited
        computed = [name for name in given if name not in (*bare, "weight")]
        if not computed and self.where is None:
            return Counting(bare, weight)
        schema = shard.schema(shard.pieces[0].file)
        with or_else_group_by():
            bound = self._reduction(pl.LazyFrame(schema=schema)).columns()
            where = None if self.where is None else kept_by(self.where, schema)
        exprs = {name: bound[name] for name in computed}
        return Counting.of(bare, weight, exprs, where, schema, shard.partition_schema)


def count_lost(where: pl.Expr, shard: Dataset, _: Event | None) -> int:
    rows, found = shard.scan([*dict.fromkeys(where.meta.root_names())])
    return lost_to_null(rows, where) if found else 0
