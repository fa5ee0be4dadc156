"""What `fairness` and `disparity` share: groups within strata, and which of them count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, sum_by
from polars_clfmetrics.errors import refusal
from polars_clfmetrics.evaluation.units import Slices
from polars_clfmetrics.inputs.columns import Inputs
from polars_clfmetrics.metrics import Metric, find_metrics
from polars_clfmetrics.options import least_rows
from polars_clfmetrics.pipeline.sample import Sample


def check_group_metrics(metrics: Sequence[Metric], inputs: Inputs, method: str) -> None:
    (selection_rate,) = find_metrics("selection_rate")
    for metric in metrics:
        metric.check_is_rate(method)
        if inputs.options.labels is None and not inputs.labels.multilabel:
            metric.check_can_differ()
        if inputs.roles.y_true is None and not metric.is_same(selection_rate):
            raise refusal("without {y_true}, the only metric is 'selection_rate'")


def check_listed_average(metrics: Sequence[Metric], sample: Sample) -> None:
    """An average over `labels` can differ only if they leave a class out, which the rows show."""
    classes = sample.classes
    lists_all = classes and len(sample.table) and classes.listed == len(classes.values)
    if lists_all and not sample.inputs.labels.multilabel:
        for metric in metrics:
            metric.check_can_differ()


@dataclass(frozen=True)
class Groups:
    """The slices of a sample, seen as groups. `strata.ids` gives each group's stratum."""

    keys: list[pl.Series]
    strata: Slices
    rows: Array
    small: Array
    # Without a null key. The rows that lack one may belong to any of the other groups.
    named: Array
    # Named, and not small or empty, and so fit to be a reference or to set a gap.
    eligible: Array

    @classmethod
    def of(cls, sample: Sample, min_size: float) -> "Groups":
        rows, group_keys = sample.units.rows(), sample.inputs.groups.names
        table = pl.DataFrame([pl.Series("rows", rows), *sample.slices.keys])
        strata = Slices.by_keys(
            table, [name for name in table.columns[1:] if name not in group_keys]
        )
        keys = [key for key in sample.slices.keys if key.name in group_keys]
        small = rows < least_rows(min_size, sum_by(strata.ids, rows, strata.size))[strata.ids]
        named = np.ones(len(rows), bool)
        for key in keys:
            named &= (key.fill_nan(None) if key.dtype.is_float() else key).is_not_null().to_numpy()
        return cls(keys, strata, rows, small, named, named & ~small & (rows > 0))
