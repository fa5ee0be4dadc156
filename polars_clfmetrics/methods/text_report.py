"""`text_report`: the layout of scikit-learn's `classification_report`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import printable
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.methods.report import with_every_class
from polars_clfmetrics.methods.summary import HEADLINE
from polars_clfmetrics.metrics import find_metrics
from polars_clfmetrics.metrics.metric import values_of
from polars_clfmetrics.options import Columns, Options, check_whole
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import exact_values

_TEXT = "text:"


def text_report(
    source: Source[Out], y_true: Columns, y_pred: Columns, digits: int, options: Options
) -> str:
    check_whole("digits", digits, least=0, most=20)
    options = replace(options, zero_division=options.zero_division or 0)
    inputs = source.describe(Roles(y_true, [Model.of_labels(y_pred)]), options)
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
        found = values_of(metrics, confusion if suffix else Outcomes.for_each_class(confusion))
        table = np.column_stack([found[metric] for metric in metrics])
        return np.where(np.isnan(table), options.zero_division or 0, table)

    slice_ids, codes = confusion.shown_classes()
    names = [
        printable(str(name)) for name in options.labels or exact_values(confusion.classes.values)
    ]
    each, micro = values(""), values("_micro")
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
            ("macro avg", [_mean(column, np.ones(len(sizes))) for column in each[rows].T]),
            ("weighted avg", [_mean(column, sizes) for column in each[rows].T]),
            *([] if samples is None else [("samples avg", samples[i])]),
        ]
        labels = [names[code] for code in codes[rows]]
        classes = list(zip(labels, each[rows].tolist(), sizes.tolist(), strict=True))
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
