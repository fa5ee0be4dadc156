"""A proportion as successes and failures, which have Wilson's interval and exact tests."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from polars_clfmetrics.arrays import Array, divide
from polars_clfmetrics.evaluation.confusion.outcomes import Outcomes
from polars_clfmetrics.evaluation.units import typical
from polars_clfmetrics.inference.intervals import Estimate, Limits, around, wilson
from polars_clfmetrics.metrics import Metric


class Binomial(NamedTuple):
    """What the successes and the failures weigh in all, and what one of each typically weighs."""

    part: Array
    rest: Array
    success: Array
    failure: Array

    @classmethod
    def counted(cls, metric: Metric, table: Outcomes) -> "Binomial":
        assert metric.as_proportion is not None
        sides = [_side(times, table) for times in metric.as_proportion.multiples]
        (part, success), (rest, failure) = sides
        return cls(part, rest, success, failure)

    @property
    def whole(self) -> Array:
        whole: Array = self.part + self.rest
        return whole

    @property
    def value(self) -> Array:
        return divide(self.part, self.whole)

    def counts(self) -> tuple[Array, Array]:
        """The successes and the trials in unweighted rows that would tell as much."""
        successes = self.part / self.success
        return successes, successes + self.rest / self.failure

    def effective_counts(self) -> tuple[Array, Array]:
        """The same, for as many rows as give its variance, and with the proportion unchanged."""
        value = self.value
        trials = self.whole / ((1 - value) * self.success + value * self.failure)
        return value * trials, trials

    def weighed(self, limits: Limits) -> Limits:
        """From limits on `counts` to its own. With equal weights they are the same."""
        times = self.failure / self.success
        if (times == 1).all():
            return limits
        low, high = (divide(end, end + (1 - end) * times) for end in limits)
        return low, high

    def wilson(self, z: Array) -> Estimate:
        limits = self.weighed(wilson(*self.counts(), z))
        return around(self.value, *limits, (0, 1))

    def take(self, index: Array | slice) -> "Binomial":
        return Binomial(*(values[index] for values in self))

    def without(self, inner: "Binomial") -> "Binomial":
        def left(mine: Array, theirs: Array) -> Array:
            return np.where(mine - theirs > 1e-13 * mine, mine - theirs, 0)

        return self._replace(part=left(self.part, inner.part), rest=left(self.rest, inner.rest))

    def against(self, other: "Binomial") -> tuple[Array, Array]:
        """The difference and the ratio, cross-multiplied so that 60% of 75% is exactly 0.8."""
        left, right = self.part * other.whole, other.part * self.whole
        ratio = np.where(right > 0, divide(left, right), np.nan)
        return divide(left - right, self.whole * other.whole), ratio


def _side(times: Mapping[str, float], table: Outcomes) -> tuple[Array, Array]:
    """The total of some multiples of the counts, and the typical weight of a row in it."""
    nothing = np.zeros(len(table.counts[next(iter(table.row_weights))]))
    total = sum((k * table.counts[name] for name, k in times.items()), nothing)
    if not times or (table.squares is None and len({*times.values()}) == 1):
        return total, np.broadcast_to(max(times.values(), default=1.0), total.shape)
    squares = table.squares or table.counts
    squared = sum((k**2 * squares[name] for name, k in times.items()), nothing)
    unseen = reduce(np.maximum, (k * table.unseen_weights[name] for name, k in times.items()))
    return total, typical(total, squared, unseen)
