"""The calibration slope and intercept: a logistic fit of the truth on the score's log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array, beyond_rounding, divide, relative
from polars_clfmetrics.evaluation.formulas import apply
from polars_clfmetrics.evaluation.influence import Influence, variance_of
from polars_clfmetrics.evaluation.rows import PerRow, map_rows, reduce_rows
from polars_clfmetrics.evaluation.scores import OneVsRest
from polars_clfmetrics.evaluation.units import Binary, Units
from polars_clfmetrics.metrics.metric import Reads
from polars_clfmetrics.metrics.score_kinds import OfScores
from polars_clfmetrics.threads import cached_property

_MOST_STEPS = 200


class _Line(NamedTuple):
    """In each slice, the log-odds are `level + slope × (x − centre)`."""

    level: Array
    slope: Array
    centre: Array


class _Sums(NamedTuple):
    """The log loss of a line, its downhill slopes in `level` and `slope`, and its curvature."""

    loss: Array
    to_level: Array
    to_slope: Array
    level_level: Array
    level_slope: Array
    slope_slope: Array

    def inverse(self, *, has_slope: bool) -> Array:
        """Of the curvature, shaped (2, 2, slice). It is zero for a slope that is held."""
        if not has_slope:
            nothing = np.zeros(len(self.loss))
            return np.array([[divide(nothing + 1, self.level_level), nothing], [nothing, nothing]])
        a, b, c = self.level_level, self.level_slope, self.slope_slope
        return divide(np.array([[c, -b], [-b, a]]), a * c - b * b)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(OfScores):
    """A formula on the `intercept` and the `slope` of the fit."""

    # Otherwise the slope is held at 1.
    has_slope: bool

    @property
    def reads(self) -> Reads:
        return "log-odds"

    @staticmethod
    def class_values(metrics: Sequence["Fit"], one: OneVsRest) -> list[Array]:
        rows = _LogOdds(one.units, one.truth, map_rows(_logit, one.score))
        return [metric._value(rows.fit(has_slope=metric.has_slope)[0]) for metric in metrics]

    def class_influence(self, one: OneVsRest) -> Influence:
        """The sandwich estimate, but never less than the variance that the fit itself promises."""
        units, ids, log_odds = one.units, one.units.slices.ids, map_rows(_logit, one.score)
        line, sums = _LogOdds(units, one.truth, log_odds).fit(has_slope=self.has_slope)
        coefficient = int(self.has_slope)
        inverse = np.nan_to_num(
            sums.inverse(has_slope=self.has_slope)[coefficient], posinf=0, neginf=0
        )

        def row_influence(slice_ids: Array, truth: Array, x: Array) -> Array:
            x, odds = _along(line, slice_ids, x)
            influence: Array = (truth - _chance(odds)) * (
                inverse[0, slice_ids] + inverse[1, slice_ids] * x
            )
            return np.nan_to_num(influence)

        def promised(rows: Units, x: Array) -> Array:
            x, odds = _along(line, rows.slices.ids, x)
            lever = inverse[0, rows.slices.ids] + inverse[1, rows.slices.ids] * x
            return rows.total(
                np.nan_to_num(_chance(odds) * _chance(-odds) * lever**2) * rows.squares
            )

        influences = map_rows(row_influence, ids, one.truth, log_odds)
        seen = variance_of(units, influences)
        variance = np.fmax(reduce_rows(promised, units, log_odds), seen)
        # One surprising row moves the fit by about its variance, and a fit to few is too steep.
        value = self._value(line)
        sign = beyond_rounding(value, 1)
        bias = coefficient * relative(variance, value + np.copysign(np.sqrt(variance), sign))
        return Influence(units, value, influences, variance, variance, bias, variance - seen)

    def _value(self, line: _Line) -> Array:
        intercept = line.level - line.slope * line.centre
        return apply({"intercept": intercept, "slope": line.slope}, [self.formula])[0]


@dataclass(frozen=True)
class _LogOdds(Binary):
    # The log-odds of each row's score. A score of 0 or 1 has NaN, and is left out of the fit.
    x: PerRow

    def fit(self, *, has_slope: bool) -> tuple[_Line, _Sums]:
        """Newton's method, in all the slices at once. A step that does harm is halved."""
        zeros = np.where(self._has_fit(has_slope=has_slope), 0, np.nan)
        line = _Line(zeros, zeros + 1, zeros)
        if has_slope:  # measured from the middle, the slope is not lost to rounding
            line = _Line(zeros, zeros, divide(*reduce_rows(_moments, self.units, self.x)))
        sums, damping = self._sums(line), np.ones(len(zeros))
        for _ in range(_MOST_STEPS):
            downhill = np.array([sums.to_level, sums.to_slope])
            with np.errstate(invalid="ignore"):
                step = (sums.inverse(has_slope=has_slope) * downhill).sum(axis=1)
                size = (np.abs(step) / (1 + np.abs([line.level, line.slope]))).max(axis=0)
                step *= damping / (np.maximum(size / 4, 1) if not has_slope else 1)
            if not (size * damping > 1e-12).any():
                break
            tried = line._replace(level=line.level + step[0], slope=line.slope + step[1])
            reached = self._sums(tried)
            is_better = reached.loss <= sums.loss * (1 + 1e-13)
            line = _Line(*np.where(is_better, tried, line))
            sums = _Sums(*np.where(is_better, reached, sums))
            damping = np.where(is_better, 1, damping / 2)
        return line, sums

    def _sums(self, line: _Line) -> _Sums:
        def sums(rows: Units, truth: Array, x: Array) -> Array:
            weight = _weight(rows, x)
            x, odds = _along(line, rows.slices.ids, np.nan_to_num(x))
            sign = 2.0 * truth - 1
            missed = _chance(-sign * odds)  # the chance given to the other class
            error, curvature = sign * missed, missed * (1 - missed)
            with np.errstate(invalid="ignore"):
                loss = np.logaddexp(0, -sign * odds)
            terms = loss, error, error * x, curvature, curvature * x, curvature * x * x
            return np.array([rows.total(term * weight) for term in terms])

        return _Sums(*reduce_rows(sums, self.units, self.truth, self.x))

    def _has_fit(self, *, has_slope: bool) -> Array:
        """A slice needs both classes. Where a score parts them, the best slope is infinite."""
        (low_negative, low_positive), (high_negative, high_positive) = self._ends
        if not has_slope:
            return np.array(np.isfinite(low_negative) & np.isfinite(low_positive))
        return np.array((high_negative > low_positive) & (high_positive > low_negative))

    @cached_property
    def _ends(self) -> Array:
        """The lowest and the highest log-odds, shaped (end, truth, slice)."""
        size = self.units.slices.size

        def highest(rows: Units, truth: Array, x: Array) -> Array:
            extremes, weighs = np.full((2, 2 * size), -np.inf), _weight(rows, x) > 0
            indices = (rows.slices.ids + size * truth.astype(np.int64))[weighs]
            np.maximum.at(extremes[0], indices, -x[weighs])
            np.maximum.at(extremes[1], indices, x[weighs])
            return extremes

        lowest, top = reduce_rows(highest, self.units, self.truth, self.x, join=np.maximum)
        return np.array([-lowest, top]).reshape(2, 2, size)


def _weight(rows: Units, x: Array) -> Array:
    """What each row weighs in the fit."""
    return np.where(np.isnan(x), 0, rows.weight)


def _moments(rows: Units, x: Array) -> Array:
    """The weighted sum of the log-odds, and the sum of the weights."""
    weight = _weight(rows, x)
    return np.array([rows.total(np.nan_to_num(x) * weight), rows.total(weight)])


def _along(line: _Line, ids: Array, x: Array) -> tuple[Array, Array]:
    """Each row's distance from its slice's centre, and the log-odds that the line gives it."""
    x = x - line.centre[ids]
    return x, line.level[ids] + line.slope[ids] * x


def _chance(odds: Array) -> Array:
    from scipy.special import expit

    chance: Array = expit(odds)
    return chance


def _logit(score: Array) -> Array:
    chance = np.where((score > 0) & (score < 1), score.astype(float), np.nan)
    log_odds: Array = np.log(chance / (1 - chance))
    return log_odds
