"""The classes of a call: their common dtype, their order, and the positive one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.counting.codes import encode
from polars_clfmetrics.errors import InputError, listing
from polars_clfmetrics.options import Options
from polars_clfmetrics.values import Moment, as_series, exact_values


@dataclass(frozen=True)
class Classes:
    """A class is known by its code: its place in `values`."""

    values: pl.Series
    # How many leading classes came from `labels`; 0 when each slice shows those that it has.
    listed: int = 0
    positive: int | None = None
    # How many leading classes have an order that means something, as the alphabet's does not.
    ordered: int = 0

    @property
    def missing(self) -> int:
        """The code of a null prediction."""
        return len(self.values)


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def common_dtype(dtypes: Mapping[str, pl.DataType]) -> pl.DataType:
    """The dtype that holds the classes of all these columns, which are keyed by their subject."""
    known = [dtype for dtype in dtypes.values() if dtype != pl.Null] or [pl.Int64()]
    if all(dtype == known[0] for dtype in known):
        return known[0]
    if all(isinstance(dtype, pl.Enum) for dtype in known):
        return pl.Enum(_enum_order(known))
    if all(map(is_text, known)):
        return pl.String()
    if all(map(is_number, known)):
        # Fractions are refused elsewhere, and integers hold large ids that floats would merge.
        whole = [
            dtype if dtype.is_integer() else pl.Int64() for dtype in known if dtype != pl.Boolean
        ]
        empties = [pl.DataFrame(schema={"label": dtype}) for dtype in whole]
        return pl.concat(empties, how="vertical_relaxed").dtypes[0]
    found = ", but ".join(f"{subject} is {_kind(dtype)}" for subject, dtype in dtypes.items())
    raise InputError(f"{found}, so no row could match; cast one to the other's type")


def find_classes(
    columns: Sequence[pl.Series], options: Options, *, needs_positive: bool
) -> tuple[Classes, list[Array]]:
    """The classes in these columns, and each column's codes."""
    dtype = common_dtype({column.name: column.dtype for column in columns})
    parts = [cast_labels(column, dtype) for column in columns]
    codes, found = encode(pl.concat(parts))
    seen = found[:-1] if found.has_nulls() else found

    listed = as_classes("labels", options.labels or [], dtype)
    positive = []
    if options.positive is not None or needs_positive:
        positive = [choose_positive(options.positive, exact_values(seen), listed, dtype)]
    order = [] if isinstance(dtype, pl.Enum) else _enum_order([c.dtype for c in columns])
    classes = Classes(seen)
    if listed or positive or order:
        ordered = dict.fromkeys([*listed, *order, *exact_values(seen), *positive, None])
        place = {value: code for code, value in enumerate(ordered)}
        codes = np.array([place[value] for value in exact_values(found)], np.int64)[codes]
        values = as_series(list(ordered)[:-1], dtype)
        classes = Classes(values, len(listed), place[positive[0]] if positive else None)
    # Two classes are one step apart, whichever comes first.
    is_natural = len(seen) <= 2 or dtype not in (pl.String, pl.Categorical, pl.Binary)
    classes = replace(
        classes, ordered=len(listed) or (classes.missing if is_natural else len(order))
    )
    return classes, np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


def is_zero_one(classes: set[Any]) -> bool:
    """Boolean, 0/1 or -1/1 labels, whose positive class goes without saying."""
    return classes <= {0, 1} or classes <= {-1, 1}


def choose_positive(
    given: Any, seen: Sequence[Any], listed: Sequence[Any], dtype: pl.DataType
) -> Any:
    if given is None:
        if is_number(dtype) and is_zero_one({*seen, *listed}):
            return as_classes("positive", [1], dtype)[0]
        classes = f"the classes are {listing(seen)}" if seen else f"the labels are {_kind(dtype)}"
        raise InputError(
            f"{classes}, so the positive class is not obvious; name it with `positive`, "
            "or ask for an average such as 'f1_macro'"
        )
    (positive,) = as_classes("positive", [given], dtype)
    if len(seen) >= 2 and positive not in seen and positive not in listed:
        raise InputError(f"`positive` is {given!r}, which is not among the classes {listing(seen)}")
    return positive


def as_classes(option: str, values: Sequence[Any], dtype: pl.DataType) -> list[Any]:
    """The user's values as classes of this dtype. A value that would change is refused."""
    if not values:
        return []
    try:
        plain = [int(v) if is_number(dtype) and not isinstance(v, str) else v for v in values]
        is_moment = isinstance(plain[0], Moment)
        cast = exact_values(as_series(plain, dtype) if is_moment else pl.Series(plain).cast(dtype))
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        cast = None
    if cast != list(values):
        raise InputError(
            f"`{option}` has {listing(values)}, but the label columns are {dtype}; "
            "pass values that those columns can hold"
        )
    return cast


def cast_labels(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    return (column.cast(pl.String) if is_text(column.dtype) else column).cast(dtype)


def _enum_order(dtypes: Sequence[pl.DataType]) -> list[str]:
    enums = [dtype for dtype in dtypes if isinstance(dtype, pl.Enum)]
    return list(dict.fromkeys(category for enum in enums for category in enum.categories))


def _kind(dtype: pl.DataType) -> str:
    name = dtype.base_type()
    return (
        f"text ({name})"
        if is_text(dtype)
        else f"numbers ({name})"
        if is_number(dtype)
        else str(dtype)
    )
