"""What one class's gathered rows yield once ranked: metrics, DeLong's terms, a curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, sum_by
from polars_clfmetrics.counting.codes import to_codes
from polars_clfmetrics.counting.group import count
from polars_clfmetrics.counting.slices import Slices
from polars_clfmetrics.metrics import OUTCOMES, Metric
from polars_clfmetrics.scores.ranking import Ranking, Steps, rank
from polars_clfmetrics.stats.intervals import effective
from polars_clfmetrics.tables.evaluate import apply


def merge_ties(rows: pl.DataFrame) -> pl.DataFrame:
    """Where scores take few values, counting equal rows is much cheaper than sorting them all."""
    if rows.height < 200_000:
        return rows
    sample = rows.gather_every(rows.height // 20_000).drop("weight", "weight_sq", "n", strict=False)
    return count(rows) if sample.n_unique() < 0.7 * sample.height else rows


@dataclass(frozen=True)
class Ranked:
    slices: Slices
    truth: Array
    score: Array
    # Sample weights, or else row counts, or else None.
    weight: Array | None
    weight_sq: Array | None

    @classmethod
    def of(cls, rows: pl.DataFrame, slices: Slices, place: int | str) -> "Ranked":
        def first_of(*names: str) -> Array | None:
            return next((rows[name].to_numpy() for name in names if name in rows), None)

        truth, score = to_codes(rows[f"truth:{place}"]), rows[f"score:{place}"].to_numpy()
        return cls(slices, truth, score, first_of("weight", "n"), first_of("weight_sq", "n"))

    def take(self, index: Array) -> "Ranked":
        weights = (None if w is None else w[index] for w in (self.weight, self.weight_sq))
        slices = replace(self.slices, ids=self.slices.ids[index])
        return Ranked(slices, self.truth[index], self.score[index], *weights)

    def weighty(self) -> "Ranked":
        """Without the rows that weigh nothing: their scores are not thresholds."""
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))

    def metrics(self, metrics: Sequence[Metric]) -> list[Array]:
        formulas = [metric.formula for metric in metrics]
        read = {name for formula in formulas for name in formula.meta.root_names()}
        joins = [np.maximum if metric.out_of is None else np.add for metric in metrics]

        def terms(steps: Steps, counts: dict[str, Array]) -> list[Array]:
            table = pl.DataFrame({name: counts[name].astype(float, copy=False) for name in read})
            numbered = [formula.alias(str(i)) for i, formula in enumerate(formulas)]
            values = table.lazy().select(numbered).collect(engine="in-memory")
            pairs = zip(joins, values, strict=True)
            return [join.reduceat(column.to_numpy(), steps.starts) for join, column in pairs]

        ranking = self.weighty()._rank()
        results = np.where(ranking.totals.any(axis=0), np.zeros((len(metrics), 1)), np.nan)
        runs = ranking.map(terms, below=not read.isdisjoint(["fn", "tn"]))
        for steps, parts in zip(ranking.runs, runs, strict=True):
            for result, join, part in zip(results, joins, parts, strict=True):
                result[steps.slices] = join(result[steps.slices], part)
        totals = dict(zip(["positives", "negatives"], ranking.totals, strict=True))
        for result, metric in zip(results, metrics, strict=True):
            if metric.out_of is not None:
                (points,) = apply(totals, [metric.out_of])
                result[:] = divide(points - result, points)
            result.clip(*metric.bounds, out=result)
        return list(results)

    def curve(self) -> tuple[Array, Array, dict[str, Array]]:
        """At each distinct score: the slice, the score, and tp, fp, fn and tn."""
        rows = self.weighty()
        ranking = rows._rank(keep_rows=True)
        ends = np.cumsum([0, *(len(steps.new_tp) for steps in ranking.runs)])
        places = {id(steps): slice(*ends[i : i + 2]) for i, steps in enumerate(ranking.runs)}
        ids, threshold = np.empty(ends[-1], np.int64), np.empty(ends[-1], self.score.dtype)
        outcomes = {name: np.empty(ends[-1], ranking.totals.dtype) for name in OUTCOMES}

        def fill(steps: Steps, counts: dict[str, Array]) -> None:
            assert steps.rows is not None
            place, first = places[id(steps)], steps.rows
            if steps.step is not None:
                first = first[np.diff(steps.step, prepend=-1) > 0]
            ids[place] = steps.spread(steps.slices)
            threshold[place] = rows.score[first] + threshold.dtype.type(0)
            for name, values in outcomes.items():
                values[place] = counts[name]

        ranking.map(fill, below=True)
        return ids, threshold, outcomes

    def influence(self, auc: Array) -> Array:
        """DeLong's term for each row: how far one unit of its weight moves its slice's AUC."""
        rows, placements = self.weighty(), np.zeros(len(self.score))
        kept = np.arange(len(self.score)) if self.weight is None else np.flatnonzero(self.weight)

        def place(steps: Steps, counts: dict[str, Array]) -> None:
            assert steps.rows is not None
            positives, negatives = map(steps.spread, ranking.totals[:, steps.slices])
            beaten = 1 - divide(counts["fp"] - counts["new_fp"] / 2, negatives)
            beaten_by = divide(counts["tp"] - counts["new_tp"] / 2, positives)
            step = slice(None) if steps.step is None else steps.step
            placements[kept[steps.rows]] = np.where(
                rows.truth[steps.rows], beaten[step], beaten_by[step]
            )

        ranking = rows._rank(keep_rows=True)
        ranking.map(place)
        total, size = self.class_sizes()
        with np.errstate(invalid="ignore"):
            scale = divide(np.sqrt(np.where(size > 1, divide(size, size - 1), 1)), total)
            terms: Array = (placements - auc[self.slices.ids]) * scale.ravel()[self._side()]
        return terms

    def variance(self, influence: Array) -> Array:
        squares = influence**2 if self.weight_sq is None else influence**2 * self.weight_sq
        return sum_by(self.slices.ids, squares, self.slices.size)

    def class_sizes(self) -> tuple[Array, Array]:
        """The weight and the effective size of each slice's negatives and positives."""
        side, size = self._side(), 2 * self.slices.size
        total, squares = (
            sum_by(side, w, size).reshape(-1, 2) for w in (self.weight, self.weight_sq)
        )
        return total, effective(total, squares)

    def _side(self) -> Array:
        side: Array = 2 * self.slices.ids + self.truth
        return side

    def _rank(self, *, keep_rows: bool = False) -> Ranking:
        return rank(self.slices, self.truth, self.score, self.weight, keep_rows=keep_rows)
