"""The road that every method takes: reduce, check, slice, evaluate, finish."""

from collections.abc import Callable, Sequence

import polars as pl

from polars_clfmetrics.evaluation.clusters import cluster_ids
from polars_clfmetrics.evaluation.keyed import (
    rolled_up,
    slices_of_kept,
    with_every_slice,
    with_keys,
)
from polars_clfmetrics.evaluation.sample import Sample
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.sources.frames import Out, Plan, Source


def run(
    source: Source[Out],
    inputs: Inputs,
    plan: Plan,
    tabulate: Callable[[Sample], pl.DataFrame],
    *,
    finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table,
    across_groups: bool = False,
) -> Out:
    """`tabulate` gives rows that a `slice` column numbers, and `finish` sees all of them, named.

    With `across_groups`, each row is for all the groups in a slice of `by`.
    """

    def derive(reduction: Reduction, reduced: pl.DataFrame) -> pl.DataFrame:
        bound, given = reduction.inputs, reduction.compact(reduced)
        rows, classes = reduction.clean(given), None
        if bound.labels.predictions:
            rows, classes = bound.labels.encode(rows)
        if bound.cluster:
            rows = rows.hstack(cluster_ids(rows.select(check.column for check in bound.cluster)))

        def table(keys: Sequence[str]) -> pl.DataFrame:
            slices = slices_of_kept(rows, given, keys)
            model = bound.roles.models[0].name
            found = tabulate(Sample(reduction, rows, given, slices, classes, model))
            return with_keys(found if across_groups else with_every_slice(found, slices), slices)

        return finish(rolled_up(table, bound, hidden=bound.groups.names if across_groups else ()))

    return source.reduce(inputs, plan, derive)
