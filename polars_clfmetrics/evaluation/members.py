"""The yes-or-no problems that a score metric is computed on, and averaged over."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polars_clfmetrics.errors import check_limit
from polars_clfmetrics.inputs.scores import ScoreColumns
from polars_clfmetrics.kernels.class_scores import Kernel, by_row, squared_error, true_rank
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.metric import Given
from polars_clfmetrics.metrics.score_kinds import Loss

MOST_PAIRED_CLASSES = 100
_SMALLEST: dict[object, float] = {pl.Float16: 2.0**-10, pl.Float32: 2.0**-23}


@dataclass(frozen=True)
class Member:
    """One class against the rest. Without a place: is the row's top class the true one?"""

    scores: ScoreColumns = field(compare=False)
    place: int | None

    def column(self, what: str) -> str:
        """The name of one of its columns in the reduced table."""
        return f"{what} of {self.scores.role}[{self.place}]"

    @property
    def _smallest(self) -> float:
        """How far a probability is kept from 0 and 1: one rounding error, as in scikit-learn."""
        dtype = self.scores.scored[self.place or 0].dtype
        return _SMALLEST.get(dtype.base_type(), float(np.finfo(float).eps))

    def truth_and_score(self) -> dict[str, pl.Expr]:
        if self.place is None:
            truth, score = self._by_row(true_rank) == 0, self.scores.matrix.arr.max()
        else:
            truth, score = (
                self.scores.scored[self.place].truth,
                self.scores.scored[self.place].score,
            )
        return {self.column("truth"): truth, self.column("score"): score}

    def loss(self, metric: Metric) -> pl.Expr:
        assert isinstance(metric, Loss)
        terms = self._row_terms() if self.place is None else self._class_terms(self.place)
        return metric.of_row(terms).cast(pl.Float64)

    def _class_terms(self, place: int) -> dict[str, pl.Expr]:
        scored = self.scores.scored[place]
        # Choosing is four times as fast as casting the truth to a float, which branches.
        score, if_true = scored.score.cast(pl.Float64), pl.when(scored.truth)
        return {
            "true_probability": self._clipped(if_true.then(score).otherwise(1 - score)),
            "squared_error": (score - if_true.then(1.0).otherwise(0.0)) ** 2,
        }

    def _row_terms(self) -> dict[str, pl.Expr]:
        scores, errors = self.scores, self._by_row(squared_error)
        given = scores.matrix.arr.get(scores.true_place(), null_on_oob=True).cast(pl.Float64)
        return {
            "true_probability": self._clipped(given),
            "squared_error": errors / 2 if len(scores.scored) == 2 else errors,
            "rank": self._by_row(true_rank),
        }

    def _clipped(self, probability: pl.Expr) -> pl.Expr:
        return probability.clip(self._smallest, 1 - self._smallest)

    def _by_row(self, kernel: Kernel) -> pl.Expr:
        scores = self.scores
        return by_row(kernel, scores.matrix, scores.true_place(), len(scores.scored))


def members(metric: Metric, scores: ScoreColumns, given: Given) -> list[Member]:
    if metric.is_paired:
        way_out = "use the macro average"
        check_limit(len(scores.shown), MOST_PAIRED_CLASSES, "classes paired", way_out)
    if metric.is_averaged:
        return [Member(scores, place) for place in scores.shown]
    is_whole = metric.takes_whole_rows(given)
    return [Member(scores, None if is_whole else scores.place_of(metric.label))]
