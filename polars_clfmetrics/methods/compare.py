"""`compare`: two models on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.evaluation.driver import run
from polars_clfmetrics.evaluation.plans import for_metrics
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.paired import Paired
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.methods.layout import bounded, long_table, with_holm
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Columns, Options, Out, Scores, as_list
from polars_clfmetrics.sources.frames import Source
from polars_clfmetrics.values import inner_dtype


def compare(
    source: Source[Out], y_true: Columns, baseline: Scores, candidate: Scores, options: Options
) -> Out:
    metrics = options.metrics_or("accuracy")
    for metric in metrics:
        metric.check_is_rate("compare")

    def table(before: Sample) -> pl.DataFrame:
        after = replace(before, model="candidate")

        def columns(metric: Metric) -> dict[str, Array]:
            new, old = Statistic.of(after, metric), Statistic.of(before, metric)
            both = Paired([new, old])
            change = Estimate(*(part[:, 0, 1] for part in both.estimate(options.tail)))
            p = both.p_value()[:, 0, 1]
            is_fixed = metric.share is not None and metric.share.has_fixed_rows
            n = before.rows_behind(metric) if is_fixed else before.units.rows()
            values = {"n": n, "baseline": old.value, "candidate": new.value}
            return values | bounded("difference", change) | {"p_value": p}

        return long_table("metric", {metric.name: columns(metric) for metric in metrics})

    models = rivals(source, y_true, {"baseline": baseline, "candidate": candidate}, metrics)
    inputs = source.describe(Roles(y_true, models), options)
    return run(source, inputs, partial(for_metrics, metrics), table, finish=with_holm)


def rivals(
    source: Source[Out], y_true: Columns, given: Mapping[str, Scores], metrics: Sequence[Metric]
) -> list[Model]:
    """Several models, by their roles. Each gives labels, unless it has to be giving scores."""

    def dtypes(role: str, columns: Scores) -> list[pl.DataType]:
        return [source.field(role, column).dtype for column in as_list(columns)]

    def is_several(found: Sequence[pl.DataType]) -> bool:
        return len(found) > 1 or any(dtype.is_nested() for dtype in found)

    def model(role: str, columns: Scores) -> Model:
        # Beside one true class a row, several floats can only be a score for each class.
        own, is_single = dtypes(role, columns), not is_several(dtypes("y_true", y_true))
        is_vector = is_single and is_several(own) and inner_dtype(own[0]).is_float()
        if is_vector or isinstance(columns, Mapping) or any(m.reads_scores for m in metrics):
            return Model.of_scores(columns, role)._replace(predicts_top_class=True)
        return Model.of_labels(columns, role)

    return [model(role, columns) for role, columns in given.items()]
