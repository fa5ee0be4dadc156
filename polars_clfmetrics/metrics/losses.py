"""Score metrics that are means over the rows: of a loss, or of the gap in each row's bin."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import ROUNDING, Array, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.formulas import apply
from polars_clfmetrics.evaluation.influence import Influence, mean_influence
from polars_clfmetrics.evaluation.loss_sums import LossSums
from polars_clfmetrics.evaluation.rows import PerRow, map_rows
from polars_clfmetrics.evaluation.scores import OneVsRest, ScoredClasses
from polars_clfmetrics.evaluation.units import Binary, Units
from polars_clfmetrics.metrics.metric import Available, Family, Metric, Reads
from polars_clfmetrics.metrics.score_kinds import OfScores, RowRule


@dataclass(frozen=True, eq=False, kw_only=True)
class Loss(OfScores):
    """The mean of a function of a row's `score`, `true_probability`, `squared_error` or `rank`."""

    of_row: Callable[[Mapping[str, pl.Expr]], pl.Expr]

    @property
    def reads(self) -> Reads:
        return "losses"

    @property
    def is_mean(self) -> bool:
        return not self.is_averaged

    @property
    def needs_support(self) -> bool:
        """Whether its class's support is shown beside it, or weighs in its average."""
        return self.label is not None or self.average == "weighted"

    def family(self, *, multilabel: bool) -> Family:
        return "other" if self.higher_is_better else "loss"

    def is_summed(self, classes: int) -> bool:
        return not self.is_averaged

    def row_rules(self, available: Available) -> list[RowRule]:
        rules = super().row_rules(available)
        is_whole = self.needs_probabilities and self.takes_whole_rows(available.scores)
        return [*rules, "distribution"] if is_whole else rules

    @staticmethod
    def class_values(metrics: Sequence[Metric], one: OneVsRest) -> list[Array]:
        """Each unit holds the weighted sum of its rows' losses."""
        units, sums = one.units, (one.scores.table[one.column(m.name)].to_numpy() for m in metrics)
        return [divide(units.total(losses), units.total(units.weight)) for losses in sums]

    def class_influence(self, one: OneVsRest) -> Influence:
        """A further row could be of either class, with the score that the other class gets."""
        units, name, (value,) = one.units, one.column(self.name), self.class_values([self], one)
        sums, rows = LossSums(one.scores.table, units, name, value), Binary(units, one.truth)

        # Shaped (slice, truth), as is each array below.
        weights = rows.weights
        scores = divide(rows.class_totals(sums.scores), weights)
        scores = np.where(np.isnan(scores), scores[:, ::-1], scores)
        chance = np.column_stack([1 - scores[:, 1], scores[:, 0]]).clip(1e-9, 1).ravel()
        row = {"true_probability": chance, "squared_error": (1 - chance) ** 2}
        (unseen,) = apply(row | {"rank": np.full(len(chance), np.inf)}, [self.formula])
        # The size-biased mean loss, Σl² / Σl, in which the large ones count more.
        seen = divide(rows.class_totals(sums.second), rows.class_totals(sums.first))
        high = np.fmax(unseen.reshape(-1, 2), seen)
        if self.higher_is_better:  # a row is a hit or a miss
            high = np.ones(high.shape)
        weight = np.ones(1)
        if units.has_squares:
            weight = rows.row_weights(divide(*map(rows.class_totals, sums.squared_losses)))
        share = divide(weight, weights.sum(axis=1, keepdims=True) + weight)
        up = ((high - value[:, None]) * share).max(axis=1).clip(min=0)
        influence = mean_influence(units, one.scores.unweighted(name), value, np.zeros(1), value)
        return influence._replace(up=up, is_continuous=True, sums=sums)


class TopK(Loss):
    """It reads where the true class ranks among a row's scores, which can be any numbers."""

    averages = ()
    has_classes = False
    needs_probabilities = False

    def takes_whole_rows(self, scored: ScoredClasses | None) -> bool:
        return True


class MeanScore(Loss):
    """The scores can be any numbers, though most often they are probabilities."""

    averages = ()
    needs_probabilities = False
    needs_truth = False

    @property
    def drift_bounds(self) -> tuple[float, float]:
        return 0, 1

    def family(self, *, multilabel: bool) -> Family:
        return "other"

    def row_rules(self, available: Available) -> list[RowRule]:
        return [*super().row_rules(available), "finite"]

    def class_influence(self, one: OneVsRest) -> Influence:
        """For probabilities it has a proportion's moves, scaled by the ratio of their spreads."""
        units, name, (value,) = one.units, one.column(self.name), self.class_values([self], one)
        sums = LossSums(one.scores.table, units, name, value)
        influence = mean_influence(
            units, one.scores.unweighted(name), value, np.zeros(1), np.ones(1)
        )
        binomial = value * (1 - value) * divide(units.typical(), units.total(units.weight))
        dispersion = divide(sums.covariance(sums), binomial)
        # Scores between 0 and 1 vary at most as much as 0s and 1s do. Others are taken for normal.
        scale = np.sqrt(np.where((dispersion > 0) & (dispersion <= 1 + ROUNDING), dispersion, 0))
        down, up = influence.down * scale, influence.up * scale
        return influence._replace(down=down, up=up, is_continuous=True, sums=sums)


class Calibration(OfScores):
    """The mean over rows of a formula on their bin's `observed` rate and `mean_score`."""

    named_family = "binned"

    @property
    def reads(self) -> Reads:
        return "scores"

    @staticmethod
    def class_values(metrics: Sequence[Metric], one: OneVsRest) -> list[Array]:
        return _mean_gaps(metrics, one, one.bins())

    def class_influence(self, one: OneVsRest) -> Influence:
        """A row widens its bin's gap if it errs in the direction that the bin does."""
        units, bins = one.units, one.bins()
        (value,) = _mean_gaps([self], one, bins)

        def values(rows: Units, truth: Array, score: Array) -> list[Array]:
            errors = truth - score.astype(float)
            # A bin with no errors yet has the variance that its scores promise.
            return [
                errors * rows.weight,
                errors**2 * rows.squares,
                score * (1 - score) * rows.squares,
            ]

        def term(bins: Array, truth: Array, score: Array) -> Array:
            signed: Array = (truth - score.astype(float)) * np.sign(gaps).ravel()[bins]
            return signed

        total, sums = (
            units.total(units.weight).astype(float)[:, None],
            one.bin_totals(bins, values),
        )
        gaps = beyond_rounding(divide(sums[0], total), 1)
        seen, promised = divide(sums[1:], total**2)
        terms = map_rows(term, bins, one.truth, one.score)
        influence = mean_influence(units, terms, value, np.zeros(1), np.ones(1))
        noise = np.maximum(seen, promised)
        # Noise makes a gap where there is none, and adds little to one that stands out of it.
        bias = np.sqrt(2 / np.pi * noise) * np.exp(-relative(gaps**2, 8 * noise))
        unseen = (noise - seen).sum(axis=1)
        return influence._replace(bias=bias.sum(axis=1), unseen=unseen, is_continuous=True)


def _mean_gaps(metrics: Sequence[Metric], one: OneVsRest, bins: PerRow) -> list[Array]:
    sizes, hits, scores = one.bin_totals(
        bins,
        lambda rows, truth, score: [rows.weight, truth * rows.weight, score * rows.weight],
    )
    means = {"observed": divide(hits, sizes), "mean_score": divide(scores, sizes)}
    gaps = apply({k: mean.ravel() for k, mean in means.items()}, [m.formula for m in metrics])
    weighed = (np.nansum(gap.reshape(sizes.shape) * sizes, axis=1) for gap in gaps)
    return [divide(total, sizes.sum(axis=1)) for total in weighed]
