"""What the parts of the frame namespace share: the frame, and how options are refused."""

import functools
import inspect
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.options import Frame

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Why a method goes without one of the shared options.
REASONS = {
    "by": "it searches the slices itself; filter first, or add the column to `features`",
    "margins": "it always sets slices beside the whole",
    "metrics": "it has fixed columns; `report`, `summary` and `curve` take any metric",
    "labels": "it reads only the positive class; name that with `positive`",
    "positive": "it treats every class alike; show a single class with `labels`",
    "zero_division": "it leaves undefined values undefined",
    "confidence": "it has no column for an interval; `report`, `summary` and `fairness` do",
    "seed": "it draws nothing at random",
}
# Arguments that people bring from scikit-learn and fairlearn.
_ELSEWHERE = {
    "sample_weight": "pass a column as `weight`",
    "pos_label": "pass `positive`",
    "average": "name the average in `metrics`, as in 'f1_macro'",
    "target_names": "rename the classes, as with `replace_strict`",
    "sensitive_features": "pass columns as `groups`",
}


class Namespace(Generic[Frame]):
    def __init__(self, frame: Frame) -> None:
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            raise InputError(
                f"expected a Polars DataFrame or LazyFrame, got {type(frame).__name__}; "
                "convert it first, as with pl.from_pandas"
            )
        self._frame: Frame = frame


def explains_refusals(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Answer a shared option that the method lacks with the reason, not a bare TypeError."""
    takes = inspect.signature(method).parameters.keys()
    lacking = REASONS.keys() - takes

    @functools.wraps(method)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        for option in lacking & kwargs.keys():
            reason = REASONS[option]
            if option == "metrics" and "metric" in takes:
                reason = "it searches on one metric; name that with `metric`"
            raise InputError(f"{method.__name__} does not take `{option}`: {reason}")
        for option in _ELSEWHERE.keys() & kwargs.keys():
            raise InputError(f"in place of `{option}`, {_ELSEWHERE[option]}")
        return method(*args, **kwargs)

    return checked
