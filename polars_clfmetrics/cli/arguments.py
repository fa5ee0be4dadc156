"""Turning the words of a command line into a method's arguments."""

import csv
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.inputs import COLUMN_ROLES, Input, split_score
from polars_clfmetrics.counting.classes import choose_positive, is_number, is_text
from polars_clfmetrics.counting.columns import Selection
from polars_clfmetrics.counting.parse import find_parser, parse
from polars_clfmetrics.errors import listing
from polars_clfmetrics.options import Options
from polars_clfmetrics.values import exact_values


def for_method(
    flags: Mapping[str, Any], source: Input, takes: Mapping[str, inspect.Parameter]
) -> dict[str, Any]:
    given: dict[str, Any] = {"y_true": None, **flags}
    for role in flags.keys() & COLUMN_ROLES - {"y_score"}:
        words = flags[role]
        exprs = [*map(source.expr, [words] if isinstance(words, str) else words)]
        given[role] = exprs if role in ("by", "groups") or len(exprs) > 1 else exprs[0]
    if source.count is not None:
        given["count"] = source.count

    def label(word: str) -> Any:
        column = given["y_true"] if "y_true" in flags else given.get("y_pred")
        # The classes of indicator columns are their names.
        return word if isinstance(column, list) else _value(word, source.dtype(column))

    if "labels" in flags:
        given["labels"] = [label(word) for word in _split(flags["labels"])]
    if "positive" in flags:
        given["positive"] = label(flags["positive"])
    if "y_score" in flags:
        pairs = [split_score(word) for word in flags["y_score"]]
        columns = [source.expr(column) for _, column in pairs]
        names = (
            [label(name or column) for name, column in pairs]
            if len(pairs) > 1 or pairs[0][0]
            else []
        )
        given["y_score"] = dict(zip(names, columns, strict=True)) if names else columns[0]
    if "metrics" in flags:
        given["metrics"] = _split(flags["metrics"])
    if "reference" in flags:
        given["reference"] = _reference(flags["reference"], source)
    if "min_size" in flags and flags["min_size"].is_integer():
        given["min_size"] = int(flags["min_size"])
    for name in flags.keys() & {"thresholds", "bins"}:
        given[name] = _count_or_list(name, _split(flags[name]))
    if "y_pred" in takes:
        _predict(given, source, takes)
    return given


def _predict(given: dict[str, Any], source: Input, takes: Mapping[str, inspect.Parameter]) -> None:
    """Put the labels that --score and --threshold predict in place of --pred."""
    threshold = given.pop("threshold", None)
    score = given.get("y_score") if "y_score" in takes else given.pop("y_score", None)
    if "y_pred" in given and threshold is None and (score is None or "y_score" in takes):
        return
    if "y_pred" in given or threshold is None or not isinstance(score, pl.Expr):
        raise InputError("give either --pred, or one --score with --threshold")
    if threshold != threshold:
        raise InputError("--threshold must be a number, got nan")
    selected = Selection(source.empty(), Options()).number("--score", score)[0] >= threshold
    if isinstance(given["y_true"], list):
        raise InputError("--threshold predicts one class, so give one --true")
    if given["y_true"] is None:
        given["y_pred"] = selected
        return
    truth = source.rows().select(given["y_true"].unique()).collect().to_series()
    seen = (truth.fill_nan(None) if truth.dtype.is_float() else truth).drop_nulls().sort().to_list()
    asked = given.get("positive") if "positive" in takes else given.pop("positive", None)
    positive = choose_positive(asked, seen, given.get("labels", []), truth.dtype)
    others = [
        label for label in dict.fromkeys([*seen, *given.get("labels", [])]) if label != positive
    ]
    if len(others) > 1:
        raise InputError(f"--threshold separates two classes, but --true has {listing(seen)}")
    negative = (
        others[0] if others else int(not positive) if is_number(truth.dtype) else f"not {positive}"
    )
    given["y_pred"] = (
        pl.when(selected).then(pl.lit(positive)).when(~selected).then(pl.lit(negative))
    ).alias(score.meta.output_name())


def _split(words: Sequence[str]) -> list[str]:
    """Comma-separated values, where quotes protect a comma."""
    return [part for word in words for part in next(csv.reader([word], skipinitialspace=True))]


def _value(word: str, dtype: pl.DataType) -> Any:
    parser = None if is_text(dtype) else find_parser(pl.Series([word]))
    return word if parser is None else exact_values(parse(pl.Series([word]), parser))[0]


def _reference(words: Sequence[str], source: Input) -> str | dict[str, Any]:
    if len(words) == 1 and "=" not in words[0]:
        return words[0]
    pairs = [word.partition("=") for word in words]
    schema = source.empty().collect_schema()
    return {key: _value(value, schema.get(key, pl.String())) for key, _, value in pairs}


def _count_or_list(name: str, words: Sequence[str]) -> int | list[float]:
    if len(words) == 1 and words[0].isdecimal():
        return int(words[0])
    try:
        return [float(word) for word in words if word]
    except ValueError:
        raise InputError(
            f"--{name} takes a count or a list of numbers, got {listing(words)}"
        ) from None
