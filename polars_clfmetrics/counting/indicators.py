"""Multilabel rows as 0/1 indicators: an Array, a Struct, several columns, or Lists."""

from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.counting.columns import Selection
from polars_clfmetrics.options import Column


def own_names(selection: Selection, role: str, columns: Sequence[Column]) -> list[str]:
    """The names of the columns, or of a Struct's fields. Other forms have none."""
    if len(columns) > 1:
        return [selection.name_of(column) for column in columns]
    dtypes = [selection.column(role, column)[1] for column in columns]
    return [
        field.name for dtype in dtypes if isinstance(dtype, pl.Struct) for field in dtype.fields
    ]


def as_array(
    selection: Selection, role: str, columns: Sequence[Column], order: Sequence[str]
) -> tuple[pl.Expr, pl.DataType]:
    """Named indicators as one Array. If they have the truth's names, they take its `order`."""
    names = own_names(selection, role, columns)
    if len(columns) == 1:
        columns = [selection.column(role, columns[0])[0].struct[i] for i in range(len(names))]
    if len({*names}) == len(names) and sorted(names) == sorted(order):
        columns = [columns[names.index(name)] for name in order]
    flags = [selection.number(role, column)[0].cast(pl.Float32) for column in columns]
    selection.subjects[role] = f"{role} (indicator columns)"
    return pl.concat_arr(flags), pl.Array(pl.Float32, len(flags))


def checked(selection: Selection, role: str, flags: pl.Expr, size: int) -> pl.Expr:
    """An Array as Booleans. A row with a missing indicator is missing."""
    flag = pl.element().cast(pl.Float32).fill_nan(None)
    whole = ~flags.arr.eval(flag.is_null()).arr.any()
    binary = flags.arr.eval(is_flag(flag)).arr.all()
    selection.check_also(role, "flags", binary.fill_null(True), "an indicator other than 0 or 1")
    return pl.when(whole).then(flags.arr.eval(flag == 1)).cast(pl.Array(pl.Boolean, size))


def to_lists(flags: pl.Series, names: pl.Series) -> pl.Series:
    return flags.arr.to_list().list.eval(pl.lit(names).gather(pl.element().arg_true()))


def is_flag(item: pl.Expr) -> pl.Expr:
    return (item == 0) | (item == 1)


def flag_length(lists: pl.Expr) -> pl.Expr:
    """The length that all these lists have, if they hold only 0 and 1; otherwise 0.

    From a length of two, such lists are indicators: JSON and pandas have no other form for them.
    """
    length = lists.list.len()
    only_flags = lists.list.eval(is_flag(pl.element())).list.all().all()
    return pl.when(only_flags & (length.min() == length.max())).then(length.max()).otherwise(0)
