"""What every method does: reduce the rows, check them, slice them, tabulate, finish."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import sum_by
from polars_clfmetrics.evaluation.clusters import cluster_ids
from polars_clfmetrics.evaluation.units import Slices, empty_slices
from polars_clfmetrics.inputs.checks import rows_in
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.inputs.reduction import Reduction
from polars_clfmetrics.kernels.group import count
from polars_clfmetrics.pipeline.sample import Sample
from polars_clfmetrics.pipeline.tables import rolled_up, with_every_slice, with_keys
from polars_clfmetrics.sources.frames import Out, Plan, Source


def run(
    source: Source[Out],
    inputs: Inputs,
    plan: Plan,
    tabulate: Callable[[Sample], pl.DataFrame],
    *,
    select: Callable[[pl.DataFrame], pl.DataFrame] = lambda cells: cells,
    finish: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table,
    across_groups: bool = False,
) -> Out:
    """`tabulate` gives rows that a `slice` column numbers, and `finish` sees all of them, named.

    What `select` leaves out of the reduced rows is never checked, and makes no slice or class.
    With `across_groups`, each row is for all the groups in a slice of `by`.
    """

    def derive(reduction: Reduction, reduced: pl.DataFrame) -> pl.DataFrame:
        bound, before = reduction.inputs, reduction.compact(select(reduced))
        rows, classes = reduction.clean(before), None
        if bound.labels.predictions:
            rows, classes = bound.labels.encode(rows)
        if bound.cluster:
            rows = rows.hstack(cluster_ids(rows.select(check.column for check in bound.cluster)))

        def table(keys: Sequence[str]) -> pl.DataFrame:
            slices = _slices_of_kept(rows, before, keys)
            model = bound.roles.models[0].name
            numbered = tabulate(Sample(reduction, rows, before, slices, classes, model))
            return with_keys(
                numbered if across_groups else with_every_slice(numbered, slices), slices
            )

        return finish(rolled_up(table, bound, hidden=bound.groups.names if across_groups else ()))

    return source.reduce(inputs, plan, derive)


def _slices_of_kept(kept: pl.DataFrame, before: pl.DataFrame, keys: Sequence[str]) -> Slices:
    """The slices that there were `before` rows were dropped, so that none of them disappears."""
    if kept.height == before.height:
        return Slices.by_keys(kept, keys)
    if not keys:
        ids = np.zeros(kept.height, np.int64)
        return Slices(ids, 1, (), empty_slices([ids], 1), np.array([rows_in(before)]))
    sizes = count(before.select(pl.selectors.by_name(*keys, "n", require_all=False)))
    both = Slices.by_keys(pl.concat([kept.select(keys), sizes.select(keys)]), keys)
    ids, size_ids = np.split(both.ids, [kept.height])
    rows_before = sum_by(size_ids, sizes["n"].cast(pl.Int64).to_numpy(), both.size)
    return Slices(ids, both.size, both.keys, empty_slices([ids], both.size), rows_before)
