"""`summary` and `score_summary`: a row for each slice."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from polars_clfmetrics.inputs.columns import Inputs, Model, Roles
from polars_clfmetrics.methods.expression_sums import is_one_sum, summed
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Columns, Options, Scores
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import metric_columns, wide_table
from polars_clfmetrics.sources.frames import FrameSource, Out, Source
from polars_clfmetrics.threads import collect

HEADLINE = ("precision", "recall", "f1")
SCORE_HEADLINE = ("roc_auc", "average_precision")


def summary(source: Source[Out], y_true: Columns, model: Model, options: Options) -> Out:
    inputs = source.describe(Roles(y_true, [model]), options)
    averages = [f"{name}_{average}" for average in ("macro", "weighted") for name in HEADLINE]
    usual = ["accuracy", *(averages if options.positive is None else HEADLINE)]
    return _summarise(source, inputs, asked_or(inputs, usual))


def score_summary(source: Source[Out], y_true: Columns, y_score: Scores, options: Options) -> Out:
    inputs = source.describe(Roles(y_true, [Model.from_scores(y_score)]), options)
    return _summarise(source, inputs, options.metrics_or(*for_slices(inputs, SCORE_HEADLINE)))


def asked_or(inputs: Inputs, usual: Sequence[str]) -> list[Metric]:
    """The metrics asked for, or else the usual ones, or ROC AUC where there is no prediction."""
    default = usual if inputs.labels.predictions else for_slices(inputs, ["roc_auc"])
    return inputs.options.metrics_or(*default)


def for_slices(inputs: Inputs, names: Sequence[str]) -> list[str]:
    """Score metrics, as macro averages if several classes are scored and none is positive."""
    scores = inputs.scores.get("y_pred")
    return [f"{name}_macro" if scores and scores.has_top_class else name for name in names]


def _summarise(source: Source[Out], inputs: Inputs, metrics: Sequence[Metric]) -> Out:
    options = inputs.options
    if isinstance(source, FrameSource) and source.is_long and is_one_sum(inputs, metrics):
        row = summed(source.frame.lazy(), inputs, metrics)
        return cast(Out, row if source.is_lazy else collect(row))

    def table(sample: Sample) -> pl.DataFrame:
        columns = metric_columns(sample.estimates(metrics), options)
        n = pl.Series("n", sample.units.rows())
        return wide_table(np.arange(len(n)), n, *columns)

    return run(source, inputs, partial(for_metrics, metrics), table)
