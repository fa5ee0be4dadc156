"""`worst_slices`: the metric's side of the search, and the table of findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.errors import refusal
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inference.estimate import estimate
from polars_clfmetrics.inference.excess import harm_of, is_worse
from polars_clfmetrics.inputs.columns import Roles
from polars_clfmetrics.inputs.fields import as_expr
from polars_clfmetrics.methods.features import check_features, make_feature
from polars_clfmetrics.methods.groups import check_group_metrics, check_listed_average
from polars_clfmetrics.methods.slice_search import (
    Rows,
    Search,
    check_combinations,
    most_levels,
    slices_tried,
)
from polars_clfmetrics.methods.summary import asked_or
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.options import Options, as_list, check_fraction, check_whole, least_rows
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import wide_table
from polars_clfmetrics.reserved import KEY
from polars_clfmetrics.sources.frames import Out, Source
from polars_clfmetrics.threads import in_threads

_FINDING = pl.Struct(
    {"slice": pl.String, "n": pl.Int64}
    | dict.fromkeys(
        ["value", "value_low", "value_high", "rest", "difference", "p_adjusted"], pl.Float64
    )
)


@dataclass(frozen=True)
class Settings:
    depth: int
    min_size: float
    top: int
    alpha: float

    def __post_init__(self) -> None:
        check_whole("depth", self.depth, least=1, most=4)
        check_whole("top", self.top, least=1, most=1000)
        check_fraction("alpha", self.alpha, 0.05)


def worst_slices(
    source: Source[Out], roles: Roles, settings: Settings, options: Options
) -> pl.DataFrame:
    if not all(as_expr("features", f).meta.is_column_selection() for f in as_list(roles.features)):
        raise refusal(
            "{features} must be columns, since findings are predicates on them; "
            "add a derived column with `with_columns` first"
        )
    inputs = source.describe(roles, options)
    metric: Metric = asked_or(inputs, ["accuracy"])[0]
    check_group_metrics([metric], inputs, "worst_slices")
    metric.check_has_direction("no slice is worst in it")
    metric.check_for_any_size()
    check_combinations(len(inputs.features.names), settings.depth)
    check_features(inputs)

    def table(whole: Sample) -> pl.DataFrame:
        """One row, which holds the list of findings."""
        check_listed_average([metric], whole)
        found = (
            [[*islice(_findings(whole, metric, settings), settings.top)]]
            if len(whole.table)
            else []
        )
        return wide_table(np.arange(len(found)), pl.Series("found", found, pl.List(_FINDING)))

    def finish(table: pl.DataFrame) -> pl.DataFrame:
        found = table["found"].explode().drop_nulls().struct.unnest().fill_nan(None)
        return found.sort("value", descending=not metric.higher_is_better, maintain_order=True)

    plan = partial(for_metrics, [metric], keeps_rows=True)
    return run(source.eager(), inputs, plan, table, finish=finish)


def _findings(whole: Sample, metric: Metric, settings: Settings) -> Iterator[dict[str, Any]]:
    least = float(least_rows(settings.min_size, whole.denominator(metric))[0])
    n, bins = whole.table.get_column("n", default=None), 10 if settings.depth <= 2 else 5
    # An id column has no value that two rows share, and so offers nothing to try.
    features = in_threads(
        lambda key: make_feature(
            whole.table[key].alias(key.removeprefix(KEY)), n, bins, max(least, 2)
        ),
        whole.inputs.features.names,
    )
    overall = whole.statistic(metric)
    useful_p = settings.alpha / max(slices_tried(features, 1) - 1, 1)
    harm = harm_of(overall, most_levels(features, settings.depth), useful_p)

    def confirmed(mask: Array) -> Sample | None:
        split = whole.over(Slices(mask.astype(np.int64), 2))
        return split if is_worse(split.statistic(metric), settings.alpha) else None

    rows = Rows.of(features, harm, overall, whole.units)
    search = Search(rows, harm.test, confirmed, least, settings.alpha)
    for predicate, split, p in search.findings(settings.depth):
        sides = estimate(split.statistic(metric), whole.options.tail)
        (rest, value), (_, low), (_, high) = sides
        row = [predicate, split.denominator(metric)[1], value, low, high, rest, value - rest, p]
        yield {field.name: cell for field, cell in zip(_FINDING.fields, row, strict=True)}
