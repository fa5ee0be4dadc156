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
    # One of the two that the manual states, which may miss.
    is_weak_spot: bool = False

    @property
    def is_met(self):
        return self.least <= self.value <= self.most

    @property
    def fails(self):
        return not (self.is_met or self.is_weak_spot)


def family(settings):
    """Register a generator of (name, run). `run(rng, trials)` yields (what, value, limits)."""
    FAMILIES[settings.__name__] = dict(settings())
    return settings


def measure(family, setting, trials):
    """Each setting has its own seed, so it gives the same figures alone as among the others."""
    found = FAMILIES[family][setting](np.random.default_rng([*setting.encode()]), trials)
    return [Figure(family, setting, what, float(value), **limits) for what, value, limits in found]


def coverage(table, name, truth, *, is_sparse=False, what=None, rival=None, most=1.1, **more):
    """How often the interval holds the truth, and its median width beside the rival's.

    `is_sparse` says that a class, or the errors of all clusters together, expect under five rows.
    `rival` has the limits that a published method gives on the same tables.
    """
    what, columns = what or name, table.select(name, f"{name}_low", f"{name}_high").to_numpy().T
    is_defined = ~np.isnan(columns).any(axis=0)
    value, *limits = columns[:, is_defined]

    def covered(low, high):
        return np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high))

    @np.errstate(divide="ignore")
    def width(low, high):
        is_ratio = name in ("lr_positive", "lr_negative", "diagnostic_odds_ratio")
        return np.nanmedian(np.log(high / low) if is_ratio else high - low)

    yield f"{what}: coverage", covered(*limits), {"least": 0.89 if is_sparse else 0.92, **more}
    if rival is not None and covered(*(theirs := np.array(rival)[:, is_defined])) >= 0.93:
        yield f"{what}: width over the rival's", width(*limits) / width(*theirs), {"most": most}
    if needed := 2 * np.quantile(np.abs(value - truth), 0.95):  # else nearly all are exact
        yield f"{what}: width over that needed", np.median(limits[1] - limits[0]) / needed, {}


def power(what, tests):
    """`tests(is_null)` draws tables, and gives our p-values on them and the rival's."""
    (alarms, their_alarms), (found, they_found) = (
        [np.mean(np.asarray(p, float) < 0.05) for p in tests(is_null)] for is_null in (True, False)
    )
    yield f"{what}: false alarms", alarms, {"most": 0.065}
    yield f"{what}: power", found, {}
    if their_alarms <= 0.065:
        yield f"{what}: power below the rival's", they_found - found, {"least": -1, "most": 0.05}


def alarms(what, table, condition, most=0.065, **more):
    """The share of the tables in which any row meets the condition."""
    raised = table.group_by("trial").agg(condition.fill_null(False).any().alias("raised"))
    return f"{what}: false alarms", raised["raised"].mean(), {"most": most, **more}


def holm_alarms(what, table):
    """Each table has its own Holm correction, which rejects if the least p does at 5% / tests."""
    return alarms(what, table, pl.col("p_value") * pl.col("p_value").count() < 0.05)


def drawn(chances, rows, rng, trials):
    """Counts drawn from these cell probabilities, shaped (trial, ...)."""
    counts = rng.multinomial(rows, chances.ravel() / chances.sum(), trials)
    return counts.reshape(trials, *chances.shape)


def as_cells(counts, names):
    cells = dict(zip(["trial", *names], np.nonzero(counts), strict=True))
    return pl.DataFrame(cells | {"n": counts[counts > 0]})


def counted(chances, names, rows, rng, trials):
    return as_cells(drawn(chances, rows, rng, trials), names)


def by_trial(df, trials, *names):
    """Columns of tables that all have as many rows, each shaped (trial, row)."""
    return [df[name].to_numpy().reshape(trials, -1) for name in names]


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
