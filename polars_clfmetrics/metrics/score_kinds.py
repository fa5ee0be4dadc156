"""The kinds of metric that read scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import polars as pl

from polars_clfmetrics.errors import InputError, Method, refusal
from polars_clfmetrics.metrics.metric import Average, Given, Metric


class OfScores(Metric):
    """What the kinds that read scores share."""

    averages: ClassVar[tuple[Average, ...]] = ("macro", "weighted")
    needs_order: ClassVar[bool] = False
    needs_probabilities = True

    def is_summed(self, classes: int) -> bool:
        return False

    def takes_whole_rows(self, given: Given) -> bool:
        is_picked = self.label is not None or given.positive
        return given.class_scores and not (self.is_averaged or is_picked)

    def needs_one_true_class(self, given: Given) -> bool:
        return self.is_paired or self.takes_whole_rows(given)

    def needs_distribution(self, given: Given) -> bool:
        """Whether the scores of a row have to sum to 1."""
        return False

    def check(self, given: Given) -> None:
        if not given.scores:
            fault = "{!r} needs scores, not labels; use {}, or pass {y_score}"
            raise refusal(fault, self.name, Method("score_summary"))
        if self.needs_one_true_class(given) and not given.class_scores:
            raise InputError(
                f"{self.name!r} needs one true class a row, and a score for each class"
            )


class OfOrder(OfScores):
    """What the kinds that read only the order of the scores share."""

    averages: ClassVar[tuple[Average, ...]] = ("macro", "weighted", "micro")
    needs_order = True
    needs_probabilities = False

    def takes_whole_rows(self, given: Given) -> bool:
        return False


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(OfOrder):
    """A formula at each distinct score, over `tp`, `fp`, `fn`, `tn`, `new_tp` and `new_fp`.

    With `out_of`, its values are points lost, so that a perfect ranking scores exactly 1.
    Otherwise the metric is their peak.
    """

    # How far one more positive, and one more negative, with this score would move the metric.
    # They can also read the slice's `positives`, `negatives` and `value`.
    effects: tuple[pl.Expr, pl.Expr]
    # The effects can read these too: the sum of each over this score and all the lower ones.
    onwards: Mapping[str, pl.Expr] = field(default_factory=dict)
    out_of: pl.Expr | None = None
    # Whether a negative can move it as far as a positive can, and so few of either leave it unsure.
    is_symmetric: bool = True
    # The share of the negatives that can do so.
    negatives_read: float = 1
    # Whether the effects of each class already have a mean of zero.
    are_centred: bool = True

    reads = "ranks"
    averages = ("macro", "weighted", "micro", "ovo")


class RocAuc(Ranking):
    """The Mann–Whitney statistic, which has intervals of its own."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AtCut(OfOrder):
    """A formula on `tp`, `fp`, `fn` and `tn`, at the lowest threshold that has no `excess`."""

    excess: pl.Expr
    # Whether the cut may take a share of the rows that tie. The excess is then linear in it.
    splits_ties: bool = False

    reads = "cuts"


class AmongHighest(AtCut):
    """The cut lies after a number of rows."""

    def check_for_any_size(self) -> None:
        raise InputError(
            f"{self.name!r} takes a larger share of a smaller slice, which a search would take "
            "for a difference; use a metric such as 'average_precision'"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Loss(OfScores):
    """The mean over rows of a function of `true_probability`, `squared_error` or `rank`."""

    of_row: Callable[[Mapping[str, pl.Expr]], pl.Expr]

    reads = "losses"

    @property
    def is_mean(self) -> bool:
        return not self.is_averaged

    def is_summed(self, classes: int) -> bool:
        return not self.is_averaged

    def needs_distribution(self, given: Given) -> bool:
        return self.takes_whole_rows(given)


class TopK(Loss):
    """It reads where the true class ranks among a row's scores, which can be any numbers."""

    averages = ()
    has_classes = False
    needs_probabilities = False

    def takes_whole_rows(self, given: Given) -> bool:
        return True

    def needs_distribution(self, given: Given) -> bool:
        return False


class Calibration(OfScores):
    """The mean over rows of a formula on their bin's `observed` rate and `mean_score`."""

    reads = "bins"


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(OfScores):
    """The `intercept` or the `slope` of a logistic fit of the truth on the score's log-odds."""

    # Otherwise the slope is held at 1.
    has_slope: bool

    reads = "fits"
