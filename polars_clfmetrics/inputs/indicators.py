"""Multilabel rows as 0/1 indicators: an Array, a Struct, several columns, or Lists."""

from collections.abc import Sequence

import polars as pl

from polars_clfmetrics.errors import Message, Option
from polars_clfmetrics.inputs.checks import Check
from polars_clfmetrics.inputs.fields import Binder, Field
from polars_clfmetrics.inputs.naming import Names, own_names, paired_order
from polars_clfmetrics.options import Column
from polars_clfmetrics.reserved import OK


def as_array(binder: Binder, role: str, columns: Sequence[Column], every: Sequence[Names]) -> Field:
    """Named indicators as one Array, in the order in which they pair with the other roles'."""
    names = own_names(binder, role, columns)
    if len(columns) == 1:
        columns = [binder.field(role, columns[0]).expr.struct[i] for i in range(len(names))]
    columns = [columns[place] for place in paired_order(names, every)]
    flags = [binder.number(role, column).expr.cast(pl.Float32) for column in columns]
    subject = Message("{} (indicator columns)", Option(role))
    return Field(pl.concat_arr(flags), pl.Array(pl.Float32, len(flags)), subject)


def checked(role: str, flags: Field, size: int) -> tuple[Field, Check]:
    """An Array as Booleans. A row with a missing indicator is missing."""
    each, flag = flags.expr.arr.eval, pl.element().cast(pl.Float32).fill_nan(None)
    whole, binary = ~each(flag.is_null()).arr.any(), each(is_flag(flag)).arr.all().fill_null(True)
    check = Check(f"{OK}{role} flags", binary, flags.subject, "an indicator other than 0 or 1")
    booleans = pl.when(whole).then(each(flag == 1)).cast(pl.Array(pl.Boolean, size))
    return flags._replace(expr=booleans), check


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
