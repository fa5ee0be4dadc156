"""`leaderboard`: many models on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, nullable
from polars_clfmetrics.errors import check_limit, listing, refusal
from polars_clfmetrics.evaluation.driver import run
from polars_clfmetrics.evaluation.plans import for_metrics
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.inference.standings import standings
from polars_clfmetrics.inference.statistic import Statistic
from polars_clfmetrics.inputs.columns import Roles
from polars_clfmetrics.methods.compare import rivals
from polars_clfmetrics.methods.layout import bounded, by_slice, wide_table
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Columns, Options, Out, Scores
from polars_clfmetrics.sources.frames import Source

Models: TypeAlias = Columns | Mapping[str, Scores]
MOST_MODELS = 500
_RANKS = ("rank", "rank_low", "rank_high")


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
        return sample.in_runs(len(entered) ** 2, table)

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
    statistics = [Statistic.of(sample, metric) for sample in samples]
    found = standings(statistics, samples[0].options.tail)
    # Each is shaped (slice, model).
    columns: dict[str, Array] = {
        "n": np.transpose([sample.rows_behind(metric) for sample in samples]),
        **bounded("value", found.value),
        **bounded("rank", found.rank),
        **bounded("difference", found.difference),
        "could_be_best": found.could_be_best,
    }
    order = np.argsort(found.rank.value, axis=1, kind="stable")
    return wide_table(
        np.repeat(np.arange(len(order)), len(names)),
        pl.repeat(metric.name, order.size, eager=True).alias("metric"),
        names.gather(order.ravel()),
        *(nullable(k, np.take_along_axis(v, order, axis=1).ravel()) for k, v in columns.items()),
    ).cast({**dict.fromkeys(_RANKS, pl.Int64), "could_be_best": pl.Boolean})
