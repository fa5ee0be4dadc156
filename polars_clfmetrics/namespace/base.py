"""What the parts of the frame namespace share: the frame, and how options are refused."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar

import polars as pl

from polars_clfmetrics.errors import InputError, Option, refusal
from polars_clfmetrics.sources.frames import FrameSource, Source

_P = ParamSpec("_P")
_R = TypeVar("_R")
# The kind of frame that the methods return.
AnyFrame = TypeVar("AnyFrame", bound=pl.DataFrame | pl.LazyFrame, covariant=True)

# Why a method goes without one of the shared options.
REASONS = {
    "by": "it searches the slices itself; filter first, or add the column to `features`",
    "margins": "it sets each slice beside the whole in any case",
    "metrics": "it has fixed columns; `report`, `summary` and `curve` take any metric",
    "positive": "it treats every class alike; show a single class with `labels`",
    "zero_division": "it leaves undefined values undefined",
    "confidence": "it has no column for an interval; `report`, `summary` and `fairness` do",
    "cluster": "it has no interval for clusters to widen; to store counts for one, add it to `by`",
    "method": "it has no interval or test to choose a method for",
}
# Arguments that people bring from scikit-learn, fairlearn and the command line.
_ELSEWHERE = {
    "sample_weight": "pass a column as `weight`",
    "pos_label": "pass `positive`",
    "average": "name the average in `metrics`, as in 'f1_macro'",
    "target_names": "rename the classes, as with `replace_strict`",
    "threshold": "pass a comparison as the prediction, as in pl.col('score') >= 0.5",
    "sensitive_features": "pass columns as `groups`",
}


class ArrowStream(Protocol):
    """A table of another library, such as pandas, pyarrow or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Namespace(Generic[AnyFrame]):
    _source: Source[AnyFrame]


def source_of(frame: object) -> Source[Any]:
    if isinstance(frame, Source):
        return frame
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return FrameSource[Any](frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        expected = "expected a Polars frame, or a table with Arrow's stream interface"
        raise InputError(f"{expected}, got {type(frame).__name__}")
    from polars_clfmetrics.sources.foreign import ForeignTable  # pyarrow is slow to import

    return ForeignTable(frame)


def explains_refusals(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Answer a shared option that the method lacks with the reason, not a bare TypeError."""
    takes = inspect.signature(method).parameters.keys()
    lacking = REASONS.keys() - takes

    @functools.wraps(method)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        for option in lacking & kwargs.keys():
            reason = REASONS[option]
            if option == "metrics" and "metric" in takes:
                reason = "it takes one metric; name that with `metric`"
            raise refusal("{} does not take {}: {}", method.__name__, Option(option), reason)
        for option in _ELSEWHERE.keys() & kwargs.keys():
            raise InputError(f"in place of `{option}`, {_ELSEWHERE[option]}")
        return method(*args, **kwargs)

    return checked
