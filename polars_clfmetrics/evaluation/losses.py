"""Score metrics that are means over the rows: of a loss, or of the gap in each row's bin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.formulas import apply
from polars_clfmetrics.evaluation.influence import Influence, mean_influence
from polars_clfmetrics.evaluation.loss_sums import LossSums
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.ranked import Classed
from polars_clfmetrics.evaluation.rowwise import PerRow, Rows, each_row, over_rows
from polars_clfmetrics.evaluation.units import Units
from polars_clfmetrics.kernels.codes import to_codes
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.score_kinds import Loss

BINS = 10


@dataclass(frozen=True)
class Losses:
    """Each unit holds the weighted sum of its rows' losses."""

    rows: Rows
    member: Member

    @classmethod
    def of(cls, rows: Rows, member: Member) -> "Losses":
        return cls(rows, member)

    def values(self, metrics: Sequence[Metric]) -> list[Array]:
        units, sums = self.rows.units, (self.rows.table[self._column(each)] for each in metrics)
        return [divide(units.total(each.to_numpy()), units.total(units.weight)) for each in sums]

    def influence(self, metric: Metric) -> Influence:
        """A further row could be of either class, with the score that the other class gets."""
        assert isinstance(metric, Loss)
        units, name, (value,) = self.rows.units, self._column(metric), self.values([metric])
        sums = LossSums(self.rows, name, value)
        rows = Classed(units, to_codes(self.rows.table[self.member.column("truth")]))

        # Shaped (slice, truth), as is each array below.
        weights = rows.weights
        scores = divide(rows.class_totals(sums.scores), weights)
        scores = np.where(np.isnan(scores), scores[:, ::-1], scores)
        chance = np.column_stack([1 - scores[:, 1], scores[:, 0]]).clip(1e-9, 1).ravel()
        row = {"true_probability": chance, "squared_error": (1 - chance) ** 2}
        (unseen,) = apply(row | {"rank": np.full(len(chance), np.inf)}, [metric.formula])
        # The mean loss, as seen from a unit of loss: the large ones count more.
        seen = divide(rows.class_totals(sums.second), rows.class_totals(sums.first))
        high = np.fmax(unseen.reshape(-1, 2), seen)
        if metric.higher_is_better:  # a row is a hit or a miss
            high = np.ones(high.shape)
        weight = np.ones(1)
        if units.has_squares:
            weight = rows.row_weights(divide(*map(rows.class_totals, sums.squared_losses)))
        share = divide(weight, weights.sum(axis=1, keepdims=True) + weight)
        up = ((high - value[:, None]) * share).max(axis=1).clip(min=0)
        found = mean_influence(units, self._row_losses(name), value, np.zeros(1), value)
        return found._replace(up=up, is_graded=True, sums=sums)

    def _row_losses(self, name: str) -> PerRow:
        """Each row's loss where the rows were spilled with it, and otherwise each unit's mean."""
        rows = self.rows
        if rows.spilled and rows.spilled.batches and name in rows.spilled.batches[0]:
            return each_row(relative, rows.column(name), rows.weight())
        return relative(rows.table[name].to_numpy(), rows.units.weight)

    def _column(self, metric: Metric) -> str:
        return self.member.column(metric.name)


@dataclass(frozen=True)
class Binned:
    """One member's rows, in equal-width bins of their scores."""

    units: Units
    truth: Array
    score: PerRow
    # Each row's bin, numbered through all the slices.
    bins: PerRow

    @classmethod
    def of(cls, rows: Rows, member: Member) -> "Binned":
        def bins(ids: Array, score: Array) -> Array:
            found = pl.select(bin_of(pl.lit(pl.Series(score)), np.linspace(0, 1, BINS + 1)))
            numbered: Array = ids * BINS + found.to_series().to_numpy()
            return numbered

        truth, score = truth_and_score(rows, member)
        return cls(rows.units, truth, score, each_row(bins, rows.units.slices.ids, score))

    def totals(self, values: Callable[[Units, Array, Array], list[Array]]) -> Array:
        """Sums of some values of each row's truth and score, shaped (value, slice, bin)."""
        size = self.units.slices.size

        def sums(rows: Units, bins: Array, truth: Array, score: Array) -> Array:
            return np.array([np.bincount(bins, x, size * BINS) for x in values(rows, truth, score)])

        found = over_rows(sums, self.units, self.bins, self.truth, self.score)
        return found.reshape(len(found), size, BINS)

    def values(self, metrics: Sequence[Metric]) -> list[Array]:
        sizes, hits, scores = self.totals(
            lambda rows, truth, score: [rows.weight, truth * rows.weight, score * rows.weight]
        )
        means = {"observed": divide(hits, sizes), "mean_score": divide(scores, sizes)}
        gaps = apply({k: each.ravel() for k, each in means.items()}, [m.formula for m in metrics])
        weighed = (np.nansum(gap.reshape(sizes.shape) * sizes, axis=1) for gap in gaps)
        return [divide(total, sizes.sum(axis=1)) for total in weighed]

    def influence(self, metric: Metric) -> Influence:
        """A row widens its bin's gap if it errs in the direction that the bin does."""
        units, (value,) = self.units, self.values([metric])

        def values(rows: Units, truth: Array, score: Array) -> list[Array]:
            errors = truth - score.astype(float)
            # A bin with no errors yet has the variance that its scores promise.
            return [
                errors * rows.weight,
                errors**2 * rows.squares,
                score * (1 - score) * rows.squares,
            ]

        def term(bins: Array, truth: Array, score: Array) -> Array:
            found: Array = (truth - score.astype(float)) * np.sign(gaps).ravel()[bins]
            return found

        total, sums = units.total(units.weight).astype(float)[:, None], self.totals(values)
        gaps = beyond_rounding(divide(sums[0], total), 1)
        seen, promised = divide(sums[1:], total**2)
        terms = each_row(term, self.bins, self.truth, self.score)
        found = mean_influence(units, terms, value, np.zeros(1), np.ones(1))
        noise = np.maximum(seen, promised)
        # Noise makes a gap where there is none, and adds little to one that stands out of it.
        bias = np.sqrt(2 / np.pi * noise) * np.exp(-relative(gaps**2, 8 * noise))
        unseen = (noise - seen).sum(axis=1)
        return found._replace(bias=bias.sum(axis=1), unseen=unseen, is_graded=True)


def truth_and_score(rows: Rows, member: Member) -> tuple[Array, PerRow]:
    return to_codes(rows.table[member.column("truth")]), rows.column(member.column("score"))


def bin_of(score: pl.Expr, edges: Array) -> pl.Expr:
    """Bins close on the right, as scikit-learn's do."""
    inner = pl.Series(edges[1:-1])
    return score.cast(pl.Float64).bin_intervals(inner, labels=False, right_closed=True)
