"""What a simulation measures. Each setting draws all its tables at once, as slices `trial`."""

from typing import NamedTuple

import numpy as np
import polars as pl

import polars_clfmetrics  # noqa: F401

FAMILIES = {}


class Figure(NamedTuple):
    family: str
    setting: str
    what: str
    value: float
    # The least that it may be, or else the most.
    least: float = 0
    most: float = np.inf

    @property
    def is_met(self):
        return self.least <= self.value <= self.most


def family(settings):
    """Register a generator of (name, run). `run(rng, trials)` yields (what, value, limits)."""
    FAMILIES[settings.__name__] = dict(settings())
    return settings


def measure(family, setting, trials):
    """Each setting has its own seed, so it gives the same figures alone as among the others."""
    found = FAMILIES[family][setting](np.random.default_rng([*setting.encode()]), trials)
    return [Figure(family, setting, what, float(value), **limits) for what, value, limits in found]


def coverage(table, name, truth, *, is_sparse=False, what=None):
    """How often the interval holds the truth, and its median width over the width needed.

    `is_sparse` says that a class, or the errors of all clusters together, expect under five rows.
    """
    value, low, high = table.select(name, f"{name}_low", f"{name}_high").drop_nulls().to_numpy().T
    needed = 2 * np.quantile(np.abs(value - truth), 0.95)
    covered = np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high))
    yield f"{what or name}: coverage", covered, {"least": 0.89 if is_sparse else 0.92}
    if needed > 0:  # else nearly every table has the exact value
        yield f"{what or name}: width", np.median(high - low) / needed, {"most": 2}


def alarms(what, table, condition, most=0.065):
    """The share of the tables in which any row meets the condition."""
    raised = table.group_by("trial").agg(condition.fill_null(False).any().alias("raised"))
    return f"{what}: false alarms", raised["raised"].mean(), {"most": most}


def holm_alarms(what, table):
    """Each table has its own Holm correction, which rejects if the least p does at 5% / tests."""
    return alarms(what, table, pl.col("p_value") * pl.col("p_value").count() < 0.05)


def counted(chances, names, rows, rng, trials):
    """Counts drawn from these cell probabilities."""
    counts = rng.multinomial(rows, chances.ravel() / chances.sum(), trials)
    counts = counts.reshape(trials, *chances.shape)
    cells = dict(zip(["trial", *names], np.nonzero(counts), strict=True))
    return pl.DataFrame(cells | {"n": counts[counts > 0]})


def population(chances, names="yp"):
    cells = dict(zip(names, np.nonzero(chances), strict=True))
    return pl.DataFrame(cells | {"w": chances[chances > 0]})


def weighed(cells, weight):
    """Counts in which each row weighs this much, and the options that read them."""
    n = pl.col("n")
    options = {"by": "trial", "count": "n", "weight": "weight", "confidence": 0.95}
    return cells.with_columns(weight=n * weight, weight_sq=n * weight**2), options


def trial_of(rows, trials):
    return np.repeat(np.arange(trials), rows)
