"""What every source of rows offers, and the source that a frame is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import polars as pl

from polars_clfmetrics.arrays import BLOCK
from polars_clfmetrics.expressions import Schema
from polars_clfmetrics.inputs.columns import Inputs, Roles
from polars_clfmetrics.inputs.fields import Binder, Field, as_expr, each_column
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.options import Column, Columns, Options, as_list
from polars_clfmetrics.threads import collect

# What a source gives back: a frame, eager or lazy.
Out = TypeVar("Out")

# Each shard of a dataset may have dtypes of its own, and so makes its own `Reduction` with this.
# It is pickled to reach the workers, so it is a module's function, or a partial of one.
Plan: TypeAlias = Callable[[Inputs], Reduction]
# From the reduced rows to the result.
Derive: TypeAlias = Callable[[Reduction, pl.DataFrame], pl.DataFrame]


class Origin(NamedTuple):
    """Where rows came from, as far as that is known, for a report to tell."""

    files: Sequence[str] = ()
    filters: Sequence[pl.Expr | str] = ()
    # The score from which a row was taken for predicted positive.
    threshold: float | None = None


class Source(ABC, Generic[Out]):
    is_lazy = False
    origin = Origin()

    @abstractmethod
    def rows(self) -> pl.DataFrame | pl.LazyFrame: ...

    def schema(self, columns: Sequence[Column] = ()) -> Schema:
        """Every column's name, and the right dtype for at least what these columns read."""
        return self.rows().collect_schema()

    def field(self, role: str, column: Column) -> Field:
        """A column's dtype, for a method that has to know it to say what it reads."""
        expr = as_expr(role, column)
        return (
            Binder(pl.LazyFrame(schema=self.schema([expr]))).field(role, expr)._replace(expr=expr)
        )

    def each_column(self, role: str, columns: Columns | None) -> list[pl.Expr]:
        exprs = [as_expr(role, column) for column in as_list(columns)]
        return each_column(role, exprs, self.schema(exprs))

    def describe(self, roles: Roles, options: Options) -> Inputs:
        """The call's columns, bound to the source's schema."""
        return Inputs.bind(self.rows().lazy(), roles, options)

    @abstractmethod
    def reduce(self, inputs: Inputs, plan: Plan, derive: Derive) -> Out:
        """Reduce the rows and derive the result, now or when the frame returned is collected."""

    def columns_for(self, roles: Roles, options: Options) -> pl.LazyFrame:
        """The rows, with at least the columns that the call reads."""
        return self.rows().lazy()

    @abstractmethod
    def eager(self) -> "Source[pl.DataFrame]":
        """The same rows, with an eager result, whose columns can therefore depend on them."""


class FrameSource(Source[Out]):
    """Eager in gives eager out. Lazy in gives lazy out, unless it `collects`."""

    def __init__(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        *,
        collects: bool = False,
        origin: Origin = Source.origin,
    ) -> None:
        self._frame, self.origin = frame, origin
        self.is_lazy = isinstance(frame, pl.LazyFrame) and not collects

    @property
    def frame(self) -> pl.DataFrame | pl.LazyFrame:
        return self._frame

    @property
    def is_long(self) -> bool:
        """Whether it has rows enough, or may have, to be worth a streaming query."""
        return isinstance(self.frame, pl.LazyFrame) or self.frame.height > BLOCK

    def rows(self) -> pl.DataFrame | pl.LazyFrame:
        return self.frame

    def reduce(self, inputs: Inputs, plan: Plan, derive: Derive) -> Any:
        reduction, frame = plan(inputs), self.frame
        finish = partial(derive, reduction)
        if isinstance(frame, pl.DataFrame):
            return finish(reduction.apply(frame))
        cells = reduction.apply(frame)
        if not self.is_lazy:
            return finish(collect(cells))
        # A dry run on no rows gives the schema, and raises at the call what the schema shows.
        # The optimizer pushes nothing through map_batches, so later steps cannot skip a check.
        schema = finish(pl.DataFrame(schema=cells.collect_schema())).schema
        return cells.map_batches(finish, schema=schema)

    def eager(self) -> Source[pl.DataFrame]:
        return FrameSource(self.frame, collects=True, origin=self.origin)


def collected(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    return frame if isinstance(frame, pl.DataFrame) else collect(frame)
