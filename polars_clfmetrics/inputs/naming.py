"""Which class each of several columns stands for. A name that a column has is never overruled."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import polars as pl

from polars_clfmetrics.errors import refusal
from polars_clfmetrics.expressions import dtype_of
from polars_clfmetrics.inputs.fields import Binder, as_expr
from polars_clfmetrics.messages import listing, plural
from polars_clfmetrics.options import Column

# The names of one role's columns, or of its Struct's fields.
Names: TypeAlias = Sequence[str]


def own_names(binder: Binder, role: str, columns: Sequence[Column]) -> Names:
    """An Array, a List and a single column have none."""
    if len(columns) != 1:
        return [binder.name_of(role, column) for column in columns]
    dtype = dtype_of(as_expr(role, columns[0]), binder.source)
    return [field.name for field in dtype.fields] if isinstance(dtype, pl.Struct) else []


def paired_order(names: Names, every: Sequence[Names]) -> list[int]:
    """The places of these columns, in the order of the first role that has the same names.

    Columns that are named otherwise pair by position.
    """
    first = next(other for other in [*every, names] if sorted(other) == sorted(names))
    if len({*names}) < len(names):
        return list(range(len(names)))
    for other in every[: every.index(first)]:
        _check_in_place(first, other)
    return [names.index(name) for name in first]


def indicator_classes(
    every: Sequence[Names], labels: Sequence[Any], size: int, *, may_pick_positions: bool
) -> list[Any]:
    """`labels` picks among the columns' own names, or their positions. Otherwise it names them."""
    for names in every:
        if len({*names}) == size and {*labels} <= {*names}:
            return list(names)
    if len(labels) != size:
        fault = "{labels} names {} for {}; name each indicator, in order"
        raise refusal(fault, plural(len(labels), "class"), plural(size, "indicator"))
    # As in scikit-learn, whose `labels` are the numbers of the columns.
    are_positions = may_pick_positions and {*labels} == {*range(size)}
    classes = sorted(labels) if are_positions else list(labels)
    for names in every[:1]:
        _check_in_place(names, classes)
    return classes


def scored_classes(names: Names, labels: Sequence[Any]) -> list[Any]:
    """The same for a score column for each class. A column `"2"` is named after the class 2."""
    by_name = {str(label): label for label in labels}
    if by_name.keys() <= {*names} and len({*names}) == len(names):
        return [by_name.get(name, name) for name in names]
    _check_in_place(names, labels)
    return list(labels)


def _check_in_place(names: Names, others: Sequence[Any]) -> None:
    """Pairing by position must not contradict the names."""
    own, theirs = ([str(name).casefold() for name in each] for each in (names, others))
    if any(a != b and (a in theirs or b in own) for a, b in zip(own, theirs, strict=False)):
        raise refusal(
            "the columns {} would pair by position with {}, which has some of their names in "
            "other places; put them in one order, or name them all alike",
            *(listing(names), listing(others)),
        )
