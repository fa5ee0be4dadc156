"""Turning the words of a command line into a method's arguments."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import polars as pl

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.inputs import (
    COLUMN_ROLES,
    Input,
    constant_truth,
    score_roles,
    split_list,
    split_model,
    split_score,
)
from polars_clfmetrics.errors import Option, listing, refusal
from polars_clfmetrics.evaluation.classes import choose_positive
from polars_clfmetrics.expressions import spelled
from polars_clfmetrics.inputs.fields import Binder, as_expr
from polars_clfmetrics.methods.compare import Models
from polars_clfmetrics.metrics.lookup import needs_scores
from polars_clfmetrics.namespace.frame import Clf
from polars_clfmetrics.options import as_list
from polars_clfmetrics.sources.parse import find_parser, parse
from polars_clfmetrics.sources.text.names import fold
from polars_clfmetrics.sources.text.times import as_times, refuse_dates_as_text
from polars_clfmetrics.values import exact_values, is_number, is_text


def for_method(method: str, flags: Mapping[str, Any], source: Input) -> dict[str, Any]:
    takes = inspect.signature(getattr(Clf, method)).parameters
    arguments: dict[str, Any] = {"y_true": None, **flags}
    for role in flags.keys() & COLUMN_ROLES - {*score_roles(flags), "models"}:
        words = flags[role]
        exprs = [*map(source.expr, [words] if isinstance(words, str) else words)]
        arguments[role] = exprs if role in ("by", "groups") or len(exprs) > 1 else exprs[0]
    if (word := constant_truth(flags)) and word not in source.schema:
        arguments["y_true"] = pl.lit(int(word), pl.Int64)
    if "time" in flags and is_text(source.dtype(arguments["time"])):
        arguments["time"] = as_times(arguments["time"].cast(pl.String), source.rows())
    if "after" in flags:
        refuse_dates_as_text(source.scan, source.schema, arguments["after"], "--after")
    if "reference_period" in flags:
        arguments["reference_period"] = split_list([flags["reference_period"]])
    if source.count is not None:
        arguments["count"] = source.count

    def label(word: str) -> Any:
        column = arguments["y_true"] if "y_true" in flags else arguments.get("y_pred")
        if not isinstance(column, list):
            return _value(word, source.dtype(column))
        # The classes of indicator columns are their names, unless `labels` lists their positions.
        listed, names = split_list(flags.get("labels", [])), [c.meta.output_name() for c in column]
        are_positions = {*listed} == {*map(str, range(len(column)))} != {*names}
        return int(word) if are_positions and word in listed else word

    if "labels" in flags:
        arguments["labels"] = [label(word) for word in split_list(flags["labels"])]
    if "positive" in flags:
        arguments["positive"] = label(flags["positive"])
    for role in score_roles(flags):
        pairs = [split_score(word) for word in flags[role]]
        columns = [source.expr(column) for _, column in pairs]
        # A model's bare columns are in the order of --labels. Those of --score name their class.
        if any(name for name, _ in pairs) or (role == "y_score" and len(pairs) > 1):
            names = [label(name or column) for name, column in pairs]
            arguments[role] = _each_once(role, zip(names, columns, strict=True))
        else:
            arguments[role] = columns if len(columns) > 1 else columns[0]
    if "models" in flags:
        arguments["models"] = _models(flags["models"], source, label)
    _refuse_one_column_twice(arguments, source)
    if "metrics" in flags:
        arguments["metrics"] = split_list(flags["metrics"])
    if "reference" in flags:
        arguments["reference"] = _reference(flags["reference"], source)
    if "min_size" in flags and flags["min_size"].is_integer():
        arguments["min_size"] = int(flags["min_size"])
    for name in flags.keys() & {"thresholds", "bins"}:
        arguments[name] = _count_or_list(name, split_list(flags[name]))
    if "y_pred" in takes:
        # `report` takes `positive` only to say which class a score is for.
        _predict(arguments, source, takes, has_positive="positive" in takes and method != "report")
    return arguments


def _refuse_one_column_twice(arguments: Mapping[str, Any], source: Input) -> None:
    """With the truth in one file and the predictions in another, both are often one name."""

    def columns(role: str) -> list[pl.Expr]:
        parts = (part for model in as_list(arguments.get(role)) for part in as_list(model))
        return [as_expr(role, part).meta.undo_aliases() for part in parts]

    def is_same(a: pl.Expr, b: pl.Expr) -> bool:
        if not (a.meta.is_column() and b.meta.is_column()) or a.meta.eq(b):
            return a.meta.eq(b)
        # A header is matched in any letter case, so two spellings may have found one column.
        is_spelled_alike = fold(a.meta.output_name()) == fold(b.meta.output_name())
        as_text = a.cast(pl.String).eq_missing(b.cast(pl.String)).all()
        return is_spelled_alike and source.rows().select(as_text).collect().item()

    pairs = [("y_true", role) for role in ("y_pred", "y_score", "baseline", "candidate", "models")]
    if len(columns("baseline")) == 1:  # models with several columns may well share one
        pairs.append(("baseline", "candidate"))
    for first, second in pairs:
        for a, b in product(columns(first), columns(second)):
            if is_same(a, b):
                raise refusal(
                    "{} and {} are both {!r}, which would agree in every row; several files are "
                    "read one below the other, so join those that belong side by side",
                    *(Option(first), Option(second), spelled(a)),
                )


def _predict(
    arguments: dict[str, Any],
    source: Input,
    takes: Mapping[str, inspect.Parameter],
    *,
    has_positive: bool,
) -> None:
    """Put the labels that --score and --threshold predict in place of --pred."""
    threshold = arguments.pop("threshold", None)
    score, takes_scores = arguments.get("y_score"), "y_score" in takes
    needs_pred = takes["y_pred"].default is inspect.Parameter.empty
    has_pred, has_score = "y_pred" in arguments, score is not None
    is_whole = has_pred or (has_score and not needs_pred)
    if threshold is None and is_whole and (takes_scores or not has_score):
        return
    if has_pred or threshold is None or not isinstance(score, pl.Expr):
        alone = "" if needs_pred else "; for score metrics, give --score alone or beside --pred"
        raise InputError(f"give either --pred, or one --score with --threshold{alone}")
    # The page draws the scores. A table reads them only for a score metric.
    names = arguments.get("metrics") or [arguments.get("metric", "accuracy")]
    if not (takes_scores and (needs_pred or needs_scores(names))):
        del arguments["y_score"]
    if threshold != threshold:
        raise InputError("--threshold must be a number, got nan")
    binder = Binder(source.empty())
    selected = binder.number("y_score", score).expr >= threshold
    if isinstance(arguments["y_true"], list):
        raise InputError("--threshold predicts one class, so give one --true")
    if arguments["y_true"] is None:
        arguments["y_pred"] = selected
        arguments.pop("y_score", None)
        return
    true_class = binder.field("y_true", arguments["y_true"]).expr
    truth = source.rows().select(true_class.unique()).collect().to_series()
    seen = (truth.fill_nan(None) if truth.dtype.is_float() else truth).drop_nulls().sort().to_list()
    asked = arguments.get("positive")
    if "y_score" not in arguments and not has_positive:
        arguments.pop("positive", None)
    positive = choose_positive(asked, seen, arguments.get("labels", []), truth.dtype)
    others = [
        label for label in dict.fromkeys([*seen, *arguments.get("labels", [])]) if label != positive
    ]
    if len(others) > 1:
        raise InputError(f"--threshold separates two classes, but --true has {listing(seen)}")
    negative = (
        others[0] if others else int(not positive) if is_number(truth.dtype) else f"not {positive}"
    )
    arguments["y_pred"] = (
        pl.when(selected).then(pl.lit(positive)).when(~selected).then(pl.lit(negative))
    ).alias(score.meta.output_name())


def _models(words: Sequence[str], source: Input, label: Callable[[str], Any]) -> Models:
    parts = [
        (name, of_class, source.expr(word)) for name, of_class, word in map(split_model, words)
    ]
    if not any(name for name, _, _ in parts):
        return [column for _, _, column in parts]
    models: dict[str, list[tuple[Any, pl.Expr]]] = {}
    for name, of_class, column in parts:
        if name is None or of_class is None:
            raise InputError("give every --model as MODEL:CLASS=COL, or none")
        models.setdefault(name, []).append((label(of_class), column))
    return {name: _each_once("models", pairs) for name, pairs in models.items()}


def _each_once(role: str, pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """From `NAME=VALUE` words, where a second value would silently replace the first."""
    by_name = {}
    for name, value in pairs:
        if name in by_name:
            raise refusal("{} is given twice for {!r}; give it once", Option(role), name)
        by_name[name] = value
    return by_name


def _value(word: str, dtype: pl.DataType) -> Any:
    parser = None if is_text(dtype) else find_parser(pl.Series([word]))
    return word if parser is None else exact_values(parse(pl.Series([word]), parser))[0]


def _reference(words: Sequence[str], source: Input) -> str | dict[str, Any]:
    if len(words) == 1 and "=" not in words[0]:
        return words[0]
    pairs = [word.partition("=") for word in words]
    schema = source.empty().collect_schema()
    values = ((key, _value(value, schema.get(key, pl.String()))) for key, _, value in pairs)
    return _each_once("reference", values)


def _count_or_list(name: str, words: Sequence[str]) -> int | list[float]:
    if len(words) == 1 and words[0].isdecimal():
        return int(words[0])
    try:
        return [float(word) for word in words if word]
    except ValueError:
        raise InputError(
            f"--{name} takes a count or a list of numbers, got {listing(words)}"
        ) from None
