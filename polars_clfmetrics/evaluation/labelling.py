"""Label metrics on units that may be finer than confusion cells, as rows or clusters are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, sum_by
from polars_clfmetrics.evaluation.cells import Marks
from polars_clfmetrics.evaluation.clusters import Clusters, ways_of
from polars_clfmetrics.evaluation.formulas import OUTCOMES
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.label_influence import Clumps, label_influence
from polars_clfmetrics.evaluation.moments import of_classes
from polars_clfmetrics.evaluation.outcomes import Outcomes
from polars_clfmetrics.evaluation.rowwise import PerRow
from polars_clfmetrics.evaluation.tally import Tally
from polars_clfmetrics.evaluation.units import Slices, Units
from polars_clfmetrics.kernels.codes import compact
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.reserved import WEIGHTS
from polars_clfmetrics.threads import cached_property

# In more clusters than this, leaving one out moves a class as its rows' influences say it does.
_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Labelling:
    """One model's predictions, laid over slices. Influences are those of the cells of `tally`."""

    # With a cell for each unit.
    unmerged: Tally
    # Each unit's confusion cell, unless the units are left as they are.
    cells: Slices | None = None

    @classmethod
    def merging(cls, unmerged: Tally) -> "Labelling":
        """Units merge where slice, truth and prediction agree. Sets of labels stay apart."""
        if unmerged.multilabel:
            return cls(unmerged)
        ids, size, width = unmerged.slices.ids, unmerged.slices.size, unmerged.classes.missing + 1
        for column in (unmerged.truth, unmerged.pred):
            if size * width > 2**62:
                present, ids = compact(ids, size)
                size = len(present)
            ids, size = ids * width + column.to_numpy(), size * width
        present, ids = compact(ids, size)
        return cls(unmerged, Slices(ids.astype(np.min_scalar_type(len(present))), len(present)))

    @property
    def units(self) -> Units:
        return self.unmerged.units

    @cached_property
    def ways(self) -> list[Clusters]:
        return ways_of(self.units, self.cells)

    @cached_property
    def tally(self) -> Tally:
        whole, cells = self.unmerged, self.cells
        if cells is None:
            return whole
        first = np.empty(cells.size, np.int64)
        first[cells.ids] = np.arange(len(cells.ids))  # any of a cell's units will do
        apart = replace(self.units, slices=cells)
        weights = {
            name: apart.total(apart.measures[name]) for name in WEIGHTS if name in apart.measures
        }
        units = Units(
            replace(whole.slices, ids=whole.slices.ids[first]), {"n": apart.rows(), **weights}
        )
        return replace(whole, units=units, truth=whole.truth[first], pred=whole.pred[first])

    def values(self, metrics: Sequence[Metric]) -> dict[Metric, Array]:
        return self.tally.values(metrics)

    def influence(self, metric: Metric) -> Influence:
        return label_influence(self.tally, metric, lambda: self._clumps)

    def per_unit(self, values: PerRow) -> Array:
        """From a value for each cell to one for each unit."""
        assert isinstance(values, np.ndarray)
        return values if self.cells is None else values[self.cells.ids]

    def outcomes(self, metric: Metric) -> Outcomes:
        """The table that the metric's formula reads."""
        return Outcomes.of(self.tally, metric.view, metric.label)

    def each_class(self) -> Outcomes:
        """A row for each of the tally's `shown_classes`."""
        moments = [of_classes(self.tally, clusters) for clusters in self.ways]
        return replace(Outcomes.of(self.tally, "shown"), moments=moments)

    @cached_property
    def _clumps(self) -> list[Clumps]:
        return [_clumps(self.tally, clusters) for clusters in self.ways]


def _clumps(tally: Tally, clusters: Clusters) -> Clumps:
    """For the classes that are small enough to lie in few clusters."""
    from scipy.sparse import csr_array

    layout, counts = tally.layout, tally.counts("classes", tally.units.weight)
    cluster_weight = clusters.in_slices(clusters.weights * clusters.leverage)
    is_small = counts["tp"] + counts["fn"] < _FEW_CLUSTERS * cluster_weight[layout.slice]
    kept = [
        Marks(*(part[is_small[marks.target]] for part in marks))
        for marks in (layout.tp, layout.fp, layout.fn)
    ]
    cell = np.concatenate([marks.cell for marks in kept])
    if not len(cell):
        return Clumps(cell, dict.fromkeys(OUTCOMES, np.zeros(0)))
    # A column for each class's tp, fp and fn.
    column = np.concatenate([3 * marks.target + place for place, marks in enumerate(kept)])
    weights, classes = clusters.cell_weights, len(layout.slice)
    marked = csr_array((np.ones(len(cell)), (cell, column)), (len(tally.truth), 3 * classes))
    found = (weights @ marked).tocoo()
    keys = found.row.astype(np.int64) * classes + found.col // 3
    entries, entry = compact(keys, weights.shape[0] * classes)
    tp, fp, fn = sum_by(3 * entry + found.col % 3, found.data, 3 * len(entries)).reshape(-1, 3).T
    cluster, row = np.divmod(entries, classes)
    whole = clusters.weights[cluster]
    tn = beyond_rounding(whole - tp - fp - fn, whole)
    return Clumps(row, {"tp": tp, "fp": fp, "fn": fn, "tn": tn})
