"""The classes of a call: their common dtype, their order, and the positive one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import Example, Message, Option, contrasted, listing, refusal
from polars_clfmetrics.kernels.codes import encode
from polars_clfmetrics.threads import cached_property
from polars_clfmetrics.values import Moment, as_series, exact_values, is_number, is_text


@dataclass(frozen=True)
class Classes:
    """A class is known by its code: its index in `values`."""

    values: pl.Series
    # How many leading classes came from `labels`; 0 when each slice shows those that it has.
    listed: int = 0
    # How many leading classes have an order that means something, as the alphabet's does not.
    ordered: int = 0
    # The classes that occur, and the one that the user named as positive.
    seen: pl.Series | None = None
    positive: Any = None

    @property
    def missing(self) -> int:
        """The code of a null prediction."""
        return len(self.values)

    def code_of(self, label: Any = None) -> int:
        """The code of this class, by default the positive one; -1 if it has none."""
        code: int = self._codes.get(self._positive if label is None else label, -1)
        return code

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(exact_values(self.values))}

    @cached_property
    def _positive(self) -> Any:
        seen = exact_values(self.values if self.seen is None else self.seen)
        listed = exact_values(self.values[: self.listed])
        return choose_positive(self.positive, seen, listed, self.values.dtype)


def common_dtype(columns: Sequence[tuple[object, pl.DataType]]) -> pl.DataType:
    """The dtype that holds the classes of all these columns, each given with its subject."""
    known = [dtype for _, dtype in columns if dtype != pl.Null] or [pl.Int64()]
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
    mismatch = contrasted("{} is {}", [(subject, _kind(dtype)) for subject, dtype in columns])
    way_out: str | Message = "cast one to the other's type"
    if pl.Boolean in known and any(map(is_text, known)):  # as text, true would match no class
        example = Example("pl.col('y') == 'spam'", "--true \"y = 'spam'\", or use --threshold")
        way_out = Message("make both true or false, as with {}", example)
    raise refusal("{}, so no row could match; {}", mismatch, way_out)


def find_classes(
    columns: Sequence[pl.Series], labels: Sequence[Any] | None, positive: Any
) -> tuple[Classes, list[Array]]:
    """The classes in these columns, and each column's codes."""
    dtype = common_dtype([(column.name, column.dtype) for column in columns])
    parts = [cast_labels(column, dtype) for column in columns]
    codes, distinct = encode(pl.concat(parts))
    values = seen = distinct[:-1] if distinct.has_nulls() else distinct

    listed = as_classes("labels", labels or [], dtype)
    order = [] if isinstance(dtype, pl.Enum) else _enum_order([c.dtype for c in columns])
    if listed or order:
        known = dict.fromkeys([*listed, *order, *exact_values(seen), None])
        code_of = {value: code for code, value in enumerate(known)}
        codes = np.array([code_of[value] for value in exact_values(distinct)], np.int64)[codes]
        values = as_series(list(known)[:-1], dtype)
    # Two classes are one step apart, whichever comes first.
    is_natural = len(seen) <= 2 or dtype not in (pl.String, pl.Categorical, pl.Binary)
    ordered = len(listed) or (len(values) if is_natural else len(order))
    classes = Classes(values, len(listed), ordered, seen, positive)
    if positive is not None:
        classes.code_of()  # refused if it is no class, whether or not a metric reads it
    return classes, np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


def is_binary(dtype: pl.DataType, classes: Iterable[Any]) -> bool:
    """Boolean, 0/1 or -1/1 labels, whose positive class goes without saying."""
    return is_number(dtype) and ((distinct := {*classes}) <= {0, 1} or distinct <= {-1, 1})


def choose_positive(
    asked: Any, seen: Sequence[Any], listed: Sequence[Any], dtype: pl.DataType
) -> Any:
    if asked is None:
        if is_binary(dtype, [*seen, *listed]):
            return as_classes("positive", [1], dtype)[0]
        classes = f"the classes are {listing(seen)}" if seen else f"the labels are {_kind(dtype)}"
        raise refusal(
            "{}, so the positive class is not obvious; name it with {positive}, "
            "or ask for an average such as 'f1_macro' or 'roc_auc_macro'",
            classes,
        )
    (positive,) = as_classes("positive", [asked], dtype)
    if len(seen) >= 2 and positive not in seen and positive not in listed:
        raise refusal("{positive} is {!r}, which is not among the classes {}", asked, listing(seen))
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
        fault = "{} has {}, but the label columns are {}; pass values that those columns can hold"
        raise refusal(fault, Option(option), listing(values), dtype)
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
