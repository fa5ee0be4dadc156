"""A column for each class: which class each stands for, and multilabel rows as 0/1 indicators."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl

from polars_clfmetrics.errors import Message, Option, listing, plural, refusal
from polars_clfmetrics.expressions import dtype_of
from polars_clfmetrics.inputs.checks import Check
from polars_clfmetrics.inputs.fields import Binder, Field, as_expr
from polars_clfmetrics.options import Column
from polars_clfmetrics.reserved import OK

# The names of one role's columns, or of its Struct's fields.
Names: TypeAlias = Sequence[str]


def own_names(binder: Binder, role: str, columns: Sequence[Column]) -> Names:
    """An Array, a List and a single column have none."""
    if len(columns) != 1:
        return [binder.name_of(role, column) for column in columns]
    dtype = dtype_of(as_expr(role, columns[0]), binder.source)
    return [field.name for field in dtype.fields] if isinstance(dtype, pl.Struct) else []


def paired_order(names: Names, every: Sequence[Names]) -> list[int]:
    """The indices of these columns, in the truth's order if they have its names, and else as given.

    `every` holds the names of each role, with the truth's first.
    """
    truth = every[0]
    if sorted(names) == sorted(truth) and _are_distinct(names):
        return [names.index(name) for name in truth]
    for other in every:
        if other is truth or sorted(other) != sorted(truth):
            _check_in_place(names, other)
    return list(range(len(names)))


def indicator_classes(
    every: Sequence[Names], labels: Sequence[Any], size: int, *, may_pick_positions: bool
) -> list[Any]:
    """`labels` picks among the columns' own names, or their positions. Otherwise it names them."""
    for names in every:
        if len(names) == size and _are_distinct(names) and {*labels} <= {*names}:
            return list(names)
    if len(labels) != size:
        fault = "{labels} names {} for {}; name each indicator, in order"
        raise refusal(fault, plural(len(labels), "class"), plural(size, "indicator"))
    # As in scikit-learn, whose `labels` are the numbers of the columns.
    are_positions = may_pick_positions and {*labels} == {*range(size)}
    classes = sorted(labels) if are_positions else list(labels)
    _check_in_place(next(filter(None, every), []), classes)
    return classes


def scored_classes(
    binder: Binder, role: str, columns: Sequence[Column], labels: Sequence[Any]
) -> list[Any]:
    """The same for a score column for each class. A column `"2"` is named after the class 2."""
    names, by_name = own_names(binder, role, columns), {str(label): label for label in labels}
    are_named = _are_distinct(names) and all(_is_named(as_expr(role, column)) for column in columns)
    if are_named and by_name.keys() <= {*names}:
        return [by_name.get(name, name) for name in names]
    _check_in_place(names, labels)
    return list(labels)


def _is_named(score: pl.Expr) -> bool:
    """Polars calls `-pl.col("dog")` dog too, though it may well be the score of the other class."""
    return score.meta.is_column_selection() or not score.meta.undo_aliases().meta.eq(score)


def _are_distinct(names: Sequence[Any]) -> bool:
    """Columns that share a name, as `p` and `1 - p` do, are told apart by position alone."""
    return len({*names}) == len(names)


def _check_in_place(names: Names, others: Sequence[Any]) -> None:
    """Pairing by position must not contradict the names."""
    if not (_are_distinct(names) and _are_distinct(others)):
        return
    mine, theirs = ([str(name).casefold() for name in side] for side in (names, others))
    if any(a != b and (a in theirs or b in mine) for a, b in zip(mine, theirs, strict=False)):
        raise refusal(
            "the columns {} would pair by position with {}, which has some of their names in "
            "other places; put them in one order, or name each after its class",
            *(listing(names), listing(others)),
        )


def indicator_array(
    binder: Binder, role: str, columns: Sequence[Column], every: Sequence[Names]
) -> Field:
    """Named indicators as one Array, in the order in which they pair with the other roles'."""
    names = own_names(binder, role, columns)
    if len(columns) == 1:
        columns = [binder.field(role, columns[0]).expr.struct[i] for i in range(len(names))]
    columns = [columns[index] for index in paired_order(names, every)]
    flags = [binder.number(role, column).expr.cast(pl.Float32) for column in columns]
    subject = Message("{} (indicator columns)", Option(role))
    return Field(pl.concat_arr(flags), pl.Array(pl.Float32, len(flags)), subject)


def checked_indicators(role: str, flags: Field, size: int) -> tuple[Field, Check]:
    """An Array as Booleans. A row with a missing indicator is missing."""
    for_each, flag = flags.expr.arr.eval, pl.element().cast(pl.Float32).fill_nan(None)
    whole, binary = (
        ~for_each(flag.is_null()).arr.any(),
        for_each(is_flag(flag)).arr.all().fill_null(True),
    )
    check = Check(f"{OK}{role} flags", binary, flags.subject, "an indicator other than 0 or 1")
    booleans = pl.when(whole).then(for_each(flag == 1)).cast(pl.Array(pl.Boolean, size))
    return flags._replace(expr=booleans), check


def indicators_as_lists(flags: pl.Series, names: pl.Series) -> pl.Series:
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
