"""`compare` and `leaderboard`: two models on the same rows, or many."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, nullable
from polars_clfmetrics.errors import check_limit, listing, refusal
from polars_clfmetrics.inference.intervals import Estimate
from polars_clfmetrics.inference.paired import Paired
from polars_clfmetrics.inference.selection import standings
from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.lookup import needs_scores
from polars_clfmetrics.options import Columns, Options, Scores, as_list
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import bounded, by_slice, long_table, wide_table, with_holm
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.values import inner_dtype

Models: TypeAlias = Columns | Mapping[str, Scores]
MOST_MODELS = 500
_RANKS = ("rank", "rank_low", "rank_high")


def compare(
    source: Source[Out], y_true: Columns, baseline: Scores, candidate: Scores, options: Options
) -> Out:
    metrics = options.metrics_or("accuracy")
    for metric in metrics:
        metric.check_is_rate("compare")

    def table(before: Sample) -> pl.DataFrame:
        after = replace(before, model="candidate")

        def columns(metric: Metric) -> dict[str, Array]:
            new, old = after.statistic(metric), before.statistic(metric)
            both = Paired([new, old])
            change = Estimate(*(part[:, 0, 1] for part in both.estimate(options.tail)))
            p = both.p_value()[:, 0, 1]
            n = before.denominator(metric) if metric.has_fixed_rows else before.units.rows()
            values = {"n": n, "baseline": old.value, "candidate": new.value}
            return values | bounded("difference", change) | {"p_value": p}

        return long_table("metric", {metric.name: columns(metric) for metric in metrics})

    models = rivals(source, y_true, {"baseline": baseline, "candidate": candidate}, metrics)
    inputs = source.describe(Roles(y_true, models), options)
    return run(source, inputs, partial(for_metrics, metrics), table, finish=with_holm)


def rivals(
    source: Source[Out], y_true: Columns, by_role: Mapping[str, Scores], metrics: Sequence[Metric]
) -> list[Model]:
    """Several models, by their roles. Each gives labels, unless it has to be giving scores."""

    def dtypes(role: str, columns: Scores) -> list[pl.DataType]:
        return [source.field(role, column).dtype for column in as_list(columns)]

    def is_several(kinds: Sequence[pl.DataType]) -> bool:
        return len(kinds) > 1 or any(dtype.is_nested() for dtype in kinds)

    def model(role: str, columns: Scores) -> Model:
        # Beside one true class a row, several floats can only be a score for each class.
        model_dtypes, is_single = dtypes(role, columns), not is_several(dtypes("y_true", y_true))
        is_vector = (
            is_single and is_several(model_dtypes) and inner_dtype(model_dtypes[0]).is_float()
        )
        if is_vector or isinstance(columns, Mapping) or needs_scores(metrics):
            return Model.from_scores(columns, role)._replace(predicts_top_class=True)
        return Model.from_labels(columns, role)

    return [model(role, columns) for role, columns in by_role.items()]


def leaderboard(source: Source[Out], y_true: Columns, models: Models, options: Options) -> Out:
    metrics = options.metrics_or("accuracy")
    for metric in metrics:
        metric.check_is_rate("leaderboard")
        metric.check_has_direction("no model is best in it")
    named = _named(source, models)
    roles = {f"models[{name!r}]": columns for name, columns in named.items()}
    entered = rivals(source, y_true, roles, metrics)
    inputs = source.describe(Roles(y_true, entered), options)
    names = pl.Series("model", list(named))

    def table(sample: Sample) -> pl.DataFrame:
        samples = [replace(sample, model=model.name) for model in entered]
        return by_slice([_rows(metric, samples, names) for metric in metrics])

    def tabulate(sample: Sample) -> pl.DataFrame:
        return sample.in_blocks(len(entered) ** 2, table)

    return run(source, inputs, partial(for_metrics, metrics), tabulate)


def _named(source: Source[Out], models: Models) -> dict[str, Scores]:
    pairs: Sequence[tuple[str, Scores]]
    if isinstance(models, Mapping):
        pairs = [(str(name), columns) for name, columns in models.items()]
    else:
        pairs = [(e.meta.output_name(), e) for e in source.each_column("models", models)]
    check_limit(len(pairs), MOST_MODELS, "models", "rank them in groups")
    if not pairs:
        raise refusal("{models} names no column")
    if len(dict(pairs)) < len(pairs):
        raise refusal(
            "{models} must give each model a name of its own, got [{}]; alias the expressions",
            listing(name for name, _ in pairs),
        )
    return dict(pairs)


def _rows(metric: Metric, samples: Sequence[Sample], names: pl.Series) -> pl.DataFrame:
    statistics = [sample.statistic(metric) for sample in samples]
    board = standings(statistics, samples[0].options.tail)
    # Each is shaped (slice, model).
    columns: dict[str, Array] = {
        "n": np.transpose([sample.denominator(metric) for sample in samples]),
        **bounded("value", board.value),
        **bounded("rank", board.rank),
        **bounded("difference", board.difference),
        "could_be_best": board.could_be_best,
    }
    order = np.argsort(board.rank.value, axis=1, kind="stable")
    return wide_table(
        np.repeat(np.arange(len(order)), len(names)),
        pl.repeat(metric.name, order.size, eager=True).alias("metric"),
        names.gather(order.ravel()),
        *(nullable(k, np.take_along_axis(v, order, axis=1).ravel()) for k, v in columns.items()),
    ).cast({**dict.fromkeys(_RANKS, pl.Int64), "could_be_best": pl.Boolean})
