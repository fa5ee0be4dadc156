"""Label metrics on confusion cells."""

from collections.abc import Collection, Sequence

import numpy as np

from polars_clfmetrics.arrays import Array, grouped
from polars_clfmetrics.evaluation.agreement import agreement
from polars_clfmetrics.evaluation.cells import ROW_VIEWS, Cells
from polars_clfmetrics.evaluation.formulas import OUTCOMES, Counts, average
from polars_clfmetrics.metrics import Metric


class Tally(Cells):
    def values(self, metrics: Sequence[Metric]) -> dict[Metric, Array]:
        found: dict[Metric, Array] = {}
        for (view, label), group in grouped(metrics, lambda m: (m.view, m.label)).items():
            if view == "ordered":
                found |= {metric: agreement(self, metric).value for metric in group}
                continue
            counts = self.counts(view, self.units.weight, label)
            for metric, values in computed(group, counts, self.slices.size).items():
                is_mean = view in ("shown", "samples")
                found[metric] = self._mean(metric, values, counts) if is_mean else values
        return found

    def shares(self, metric: Metric) -> list[Array]:
        """Whether each cell counts in a proportion's numerator, and in its denominator."""
        assert metric.share is not None

        def is_among(names: Collection[str]) -> Array:
            if metric.view in ROW_VIEWS:
                return np.where(self.is_right(metric.view), "right" in names, "wrong" in names)
            # Where a slice lacks the class, its cells are true negatives without a row to say so.
            rows, usual = self.is_class(metric.label), int("tn" in names)
            marked = self.per_cell({name: rows * (int(name in names) - usual) for name in OUTCOMES})
            return marked + usual > 0

        return [is_among(metric.share.multiples[0]), is_among(metric.share.counted)]

    def _mean(self, metric: Metric, values: Array, counts: Counts) -> Array:
        ids, size = counts["slice"], self.slices.size
        if metric.average == "samples":
            mean = average(values, ids, size, self.zero_division, weight=self.units.weight)
            return np.where(self.units.total(self.units.weight) > 0, mean, np.nan)
        support = counts["tp"] + counts["fn"] if metric.is_weighted else None
        members = counts["copies"]
        return average(values, ids, size, self.zero_division, members=members, weight=support)


def computed(metrics: Sequence[Metric], counts: Counts, slices: int) -> dict[Metric, Array]:
    """Formulas on one table. Those of a kind go to Polars together, as each call takes time."""
    found: dict[Metric, Array] = {}
    for compute, group in grouped(metrics, lambda metric: metric.compute).items():
        values = compute(group, counts, slices)
        found.update(zip(group, values, strict=True))
    return found
