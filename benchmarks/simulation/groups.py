"""Gaps between groups, where the groups that are compared are picked from the data."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl

from benchmarks.simulation.harness import alarms, counted, coverage, family, holm_alarms, trial_of
from benchmarks.simulation.labels import confusions
from benchmarks.simulation.scores import calibrated


def grouped(sizes, recalls, fprs, rng, trials):
    """Counts for groups of these sizes, in which half the rows are positive."""
    chances = np.column_stack([1 - fprs, fprs, 1 - recalls, recalls]) / 2
    counts = rng.multinomial(sizes, chances, (trials, len(sizes))).reshape(trials, -1, 2, 2)
    cells = dict(zip(["trial", "g", "y", "p"], np.nonzero(counts), strict=True))
    return pl.DataFrame(cells | {"n": counts[counts > 0]})


OPTIONS = {"groups": "g", "by": "trial", "count": "n"}


@family
def highest_reference():
    def run(groups, rows, rate, rng, trials):
        rates = np.full(groups, rate)
        cells = grouped(np.full(groups, rows), rates, rates, rng, trials)
        found = cells.clf.fairness(None, "p", reference="highest", **OPTIONS)
        yield holm_alarms("p_adjusted", found)
        yield alarms("ratio_high under 0.8", found, pl.col("ratio_high") < 0.8)
        yield alarms("ratio_high under 1", found, pl.col("ratio_high") < 1)

    for groups, (rows, rate) in product([2, 5, 20, 50], [(100, 0.1), (30, 0.3), (2000, 0.5)]):
        yield f"{groups} groups of {rows}, rate {rate}", partial(run, groups, rows, rate)


@family
def widest_gaps():
    def run(sizes, gap, rng, trials):
        recalls, fprs = np.linspace(0.8, 0.8 - gap, len(sizes)), np.full(len(sizes), 0.2)
        found = grouped(sizes, recalls, fprs, rng, trials).clf.disparity("y", "p", **OPTIONS)
        rates = (recalls + fprs) / 2
        for name, difference, ratio in [
            ("demographic_parity", gap / 2, rates[-1] / rates[0]),
            ("equalized_odds", gap, recalls[-1] / recalls[0]),
        ]:
            rows = found.filter(criterion=name)
            yield from coverage(rows, "difference", difference, what=f"{name} difference")
            yield from coverage(rows, "ratio", ratio, what=f"{name} ratio")

    shapes = {
        "six groups of 30 to 5,000": np.array([30, 100, 300, 1000, 2000, 5000]),
        "two groups of 200": np.full(2, 200),
        "50 groups of 100": np.full(50, 100),
        "ten groups of 2,000": np.full(10, 2000),
    }
    for (name, sizes), gap in product(shapes.items(), [0, 0.2]):
        yield f"{name}, gap {gap}", partial(run, sizes, gap)


@family
def equal_groups():
    def run(shares, reference, rng, trials):
        df = calibrated(0.3, 1.5, 1, rng, 600, trials)
        df = df.with_columns(
            g=rng.choice(len(shares), len(df), p=shares), trial=trial_of(600, trials)
        )
        metrics = ["mcc", "f1_macro", "roc_auc", "average_precision", "brier", "ece"]
        options = {"groups": "g", "by": "trial", "metrics": metrics, "reference": reference}
        found = df.clf.fairness("y", pl.col("s") >= 0.5, y_score="s", **options)
        for name in metrics:
            yield holm_alarms(name, found.filter(metric=name))

    for shares, reference in product([(0.5, 0.5), (0.8, 0.15, 0.05)], ["largest", "overall"]):
        yield f"shares {shares}, against {reference}", partial(run, shares, reference)

    def long_tail(classes, rows, is_listed, rng, trials):
        chances = confusions(1 / np.arange(1, classes + 1), np.linspace(0.92, 0.5, classes))
        groups = [counted(chances, "yp", n, rng, trials).with_columns(g=n) for n in (2000, rows)]
        labels = range(classes) if is_listed else None
        found = pl.concat(groups).clf.fairness(
            "y", "p", metrics="f1_macro", labels=labels, **OPTIONS
        )
        yield holm_alarms("f1_macro", found)

    for (classes, rows), is_listed in product([(20, 30), (100, 100)], [False, True]):
        name = f"{classes} Zipf classes{', listed' * is_listed}, {rows} rows against 2,000"
        yield name, partial(long_tail, classes, rows, is_listed)

    def weighted(spread, reference, rng, trials):
        group = np.tile(np.repeat([0, 1, 2, 3], [500, 200, 100, 40]), trials)
        columns = {"p": rng.random(len(group)) < 0.1, "w": rng.lognormal(0, spread, len(group))}
        df = pl.DataFrame(columns | {"g": group, "trial": trial_of(840, trials)})
        found = df.clf.fairness(None, "p", groups="g", by="trial", weight="w", reference=reference)
        yield holm_alarms("selection_rate", found)
        rows = found.filter(g=0 if reference == "overall" else 2)
        yield from coverage(rows, "difference", 0)
        yield from coverage(rows, "ratio", 1)

    for spread, reference in product([1, 1.5], ["largest", "overall"]):
        name = f"lognormal weights of spread {spread}, against {reference}"
        yield name, partial(weighted, spread, reference)
