"""The kinds of label metric, each with what sets it apart from a formula for one class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, Index, divide, relative, sum_by
from polars_clfmetrics.errors import InputError, Method, listing, refusal
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.confusion.table import Confusion, Marks, View
from polars_clfmetrics.evaluation.formulas import Counts, apply, count_of
from polars_clfmetrics.evaluation.influence import Influence, largest, mean_influence, variance_of
from polars_clfmetrics.metrics.metric import Available, Evidence, Metric, Reads, confusion_of


class Count(Metric):
    """A sum of tp, fp, fn and tn. It keeps their dtype, and has no interval."""

    averages = ()
    is_count = True

    @staticmethod
    def compute(metrics: Sequence[Metric], evidence: Evidence) -> list[Array]:
        counts = metrics[0].outcomes(evidence).counts
        return [count_of(counts, metric.formula) for metric in metrics]


class Dropped(Count):
    """The rows of a slice that were left out for a missing value."""

    has_classes = False

    @property
    def reads(self) -> Reads:
        return "sizes"

    @staticmethod
    def compute(metrics: Sequence[Metric], evidence: Evidence) -> list[Array]:
        assert not isinstance(evidence, Outcomes)
        kept, before = evidence.units.rows(), evidence.units.slices.rows_before
        return [0 * kept if before is None else before - kept for _ in metrics]

    def check(self, available: Available) -> None:
        if available.thresholds:
            fault = "{!r} is the same at every threshold; use {}"
            raise refusal(fault, self.name, Method("score_summary"))


class AtThreshold(Metric):
    """A formula that also reads the `threshold`, which is a probability."""

    averages = ()
    needs_probabilities = True

    def check(self, available: Available) -> None:
        if not available.thresholds:
            fault = "{!r} weighs errors by the threshold; use {}, with that one in {thresholds}"
            raise refusal(fault, self.name, Method("curve"))


class Ratio(Metric):
    """One rate over another. It errs by a factor, so the truth can lie further above than below."""

    is_ratio = True

    def influence(self, evidence: Evidence) -> Influence:
        plain = super().influence(evidence)
        if self.view not in ("class", "micro"):
            return plain
        # With this allowance, the upper limit is about that of an interval on the logarithm.
        up = relative(2 * variance_of(plain.units, plain.per_row), plain.value)
        return plain._replace(up=np.maximum(plain.up, up))


class OfTwoRates(Metric):
    """A rate among the positives, set against one among the negatives."""

    rates: ClassVar[tuple[str, str]] = ("recall", "fpr")


class LikelihoodRatio(OfTwoRates, Ratio):
    """The first rate over the second."""

    named_family = "likelihood ratio"


class NegativeLikelihoodRatio(LikelihoodRatio):
    rates = ("fnr", "specificity")


class RateDifference(OfTwoRates):
    """The first rate less the second."""

    named_family = "rate difference"


class OddsRatio(Ratio):
    """The odds of a positive prediction among the positives, over those among the negatives."""

    named_family = "odds ratio"


class OfLabelSets(Metric):
    """A formula on the pooled counts of multilabel rows."""

    averages = ()

    def check(self, available: Available) -> None:
        super().check(available)
        self._check_multilabel(available)


class OfRows(Metric):
    """A formula over `right` and `wrong`: the rows of a slice predicted exactly, and the others."""

    averages = ()
    has_classes = False
    view: View = "rows"


class Answers(OfRows):
    """Here a row is `right` if its prediction is present and among `labels`."""

    view = "answers"

    def check(self, available: Available) -> None:
        super().check(available)
        if available.drops_rows:
            raise refusal(
                "{!r} counts missing predictions, which {nulls:drop} would hide from it; "
                "pass {nulls:wrong}, or count the rows left out with the metric 'dropped'",
                self.name,
            )


class OfSingleLabels(Metric):
    """What the kinds that read the whole confusion matrix share."""

    averages = ()
    has_classes = False

    def check(self, available: Available) -> None:
        super().check(available)
        if available.multilabel:
            raise InputError(f"{self.name!r} needs one label a row, and these are multilabel")


@dataclass(frozen=True, eq=False, kw_only=True)
class OfMatrix(OfSingleLabels):
    """A formula on sums, over all the classes of a slice, of terms in tp, fp, fn and tn."""

    terms: Mapping[str, pl.Expr]

    view = "classes"

    @staticmethod
    def compute(metrics: Sequence["OfMatrix"], evidence: Evidence) -> list[Array]:
        table = metrics[0].outcomes(evidence)

        def sums(terms: Counts) -> Counts:
            return {k: sum_by(table.counts["slice"], x, table.slices) for k, x in terms.items()}

        return [apply(sums(m._terms(table.counts)), [m.formula])[0] for m in metrics]

    def influence(self, evidence: Evidence) -> Influence:
        return self._class_sums_influence(confusion_of(evidence), self._terms, self.formula)

    def _terms(self, counts: Counts, _: Index = slice(None)) -> Counts:
        return dict(zip(self.terms, apply(counts, [*self.terms.values()]), strict=True))


class MeanOfClasses(OfMatrix):
    """A macro average that has a name of its own."""

    is_class_average = True


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedKappa(OfSingleLabels):
    """1 − disagreement / that of chance. The formula gives a row's from its `distance`."""

    # The mean disagreement between the class at each `index` and one drawn by their `share`.
    by_chance: pl.Expr

    view = "classes"

    @staticmethod
    def compute(metrics: Sequence[Metric], evidence: Evidence) -> list[Array]:
        return [metric.influence(evidence).value for metric in metrics]

    def influence(self, evidence: Evidence) -> Influence:
        table = confusion_of(evidence)
        self._check_order(table)
        rows, units, ids = table.layout, table.units, table.slices.ids
        total, counts = units.total(units.weight), table.counts("classes", units.weight)
        # Without `labels`, the order is that of the slice's own classes.
        index = rows.label if table.classes.listed else np.cumsum(table.shown)
        index = index - index[np.searchsorted(rows.slice, rows.slice)]

        def margin(errors: Marks, totals: Array) -> tuple[Array, Array]:
            """For the truth or the prediction: each cell's class row, and each class's share."""
            row = np.empty(len(ids), np.int64)
            row[rows.tp.cell], row[errors.cell] = rows.tp.target, errors.target
            return row, relative(totals, total[rows.slice])

        def by_chance(share: Array) -> Array:
            classes = pl.DataFrame({"index": index * 1.0, "share": share, "slice": rows.slice})
            return classes.select(self.by_chance.over("slice")).to_series().to_numpy()

        def disagreement(distance: Array) -> Array:
            return apply({"distance": distance}, [self.formula])[0]

        true_row, true_share = margin(rows.fn, counts["tp"] + counts["fn"])
        pred_row, pred_share = margin(rows.fp, counts["tp"] + counts["fp"])
        observed = disagreement(np.abs(index[true_row] - index[pred_row]))
        from_truth, from_pred = by_chance(pred_share), by_chance(true_share)
        expected = sum_by(rows.slice, true_share * from_truth, len(total))
        ratio = divide(units.total(units.weight * observed), total * expected)
        value = np.maximum(1 - ratio, -1)

        # A row adds its own disagreement, and also to what chance would give.
        net = ratio[ids] * (from_truth[true_row] + from_pred[pred_row]) - observed
        terms = 1 - 2 * ratio[ids] + divide(net, expected[ids])
        furthest = disagreement(largest(index * rows.occurs, rows.slice, len(total)))
        worst = np.minimum(1 - divide(furthest, expected), value)
        return mean_influence(units, terms, value, worst, np.ones(1))

    def _check_order(self, table: Confusion) -> None:
        codes = np.union1d(table.truth, table.pred)
        if len(outside := codes[codes >= table.classes.ordered]):
            raise refusal(
                "{!r} measures errors along the class order, in which {} has no place; list every "
                "class in {labels}, lowest first, or cast the columns to an Enum, and drop nulls",
                self.name,
                listing(table.classes.values.extend_constant(None, 1).gather(outside)),
            )
