"""Ranking metrics, such as ROC AUC: sums over the thresholds, and each row's influence on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import ROUNDING, Array, divide, relative
from polars_clfmetrics.evaluation.averages import pair_average, pair_average_influence
from polars_clfmetrics.evaluation.formulas import Counts, apply, fn, fp, read_by, tn, tp
from polars_clfmetrics.evaluation.influence import Influence, Strata, variance_of
from polars_clfmetrics.evaluation.rows import PerRow, map_rows, reduce_rows
from polars_clfmetrics.evaluation.scores import OneVsRest
from polars_clfmetrics.evaluation.sorted_scores.spilled import SortedScores
from polars_clfmetrics.evaluation.units import Binary, Units, effective
from polars_clfmetrics.kernels.sorted_keys import Block, Chunk, running_sums
from polars_clfmetrics.metrics.metric import Evidence
from polars_clfmetrics.metrics.score_kinds import OfOrder, chunks_for

# The share of the other class that a positive, and a negative, is ranked wrongly against. As an
# influence is, it is divided by the weight of the row's own class.
_MISPLACED = [wrong / (fp + tn) / (tp + fn) for wrong in (fp, fn)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(OfOrder):
    """A formula on a slice's `positives`, its `negatives`, and the `total` of a term.

    The term is summed over the slice's distinct scores. At each, it can read `tp`, `fp`, `fn` and
    `tn` with that score as the threshold, and `new_tp` and `new_fp`: the rows that have exactly it.
    """

    term: pl.Expr
    # The derivative of the value in the weight of a positive, and of a negative, with this score.
    # They can read what the term can, the slice's `positives`, `negatives` and `value`, and:
    influences: tuple[pl.Expr, pl.Expr]
    # the sum of each of these over this score and all the lower ones.
    sums_below: Mapping[str, pl.Expr] = field(default_factory=dict)
    # Whether the influences leave out a constant for each class, which centring then supplies.
    needs_centring: bool = False
    # One more row could move it across its bounds by one part in so many, which sets how wide the
    # interval is on few rows. For a mean over all the rows, that is `positives + negatives`.
    rests_on: pl.Expr = field(default_factory=lambda: pl.min_horizontal("positives", "negatives"))
    # Whether one heavy negative at the top would lower it for many positives, as with precision.
    allows_for_heavy_negatives: bool = False

    averages = ("macro", "weighted", "micro", "ovo")
    # How the terms come together.
    join: ClassVar[np.ufunc] = np.add

    @staticmethod
    def class_values(metrics: Sequence["Ranking"], one: OneVsRest) -> list[Array]:
        return _values(metrics, chunks_for(metrics, one.sorted()))[0]

    def class_influence(self, one: OneVsRest) -> Influence:
        return self._influence(one.sorted())

    def averaged(self, classes: Sequence[OneVsRest], values: Iterable[Array]) -> Array:
        if self.average != "ovo":
            return super().averaged(classes, values)
        return pair_average(classes, lambda pairs: _values([self], chunks_for([self], pairs))[0][0])

    def influence(self, evidence: Evidence) -> Influence:
        if self.average != "ovo":
            return super().influence(evidence)
        return pair_average_influence(self.classes_in(evidence), self._influence)

    def _influence(self, rows: SortedScores) -> Influence:
        units, chunks = rows.units, rows.chunks(keep_rows=True, whole_slices=bool(self.sums_below))
        (value,), totals = _values([self], chunks)
        # Shaped (positives or negatives, slice), as `totals` is.
        sizes = effective(totals, rows.squares.T[::-1]) if units.has_squares else totals
        # Bessel's correction for each class, as in DeLong's variance. Clusters have their own.
        bessel = np.sqrt(np.where((sizes > 1) & (not units.clusters), divide(sizes, sizes - 1), 1))
        names = "positives", "negatives", "if_positive", "if_negative", "value"
        constants = dict(zip(names, [*totals, *bessel, value], strict=True))
        formulas = [
            self.influences[0] * pl.col("if_positive"),
            self.influences[1] * pl.col("if_negative"),
        ]
        influences = row_influences(rows, chunks, formulas, constants, self.sums_below)
        influences = _centred(rows, influences) if self.needs_centring else influences
        is_single = self._size(sizes) < 2
        if units.has_squares:
            weights = row_weights(rows, chunks, None if self.needs_centring else influences)
            sizes = relative(totals, weights.T[::-1])

        size, (lowest, highest) = self._size(sizes), self.bounds
        down, up = (value - lowest) / (size + 0.5), (highest - value) / (size + 0.5)
        if units.has_squares and self.allows_for_heavy_negatives:
            positive, negative = relative(totals, sizes)
            (lowered,), _ = _values([self], chunks, np.maximum(negative - positive, 0))
            down = np.maximum(down, value - lowered)
        # A class's only row could have ranked anywhere, which is a uniform's variance.
        unseen, strata = np.where(is_single, 1 / 12, 0), Strata(rows.truth, sizes.astype(float))
        return Influence(units, value, influences, down, up, 0.0, unseen, True, strata)

    def _size(self, sizes: Array) -> Array:
        return apply(dict(zip(["positives", "negatives"], sizes, strict=True)), [self.rests_on])[0]


class RocAuc(Ranking):
    """The Mann–Whitney statistic, which has intervals of its own."""

    named_family = "auc"


class Peak(Ranking):
    """Here `total` is the largest term."""

    join = np.maximum

    def _influence(self, rows: SortedScores) -> Influence:
        """A peak could as well lie a row further on, and noise lifts it by about its own size."""
        plain = super()._influence(rows)
        assert plain.strata is not None
        unseen = 1 / (self._size(plain.strata.sizes) + 1) ** 2
        bias = np.sqrt(variance_of(plain.units, plain.per_row) + unseen)
        return plain._replace(bias=bias, unseen=unseen)


def row_influences(
    rows: SortedScores,
    chunks: Iterable[Chunk],
    formulas: Sequence[pl.Expr],
    constants: Counts,
    sums_below: Mapping[str, pl.Expr],
) -> PerRow:
    """From a formula for a positive and one for a negative. `constants` are for each slice."""
    # Each slice's `sums_below` over the chunks so far, which have the lower scores.
    carried = {name: np.zeros(rows.units.slices.size) for name in sums_below}

    def in_chunk(chunk: Chunk) -> Array:
        influences = np.empty(len(chunk.truth))

        def fill(block: Block, counts: Counts) -> None:
            assert block.rows is not None
            counts |= {name: block.repeated(values) for name, values in constants.items()}
            terms = _apply_in_block(counts, [*sums_below.values()]) if sums_below else []
            for name, term in zip(sums_below, terms, strict=True):
                in_block = running_sums(term[::-1], block.sizes[::-1])[::-1]
                counts[name] = in_block + block.repeated(carried[name])
                carried[name][block.slices] = counts[name][block.starts]
            threshold = slice(None) if block.threshold is None else block.threshold
            if_positive, if_negative = (
                values[threshold] for values in _apply_in_block(counts, formulas)
            )
            truth = block.new_tp if block.threshold is None else chunk.truth[block.rows]
            influence = np.where(truth, if_positive, if_negative)
            influences[block.rows] = np.where(np.isfinite(influence), influence, 0)

        chunk.map(fill, below=_reads_below([*formulas, *sums_below.values()]))
        return influences

    return rows.for_each_row(chunks, in_chunk)


def row_weights(
    rows: SortedScores, chunks: Iterable[Chunk], misplaced: PerRow | None = None
) -> Array:
    """`Binary.row_weights`. A row overlaps the other class as far as it is `misplaced`."""
    if misplaced is None:
        misplaced = row_influences(rows, chunks, _MISPLACED, {}, {})

    def sums(units: Units, truth: Array, overlap: Array) -> Array:
        squared, totals = overlap**2 * (units.weight > 0), Binary(units, truth).class_totals
        return np.array([totals(squared * units.weight), totals(squared * units.n)])

    weighed, counted = reduce_rows(sums, rows.units, rows.truth, misplaced)
    is_rounding = weighed * rows.weights < ROUNDING**2
    return rows.row_weights(np.where(is_rounding, 0, divide(weighed, counted)))


def _values(
    metrics: Sequence[Ranking], chunks: Iterable[Chunk], ahead: Array | None = None
) -> tuple[list[Array], Array]:
    """Each metric, and the weight of the positives and of the negatives.

    With `ahead`, as if each slice had so much more weight of negatives at its top.
    """
    terms = [metric.term for metric in metrics]

    def in_block(block: Block, counts: Counts) -> list[Array]:
        if ahead is not None:
            counts["fp"] = counts["fp"] + block.repeated(ahead)
        pairs = zip(metrics, _apply_in_block(counts, terms), strict=True)
        return [metric.join.reduceat(values, block.starts) for metric, values in pairs]

    totals = np.zeros((len(metrics), 1))
    for chunk in chunks:
        totals = np.where(chunk.totals.any(axis=0), totals, np.nan)
        for block, parts in zip(
            chunk.blocks, chunk.map(in_block, below=_reads_below(terms)), strict=True
        ):
            for metric, total, part in zip(metrics, totals, parts, strict=True):
                total[block.slices] = metric.join(total[block.slices], part)
    sizes = dict(zip(["positives", "negatives"], chunk.totals, strict=True))
    values = [
        apply(sizes | {"total": total}, [metric.formula])[0].clip(*metric.bounds)
        for metric, total in zip(metrics, totals, strict=True)
    ]
    return values, chunk.totals


def _centred(rows: Binary, influences: PerRow) -> PerRow:
    """Less the mean of each class in each slice."""

    def sums(units: Units, truth: Array, values: Array) -> Array:
        return Binary(units, truth).class_totals(values * units.weight)

    totals = reduce_rows(sums, rows.units, rows.truth, influences)
    means = relative(totals, rows.weights)
    return map_rows(np.subtract, influences, means[rows.units.slices.ids, rows.truth])


def _reads_below(formulas: Sequence[pl.Expr]) -> bool:
    return not read_by(formulas).isdisjoint(["fn", "tn"])


def _apply_in_block(counts: Counts, formulas: Sequence[pl.Expr]) -> list[Array]:
    """As `apply`, for a sort's inner loop, where it takes 40% off an interval's time.

    An array of one value stands for that value in every row. Results are read-only, and may be
    infinite.
    """
    read = {name: counts[name] for name in {"new_tp", *read_by(formulas)}}
    length = len(counts["new_tp"])
    single = {name: float(read.pop(name)[0]) for name in [*read] if len(read[name]) < length}
    numbered = (formula.alias(str(i)) for i, formula in enumerate(formulas))
    # Polars casts, as it reuses its memory where NumPy's would go back to the system each time.
    plan = pl.DataFrame(read).lazy().cast(pl.Float64).with_columns(**single).with_columns(numbered)
    table = plan.collect(engine="in-memory")
    return [table[str(i)].to_numpy() for i in range(len(formulas))]
