"""The evidence for a mean loss: sums that give its value and its variance, so no row is kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import polars as pl

from polars_clfmetrics.arrays import Array, beyond_rounding, divide
from polars_clfmetrics.evaluation.units import Units

# The call's columns among `n`, `weight` and `weight_sq`.
_Measures: TypeAlias = Mapping[str, pl.Expr]


def weighted(value: pl.Expr, measures: _Measures, by: str = "weight") -> pl.Expr:
    """Times the row's weight, or else its count. A count of rows stays an integer."""
    weight = measures.get(by, measures.get("n"))
    return value if weight is None else value * weight


def loss_sums(name: str, loss: pl.Expr, score: pl.Expr, measures: _Measures) -> dict[str, pl.Expr]:
    """What each cell adds up for an interval, beside the weighted loss that `name` holds."""
    sums = {
        _product(name, name): weighted(loss * loss, measures, "weight_sq"),
        f"score for {name}": weighted(score.cast(pl.Float64), measures),
    }
    if "weight" in measures:
        sums[f"w² × {name}"] = weighted(loss, measures, "weight_sq")
        sums[f"w × {name}²"] = weighted(loss * loss, measures)
        sums[f"n × {name}²"] = weighted(loss * loss * (measures["weight"] > 0), measures, "n")
    return sums


def loss_products(losses: Mapping[str, pl.Expr], measures: _Measures) -> dict[str, pl.Expr]:
    """What the differences between several models need as well."""
    return {
        _product(a, b): weighted(losses[a] * losses[b], measures, "weight_sq")
        for a, b in combinations(losses, 2)
    }


def _product(first: str, second: str) -> str:
    return "w² × {} × {}".format(*sorted([first, second]))


@dataclass(frozen=True)
class LossSums:
    """One loss in a reduced table. Arrays have a sum for each unit; w is a weight and l a loss."""

    table: pl.DataFrame
    units: Units
    name: str
    # For each slice.
    mean: Array

    @property
    def scores(self) -> Array:
        """Σ w × score."""
        return self._column(f"score for {self.name}")

    @property
    def first(self) -> Array:
        """Σ w² l."""
        return self._column(f"w² × {self.name}" if self.units.has_squares else self.name)

    @property
    def second(self) -> Array:
        """Σ w² l²."""
        return self._column(_product(self.name, self.name))

    @property
    def squared_losses(self) -> tuple[Array, Array]:
        """Σ w l² and Σ l², which only weighted rows have."""
        return self._column(f"w × {self.name}²"), self._column(f"n × {self.name}²")

    def has_products_with(self, other: "LossSums") -> bool:
        return _product(self.name, other.name) in self.table

    def covariance(self, other: "LossSums") -> Array:
        """Of the two means, in each of its own slices, which those of the other may include."""
        units = self.units
        (mean, total), (other_mean, other_total) = self._of_units(), other._of_units()
        product, totals = self._column(_product(self.name, other.name)), total * other_total
        centred = product - mean * other.first - other_mean * (self.first - mean * units.squares)
        sums = (units.total(divide(terms, totals)) for terms in (centred, product))
        return beyond_rounding(*sums)

    def _of_units(self) -> tuple[Array, Array]:
        """The mean and the weight of each unit's slice."""
        units, ids = self.units, self.units.slices.ids
        return self.mean[ids], units.total(units.weight).astype(float)[ids]

    def _column(self, name: str) -> Array:
        return self.table[name].cast(pl.Float64).to_numpy()
