"""Label metrics on independent rows: equal classes, long tails, few positives and weights."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl

from benchmarks.simulation.harness import (
    alarms,
    counted,
    coverage,
    family,
    population,
    trial_of,
    weighed,
)

EVERY_KIND = """accuracy precision recall f1 f2 lift f1_macro precision_macro f1_weighted
balanced_accuracy mcc kappa kappa_quadratic""".split()  # noqa: SIM905
y, p = pl.col("y"), pl.col("p")


def confusions(shares, recalls, by_share=False):
    """Cell probabilities. Errors go evenly to the other classes, or by their shares."""
    others = (1 - np.eye(len(shares))) * (shares if by_share else 1)
    wrong = (1 - recalls)[:, None] * others / others.sum(axis=1, keepdims=True)
    return shares[:, None] / shares.sum() * (np.diag(recalls) + wrong)


def binary(prevalence, recall, specificity):
    return confusions(np.array([1 - prevalence, prevalence]), np.array([specificity, recall]))


def covered(chances, rows, metrics, rng, trials, weight=None):
    options = {"metrics": metrics, "positive": 1}
    people = population(chances)
    cells, more = counted(chances, "yp", rows, rng, trials), {"by": "trial", "count": "n"}
    if weight is not None:
        people, (cells, more) = people.with_columns(pl.col("w") * weight), weighed(cells, weight)
    truth = people.clf.summary("y", "p", weight="w", **options)
    found = cells.clf.summary("y", "p", **options, **more | {"confidence": 0.95})
    is_sparse = rows * min(chances.sum(axis=1).min(), 1 - chances.trace()) < 5
    for name in metrics:
        yield from coverage(found, name, truth[name].item(), is_sparse=is_sparse)


@family
def equal_classes():
    sizes = product([30, 100, 300, 1000, 10_000], [0.6, 0.8, 0.9, 0.97, 0.99], [2, 3, 5, 10])
    for rows, accuracy, classes in sizes:
        if rows / classes >= 10:
            chances = confusions(np.ones(classes), np.full(classes, accuracy))
            name = f"{rows} rows, accuracy {accuracy}, {classes} classes"
            yield name, partial(covered, chances, rows, EVERY_KIND)


@family
def long_tails():
    metrics = ["f1_macro", "precision_macro", "balanced_accuracy", "f1_weighted", "mcc"]
    sizes = [(20, 200), (50, 1000), (100, 1000), (100, 10_000), (10, 100), (30, 3000)]
    for (classes, rows), by_share in product(sizes, [True, False]):
        shares, recalls = 1 / np.arange(1, classes + 1), np.linspace(0.92, 0.5, classes)
        name = f"{classes} Zipf classes, {rows} rows, errors {'by share' if by_share else 'even'}"
        yield name, partial(covered, confusions(shares, recalls, by_share), rows, metrics)


@family
def ratios():
    metrics = ["lr_positive", "lr_negative", "diagnostic_odds_ratio", "youden"]
    for rows, (recall, specificity) in product([100, 300, 3000], [(0.7, 0.7), (0.9, 0.95)]):
        name = f"{rows} rows, recall {recall}, specificity {specificity}"
        yield name, partial(covered, binary(0.3, recall, specificity), rows, metrics)


@family
def few_positives():
    metrics = ["balanced_accuracy", "mcc", "kappa", "f2", "f1_macro", "lr_positive", "youden"]
    for positives, recall in product([5, 10, 20], [0.6, 0.85]):
        chances = binary(positives / 500, recall, 0.95)
        yield f"{positives} positives, recall {recall}", partial(covered, chances, 500, metrics)


@family
def multilabel():
    def run(labels, rows, rng, trials):
        shares, recalls = 0.4 / np.arange(1, labels + 1), np.linspace(0.92, 0.5, labels)
        alarms = 0.2 * shares / (1 - shares)
        truth = rng.random((trials * rows, labels)) < shares
        said = rng.random(truth.shape) < np.where(truth, recalls, alarms)
        lists = {"y": truth, "p": said}
        df = pl.DataFrame(lists | {"trial": trial_of(rows, trials)})
        names = {"f1_macro": (2 * recalls / (1.2 + recalls)).mean()}
        names["f1_micro"] = 2 * (shares @ recalls) / (shares @ (1.2 + recalls))
        names["hamming_loss"] = (shares * (1.2 - recalls)).mean()
        found = df.clf.summary("y", "p", by="trial", metrics=list(names), confidence=0.95)
        for name, value in names.items():
            yield from coverage(found, name, value, is_sparse=rows * shares[-1] < 5)

    for labels, rows in [(20, 100), (50, 200), (10, 300)]:
        yield f"{labels} labels, {rows} rows", partial(run, labels, rows)


@family
def weights():
    def times(condition, factor):
        return pl.when(condition).then(factor).otherwise(1.0)

    for rows, accuracy, factor in [(300, 0.9, 3), (2000, 0.95, 3), (200, 0.8, 10), (300, 0.8, 0.2)]:
        chances, metrics = binary(0.4, accuracy, accuracy), ["accuracy", "recall", "f1", "mcc"]
        run = partial(covered, chances, rows, metrics, weight=times(y != p, factor))
        yield f"errors weighted × {factor}, {rows} rows", run
    metrics = ["precision", "recall", "accuracy", "f1", "mcc"]
    for expected in (1, 4, 20):
        # One negative in 500 was kept, or else one predicted negative in 500 was checked.
        run = partial(covered, binary(0.5, 0.8, 1 - expected / 500), 1000, metrics)
        yield f"case-control, {expected} false positives", partial(run, weight=times(y == 0, 500))
        run = partial(covered, binary(0.5, 0.8, 1 - expected / 500).T, 1000, metrics)
        yield f"checked by prediction, {expected} misses", partial(run, weight=times(p == 0, 500))

    def lognormal(rows, spread, rng, trials):
        size = rows * trials
        truth = rng.random(size) < 0.3
        columns = {
            "y": truth,
            "p": truth ^ (rng.random(size) < 0.1),
            "trial": trial_of(rows, trials),
        }
        df = pl.DataFrame(columns | {"w": rng.lognormal(0, spread, size)})
        names = {"accuracy": 0.9, "recall": 0.9, "balanced_accuracy": 0.9}
        found = df.clf.summary(
            "y", "p", by="trial", weight="w", metrics=list(names), confidence=0.95
        )
        for name, value in names.items():
            yield from coverage(found, name, value)

    for rows, spread in [(200, 1), (1000, 1.5)]:
        yield f"lognormal weights of spread {spread}, {rows} rows", partial(lognormal, rows, spread)


@family
def equal_models():
    def run(rows, accuracy, classes, rng, trials):
        given = confusions(np.ones(classes), np.full(classes, accuracy)) * classes
        # Half the time the models give one answer, and otherwise independent ones.
        pairs = given[:, :, None] * np.eye(classes) + given[:, :, None] * given[:, None, :]
        cells = counted(pairs, "yab", rows, rng, trials)
        metrics = ["accuracy", "precision", "f1_macro", "mcc"]
        found = cells.clf.compare("y", "a", "b", by="trial", count="n", metrics=metrics, positive=1)
        for name in metrics:
            yield alarms(name, found.filter(metric=name), pl.col("p_value") < 0.05)

    for rows, accuracy, classes in product([30, 300, 3000], [0.6, 0.9, 0.97], [2, 3]):
        name = f"{rows} rows, accuracy {accuracy}, {classes} classes"
        yield name, partial(run, rows, accuracy, classes)

    def rare_gains(gains, factor, rng, trials):
        chances = np.array([[100, gains], [gains * factor, 1900 - gains * (1 + factor)]])
        cells = counted(chances, "ab", 2000, rng, trials).with_columns(y=1)
        cells, options = weighed(cells, pl.when(a=0, b=1).then(factor).otherwise(1.0))
        yield alarms(
            "accuracy", cells.clf.compare("y", "a", "b", **options), pl.col("p_value") < 0.05
        )

    for gains, factor in [(4, 30), (8, 30), (5, 10)]:
        yield f"{gains} gains weighted × {factor}", partial(rare_gains, gains, factor)

    def heavy_stratum(gains, rng, trials):
        # One row in ten weighs 30. Those rarely gain, and the others lose as much in all.
        light, heavy = [[50, 0], [30 * gains, 1750 - 30 * gains]], [[0, gains], [0, 200 - gains]]
        cells = counted(np.array([light, heavy]), ["heavy", "a", "b"], 2000, rng, trials)
        cells, options = weighed(cells.with_columns(y=1), 1.0 + 29 * pl.col("heavy"))
        found = cells.clf.compare("y", "a", "b", **options)
        yield alarms("accuracy", found, pl.col("p_value") < 0.05)

    for gains in (1, 2):
        yield f"{gains} gains in a stratum weighted × 30", partial(heavy_stratum, gains)
