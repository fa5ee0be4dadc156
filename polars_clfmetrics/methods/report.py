"""`report`, `score_report` and `text_report`: a row for each slice and class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import Message, check_limit, printable, refusal
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.scores import OneVsRest
from polars_clfmetrics.inference.estimate import estimates
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.methods.summary import HEADLINE, SCORE_HEADLINE
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.metrics.lookup import is_from_table
from polars_clfmetrics.metrics.metric import values_of
from polars_clfmetrics.metrics.score_kinds import reading_scores
from polars_clfmetrics.options import Columns, Options, Scores, check_whole
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import (
    MOST_RESULT_ROWS,
    for_each_class,
    metric_columns,
    wide_table,
)
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import exact_values

(_SUPPORT,) = find_metrics("support")
_TEXT = "text:"


def report(source: Source[Out], y_true: Columns, model: Model, options: Options) -> Out:
    inputs = source.describe(Roles(y_true, [model]), options)
    available = inputs.available(model.name)
    if inputs.options.positive is not None and (available.class_scores or not available.scores):
        raise refusal(
            "report does not take {positive}, unless to say which class a lone {y_score} is for: "
            "it treats every class alike; show a single class with {labels}"
        )
    if not available.predictions:
        return _of_scores(source, inputs, _for_classes(options, ["roc_auc"], "summary"))
    metrics = _for_classes(options, HEADLINE, "summary")
    if not any(is_from_table(metric, "support") for metric in metrics):
        metrics.append(_SUPPORT)
    of_scores: dict[Metric, list[Metric]] = {
        m: _for_scored_classes(m, inputs) for m in reading_scores(metrics)
    }
    of_labels = [metric for metric in metrics if metric not in of_scores]
    every = [of_class for of_classes in of_scores.values() for of_class in of_classes]

    def table(sample: Sample) -> pl.DataFrame:
        classes, (slice_ids, codes) = sample.confusion.classes, sample.confusion.shown_classes()
        by_metric = estimates(Outcomes.for_each_class(sample.confusion), of_labels, sample.design)
        scored = sample.estimates(every)
        for metric, of_classes in of_scores.items():
            parts = np.full((3, len(codes)), np.nan)  # a class without scores has no value
            for of_class in of_classes:
                rows = codes == classes.code_of(of_class.label)
                parts[:, rows] = scored[of_class].take(slice_ids[rows])
            by_metric[metric] = Estimate(*parts)
        columns = metric_columns({metric: by_metric[metric] for metric in metrics}, options)
        return wide_table(slice_ids, classes.values[codes].alias("label"), *columns)

    plan = partial(for_metrics, [*of_labels, *every])
    return run(source, inputs, plan, with_every_class(table))


def score_report(source: Source[Out], y_true: Columns, y_score: Scores, options: Options) -> Out:
    metrics = _for_classes(options, SCORE_HEADLINE, "score_summary")
    inputs = source.describe(Roles(y_true, [Model.from_scores(y_score)]), options)
    return _of_scores(source, inputs, metrics)


def _of_scores(source: Source[Out], inputs: Inputs, metrics: Sequence[Metric]) -> Out:
    """Without a prediction, the classes shown are those that are scored."""
    options, indices = inputs.options, inputs.scores["y_pred"].reported()
    by_metric = [_for_scored_classes(metric, inputs) for metric in metrics]
    by_class = dict(zip(indices, zip(*by_metric, strict=True), strict=True))

    def of_class(sample: Sample, index: int) -> pl.DataFrame:
        columns = metric_columns(sample.estimates(by_class[index]), options)
        support = pl.Series("support", OneVsRest(sample.scores, index).support)
        return wide_table(np.arange(len(support)), *columns, support)

    plan = partial(for_metrics, [planned for of_classes in by_metric for planned in of_classes])
    return run(source, inputs, plan, partial(for_each_class, of_class, is_labelled=True))


def with_every_class(table: Callable[[Sample], pl.DataFrame]) -> Callable[[Sample], pl.DataFrame]:
    """For a table that shows each class in `labels` in every slice, whether it occurs or not."""

    def tabulate(sample: Sample) -> pl.DataFrame:
        listed = 0 if sample.classes is None else sample.classes.listed
        way_out = Message("pass fewer {labels} or slices")
        check_limit(sample.slices.size * listed, MOST_RESULT_ROWS, "rows", way_out)
        return replace(sample, has_every_class=True).in_blocks(listed, table)

    return tabulate


def _for_classes(options: Options, default: Sequence[str], elsewhere: str) -> list[Metric]:
    metrics = options.metrics_or(*default)
    for metric in metrics:
        metric.check_for_one_class(elsewhere)
    return metrics


def _for_scored_classes(metric: Metric, inputs: Inputs) -> list[Metric]:
    if not inputs.scores:
        return [metric]  # for its own check to refuse
    return [metric.of_class(label) for label in inputs.scores["y_pred"].reported_classes()]


def text_report(
    source: Source[Out], y_true: Columns, y_pred: Columns, digits: int, options: Options
) -> str:
    check_whole("digits", digits, least=0, most=20)
    options = replace(options, zero_division=options.zero_division or 0)
    inputs = source.describe(Roles(y_true, [Model.from_labels(y_pred)]), options)
    table = run(source.eager(), inputs, Reduction, with_every_class(partial(_blocks, digits)))
    blocks = []
    for row in table.iter_rows(named=True):
        text = row.pop(_TEXT) or "no rows\n"
        title = ", ".join(f"{key} = {'null' if v is None else v}" for key, v in row.items())
        blocks.append(f"{printable(title)}\n{text}" if row else text)
    return "\n".join(blocks)


def _blocks(digits: int, sample: Sample) -> pl.DataFrame:
    confusion, options = sample.confusion, sample.options

    def values(suffix: str) -> Array:
        metrics = find_metrics([name + suffix for name in HEADLINE])
        by_metric = values_of(metrics, confusion if suffix else Outcomes.for_each_class(confusion))
        table = np.column_stack([by_metric[metric] for metric in metrics])
        return np.where(np.isnan(table), options.zero_division or 0, table)

    slice_ids, codes = confusion.shown_classes()
    names = [
        printable(str(name)) for name in options.labels or exact_values(confusion.classes.values)
    ]
    by_class, micro = values(""), values("_micro")
    samples = values("_samples") if confusion.multilabel else None
    shown, everything = (
        confusion.counts(view, confusion.units.weight) for view in ("shown", "classes")
    )
    support = shown["tp"] + shown["fn"]
    # The pooled line is the accuracy only when every class is shown.
    partial = set(everything["slice"][~confusion.shown])
    any_right = confusion.units.total(confusion.units.n * confusion.is_right("rows")) > 0

    texts = []
    bounds = np.searchsorted(slice_ids, np.arange(confusion.slices.size + 1))
    for i in range(confusion.slices.size):
        rows = slice(bounds[i], bounds[i + 1])
        # scikit-learn prints whole supports as floats when no row is right.
        sizes = (
            support[rows] if any_right[i] or confusion.multilabel else support[rows].astype(float)
        )
        pooled = confusion.multilabel or i in partial
        averages: list[tuple[str, _Values]] = [
            ("micro avg", micro[i]) if pooled else ("accuracy", [None, None, micro[i, 2]]),
            ("macro avg", [_mean(column, np.ones(len(sizes))) for column in by_class[rows].T]),
            ("weighted avg", [_mean(column, sizes) for column in by_class[rows].T]),
            *([] if samples is None else [("samples avg", samples[i])]),
        ]
        labels = [names[code] for code in codes[rows]]
        classes = list(zip(labels, by_class[rows].tolist(), sizes.tolist(), strict=True))
        # Multilabel supports can sum past 2⁶³.
        total: object = sizes.sum() if sizes.dtype.kind == "f" else sum(sizes.tolist())
        texts.append(_layout(classes, [(*line, total) for line in averages], digits))
    return pl.DataFrame({"slice": np.arange(len(texts)), _TEXT: pl.Series(texts, dtype=pl.String)})


def _mean(values: Array, weights: Array) -> float:
    """NumPy's order of addition decides which way a printed half rounds, so NumPy averages."""
    defined = ~np.isnan(values)
    if not defined.any():
        return math.nan
    values, weights = values[defined], weights[defined].astype(float)
    return float((values * weights).sum() / weights.sum() if weights.any() else values.mean())


_Values = Sequence[float | None] | Array
_Line = tuple[str, _Values, object]


def _layout(classes: Sequence[_Line], averages: Sequence[_Line], digits: int) -> str:
    width = max(digits, *(len(name) for name, _, _ in [*classes, *averages]))

    def line(name: str, cells: Sequence[str]) -> str:
        return name.rjust(width) + " " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def section(lines: Sequence[_Line]) -> str:
        return "".join(
            line(name, [*("" if v is None else f"{v:.{digits}f}" for v in values), f"{support}"])
            for name, values, support in lines
        )

    header = line("", ["precision", "recall", "f1-score", "support"])
    return "\n".join([header, section(classes), section(averages)])
