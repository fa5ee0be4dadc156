"""What the public methods share: the frame, and each argument's meaning and refusal."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar

import polars as pl

from polars_clfmetrics.errors import InputError, Option, refusal
from polars_clfmetrics.inference.estimate import METHODS
from polars_clfmetrics.options import Column, Labels, Nulls
from polars_clfmetrics.sources.frames import FrameSource, Source

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Method = TypeVar("_Method", bound=Callable[..., Any])
# The kind of frame that the methods return.
AnyFrame = TypeVar("AnyFrame", bound=pl.DataFrame | pl.LazyFrame, covariant=True)

# What each argument means. It fills both `help()` and the manual.
ARGUMENTS = {
    "y_true": "The true class. For multilabel rows: lists of classes, or 0/1 indicators as several "
    "columns, an Array or a Struct",
    "y_pred": "The predicted class, in the form of `y_true`",
    "y_score": "The scores: one column for the positive class, a mapping from each class to its "
    "column, or an Array or a List whose positions `labels` names",
    "by": "Slice keys: names, expressions or selectors. Each slice gets the result that its rows "
    "alone would give. A null key is a slice too",
    "margins": "Also gives every roll-up of the keys, from the same scan. A `grouping` column, "
    'such as `"race & sex"` or `"(all)"`, tells them apart, and keys that were rolled up are null',
    "metrics": "Names from the metric table, or `Metric` records, in the order wanted",
    "labels": "The classes to show and average, in this order, in every slice. Errors against "
    "other classes still count. By default, the classes that the slice has. It also names the "
    "classes of indicators and scores whose columns do not",
    "positive": "The class that every metric without an average describes, against the rest. By "
    "default `True` or `1`, when the labels are Boolean, 0/1 or -1/1",
    "weight": "Sample weights: finite, not negative",
    "count": "Each row stands for this many rows. `weight` is then their total weight, and "
    "intervals need a `weight_sq` column",
    "nulls": 'For null or NaN labels, scores, weights and clusters: `"raise"`, `"drop"`, or '
    '`"wrong"`, which makes a missing prediction a miss for the true class and a false positive '
    "for none",
    "zero_division": "Replaces undefined values: `None` (null), `0`, `1` or `nan`",
    "confidence": "The level of the intervals, such as 0.95. Their limits are the columns that end "
    "in `_low` and `_high`. A count has none",
    "cluster": "Rows that share its value, such as a user's, are not independent. Two columns are "
    "two ways of belonging together, such as item and reader; for one id made of several, pass "
    "`pl.struct(...)`. It changes intervals and p-values, never values, and needs `confidence`. A "
    "value that rests on a single cluster has null limits. With `count`, it is one of the keys",
    "method": 'Of the intervals and tests. It needs `confidence`. `"auto"` suits them to the metric'
    + "".join(f'; `"{m.name}"` gives {m.citation.name}' for m in METHODS if m.name != "auto")
    + ". An interval for proportions is refused with `weight` or `cluster`, and leaves averages, "
    'score metrics and paired models as in `"auto"`',
    "after": "An expression or SQL that is true for the later rows",
    "alpha": "The chance of any false finding or alert",
    "baseline": "The current model's labels, or its scores",
    "bins": "How many bins, or their edges",
    "candidate": "The new model's labels, or its scores",
    "conditions": "Expressions or SQL that every row has to meet",
    "depth": "The most conditions that one slice may have",
    "digits": "The decimal places shown",
    "every": 'The step from one window to the next, such as `"1d"`',
    "executor": "Where the files are read. By default, on threads",
    "features": "Columns that describe the rows, such as a region or an age",
    "groups": "The columns whose values are the groups",
    "horizon": "How many windows in a row `alpha` is for",
    "maximize": "A metric, or an expression or SQL over metrics, to make as high as can be",
    "metric": "The one metric to examine",
    "min_size": "The fewest rows for a group or slice to count, or a share such as 0.02",
    "minimize": "Like `maximize`, to make as low as can be",
    "models": "A list of columns, a selector, or a mapping from each model's name to its columns",
    "normalize": '`"true"`, `"pred"` or `"all"`, for shares in place of counts',
    "notes": "Paragraphs of your own",
    "path": "The `.html` file to write",
    "period": "The length of each window. By default `every`",
    "progress": "Whether to show a progress bar. By default, for a long run on a terminal",
    "reference": "The group that the others are compared with",
    "reference_period": "The start and the end of the time that counts as normal",
    "require": "Conditions, as `require` takes them",
    "require_where": "The rows of the results that they are checked on",
    "source": "A file, a folder, a glob, a URL, or a list of those",
    "storage_options": "Credentials and settings for an object store, as Polars takes them, "
    "such as `aws_region` and `max_retries`",
    "strategy": '`"uniform"` for bins of equal width, or `"quantile"` for equal numbers of rows',
    "thresholds": "A list of thresholds, or how many from 0 to 1. By default, every score",
    "time": "The date or time of each row",
    "title": "The page's heading",
    "top": "The most findings",
    "until": "The end of the time that is watched, itself left out, such as today's date. Later "
    "rows are dropped, and windows run up to it, so data that has stopped shows as empty windows",
    "where": "An expression or SQL that selects the rows: of the files, the table or the curve",
}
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


class ExprOptions(TypedDict, total=False):
    labels: Labels | None
    positive: Any
    weight: Column | None
    count: Column | None
    nulls: Nulls
    zero_division: float | None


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


def explained(method: _Method) -> _Method:
    """Add the meaning of each argument to the docstring, ahead of its example."""
    names = [name for name in inspect.signature(method).parameters if name != "self"]
    if "options" in names:
        names[names.index("options") :] = ExprOptions.__annotations__
    entries = "".join(f"{name}\n{_wrapped(ARGUMENTS[name])}\n" for name in names)
    prose, *example = re.split(r"(?m)^(?=>>>)", inspect.getdoc(method) or "", maxsplit=1)
    method.__doc__ = "\n".join([prose.strip(), f"\nParameters\n----------\n{entries}", *example])
    return method


@functools.cache
def _wrapped(meaning: str) -> str:
    return textwrap.indent(textwrap.fill(meaning + ".", 84), "    ")


def public(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """As `explained`. An option that the method lacks gets the reason, not a bare TypeError."""
    takes = inspect.signature(method).parameters.keys()
    lacking = REASONS.keys() - takes

    @functools.wraps(explained(method))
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
