"""The options that methods share, as one record."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import Option, check_choice, listing, refusal
from polars_clfmetrics.inference.estimate import Inference, check_method
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.values import exact_value, exact_values

Column: TypeAlias = str | pl.Expr
Columns: TypeAlias = Column | Sequence[Column]
Scores: TypeAlias = Columns | Mapping[Any, Column]
Metrics: TypeAlias = str | Metric | Sequence[str | Metric]
Labels: TypeAlias = Iterable[Any]
Numbers: TypeAlias = Sequence[float] | Array | pl.Series
Nulls: TypeAlias = Literal["raise", "drop", "wrong"]


@dataclass(frozen=True)
class Options:
    by: Columns | None = None
    margins: bool = False
    metrics: Metrics | None = None
    labels: Sequence[Any] | None = None
    positive: Any = None
    weight: Column | None = None
    count: Column | None = None
    nulls: Nulls = "raise"
    zero_division: float | None = None
    confidence: float | None = None
    cluster: Columns | None = None
    method: Inference = "auto"

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "Options":
        """From all of a method's arguments, so that none can be forgotten."""
        given = {name: value for name, value in arguments.items() if name in cls.__annotations__}
        if (metric := arguments.get("metric")) is not None:
            given["metrics"] = [metric]
        options = cls(**given)
        if options.confidence is None and (options.cluster is not None or options.method != "auto"):
            raise refusal(
                "{} changes only intervals and p-values, which need a level; "
                "pass {confidence}, such as 0.95, or leave it out",
                Option("method" if options.cluster is None else "cluster"),
            )
        listed = None if options.labels is None else _label_list(options.labels)
        return replace(options, labels=listed, positive=exact_value(options.positive))

    def __post_init__(self) -> None:
        check_choice("nulls", self.nulls, ["raise", "drop", "wrong"])
        check_choice("margins", self.margins, [True, False])
        if not (isinstance(self.zero_division, float) and math.isnan(self.zero_division)):
            check_choice("zero_division", self.zero_division, [None, 0, 1, math.nan])
        if self.confidence is not None:
            check_fraction("confidence", self.confidence, 0.95)
        is_weighted, is_clustered = self.weight is not None, self.cluster is not None
        check_method(self.method, is_weighted=is_weighted, is_clustered=is_clustered)

    @property
    def level(self) -> float:
        """The confidence level, for a method that always gives intervals."""
        check_fraction("confidence", self.confidence, 0.95)
        assert self.confidence is not None
        return float(self.confidence)

    @property
    def tail(self) -> float:
        """How often the truth may pass each end of an interval."""
        return (1 - self.level) / 2

    def metrics_or(self, *default: str) -> list[Metric]:
        return find_metrics(default if self.metrics is None else self.metrics)


def check_fraction(name: str, value: object, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise refusal(
            "{} must lie between 0 and 1, such as {}, got {!r}", Option(name), example, value
        )


def check_whole(name: str, value: object, *, least: int, most: float = math.inf) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise refusal("{} must be a whole number {}, got {!r}", Option(name), span, value)


def least_rows(min_size: float, rows: Array) -> Array:
    """`min_size` in rows. Below 1 it is a share of `rows`."""
    if not (isinstance(min_size, Real) and min_size >= 0):
        raise refusal("{min_size} must be a number of rows or a share, got {!r}", min_size)
    # Rounded, so that exactly 7% of the rows meets 0.07.
    return np.round(min_size * rows, 6) if min_size < 1 else np.full(rows.shape, min_size)


def as_numbers(name: str, values: Any) -> Array:
    with suppress(TypeError, ValueError):
        numbers = np.array(list(values), float)
        if numbers.ndim == 1 and len(numbers) and not np.isnan(numbers).any():
            return numbers
    raise refusal("{} must be a whole number or a list of numbers, got {!r}", Option(name), values)


def as_list(columns: Scores | None) -> list[Column]:
    if columns is None:
        return []
    if isinstance(columns, Mapping):
        return list(columns.values())
    if isinstance(columns, str) or not isinstance(columns, Sequence):
        return [columns]
    return list(columns)


def _label_list(labels: Labels) -> list[Any]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise refusal("{labels} must be a list of classes, got {!r}", labels)
    values = exact_values(labels) if isinstance(labels, pl.Series) else [*map(exact_value, labels)]
    if len({isinstance(v, str) for v in values}) > 1 or not all(
        isinstance(v, Hashable) for v in values
    ):
        raise refusal("{labels} must be plain values of one type, got [{}]", listing(values))
    if not values or None in values or len(set(values)) < len(values):
        raise refusal("{labels} must name each class once, got [{}]", listing(values))
    return values
