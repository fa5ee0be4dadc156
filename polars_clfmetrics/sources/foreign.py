"""Arrow and pandas tables as Polars ones. A column is converted when a call first reads it.

Polars panics at some of Arrow's types, even in a column that is not read.
"""

import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Self, TypeAlias

import polars as pl
import pyarrow as pa

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.expressions import Schema, columns_read
from polars_clfmetrics.inputs.columns import Inputs, Roles
from polars_clfmetrics.inputs.fields import as_expr
from polars_clfmetrics.options import Column, Options
from polars_clfmetrics.sources.frames import FrameSource

# A column's name, and the way to get it as an Arrow table of that one column.
_Column: TypeAlias = tuple[str, Callable[[], Any]]


class ForeignTable(FrameSource[pl.DataFrame]):
    def __init__(self, table: Any) -> None:
        pandas = sys.modules.get("pandas")
        is_pandas = pandas is not None and isinstance(table, pandas.DataFrame)
        self._columns, self._height = _of_pandas(table) if is_pandas else _of_stream(table)
        self._kind = f"this {type(table).__name__}"
        self._converted: dict[str, pl.Series] = {}

    @property
    def frame(self) -> pl.DataFrame:
        """Every column. Those that no call has read hold only nulls."""
        blank, names = pl.repeat(None, self._height, eager=True), dict(self._columns)
        return pl.DataFrame({name: self._converted.get(name, blank) for name in names})

    def rows(self) -> pl.DataFrame:
        self._convert([pl.all()])
        return self.frame

    def schema(self, columns: Sequence[Column] = ()) -> Schema:
        self._convert([as_expr("column", column) for column in columns])
        return self.frame.schema

    def describe(self, roles: Roles, options: Options) -> Inputs:
        return Inputs.bind(self.columns_for(roles, options), roles, options)

    def columns_for(self, roles: Roles, options: Options) -> pl.LazyFrame:
        exprs = [expr for _, expr in roles.named(options)]
        has_squares = options.count is not None and options.weight is not None
        self._convert([*exprs, *([pl.col("weight_sq")] if has_squares else [])])
        return self.frame.lazy()

    def eager(self) -> Self:
        return self

    def _convert(self, exprs: Sequence[pl.Expr]) -> None:
        if any(expr.meta.has_multiple_outputs() for expr in exprs):
            for name in dict(self._columns):  # a selector may pick by dtype
                with suppress(InputError):
                    self._convert_one(name)
        for name in columns_read(exprs, self.frame.lazy()):
            self._convert_one(name)

    def _convert_one(self, name: str) -> None:
        getters = [get for column, get in self._columns if column == name]
        if name in self._converted or not getters:  # Polars reports a column that is absent
            return
        if len(getters) > 1:
            raise InputError(f"{self._kind} has more than one column {name!r}; rename one")
        try:
            table = getters[0]()
            refuse_unreadable(table.schema, [name], self._kind)
            self._converted[name] = _as_series(table)
        except (pa.ArrowException, OverflowError, TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"cannot convert column {name!r} of {self._kind}: {error}; give its values one type"
            ) from error


def _as_series(table: Any) -> pl.Series:
    column, dtype = pl.DataFrame(table).to_series(), table.schema.types[0]
    if column.dtype == pl.Categorical and pa.types.is_dictionary(dtype) and dtype.ordered:
        order = table.column(0).unify_dictionaries().combine_chunks().dictionary
        return column.cast(pl.String).cast(pl.Enum(order.to_pylist()))
    return column


def _of_stream(source: Any) -> tuple[list[_Column], int]:
    """Arrow holds a column of any type, so none is looked at yet."""
    kind = type(source).__name__
    try:
        reader = pa.RecordBatchReader.from_stream(source)
        batches = list(reader)
    except pa.ArrowException as error:
        raise InputError(
            f"expected a Polars frame, or a table; this {kind} is none: {error}"
        ) from error
    if not batches and hasattr(source, "read_next_batch"):
        raise InputError(
            f"this {kind} had no rows or has none left, as it can be read only once; make a new "
            "one, or keep its rows in a table, as with read_all()"
        )
    table = pa.Table.from_batches(batches, reader.schema)
    names = enumerate(table.column_names)
    return [(name, partial(table.select, [index])) for index, name in names], table.num_rows


def _of_pandas(frame: Any) -> tuple[list[_Column], int]:
    """The columns, and then the named levels of the index."""
    frame, index = frame.copy(deep=False), frame.index
    columns = [(str(name), frame.iloc[:, position]) for position, name in enumerate(frame.columns)]
    unnamed, by_name = index.set_names([None] * index.nlevels), dict(columns)
    for position, name in enumerate(index.names):
        if name is not None and str(name) not in by_name:
            columns.append((str(name), unnamed.get_level_values(position).to_series()))
    return [(name, partial(_from_pandas, name, values)) for name, values in columns], len(frame)


def _from_pandas(name: str, values: Any) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(values.dtype, pandas.PeriodDtype):
        values = values.dt.to_timestamp()
    categories = getattr(values.dtype, "categories", None)
    if isinstance(categories, pandas.IntervalIndex | pandas.PeriodIndex):  # as from `pandas.cut`
        values = values.cat.rename_categories(str)
    return pa.table({name: pa.array(values, from_pandas=True)})


def unreadable(schema: Any) -> dict[str, Any]:
    """The type of each column that Polars cannot hold."""
    return {field.name: field.type for field in schema if not _suits_polars(field.type)}


def refuse_unreadable(schema: Any, columns: Collection[str], where: str) -> None:
    for name, dtype in unreadable(schema).items():
        if name in columns:
            raise InputError(
                f"Polars lacks the type or the time zone of {name!r} in {where}, {dtype}; "
                "write it as another"
            )


def polars_schema(schema: Any) -> pl.Schema:
    """With Null in place of each type that Polars cannot hold."""
    odd = unreadable(schema)
    fields = [pa.field(f.name, pa.null()) if f.name in odd else f for f in schema]
    return pl.DataFrame(pa.schema(fields).empty_table()).schema


def _suits_polars(dtype: Any) -> bool:
    if isinstance(dtype, pa.BaseExtensionType):
        return _suits_polars(dtype.storage_type)
    if pa.types.is_dictionary(dtype):
        return _suits_polars(dtype.value_type)
    if pa.types.is_timestamp(dtype):
        return dtype.tz is None or is_known_zone(dtype.tz)
    is_interval = pa.types.is_interval(dtype) or dtype == pa.binary(12)  # as Parquet stores one
    kinds = (pa.UnionType, pa.Decimal256Type, pa.RunEndEncodedType, pa.ListViewType)
    if is_interval or isinstance(dtype, (*kinds, pa.LargeListViewType)):
        return False
    return all(_suits_polars(dtype.field(i).type) for i in range(dtype.num_fields))


@cache
def is_known_zone(zone: str) -> bool:
    """Polars knows the named zones and offsets of whole hours, but not +05:30."""
    try:
        pl.Series(dtype=pl.Datetime).dt.convert_time_zone(zone)
    except pl.exceptions.ComputeError:
        return False
    return True
