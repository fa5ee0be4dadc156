"""Label metrics on independent rows: equal classes, long tails, few positives and weights."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl

from benchmarks.simulation import rivals
from benchmarks.simulation.harness import (
    alarms,
    as_cells,
    by_trial,
    counted,
    coverage,
    drawn,
    family,
    population,
    power,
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


def rival(name, counts):
    """The published interval on confusion matrices, if there is one. Class 1 is the positive."""
    n, tp = counts.sum(axis=(1, 2)), counts[:, 1, 1]
    fp, fn = counts[:, :, 1].sum(axis=1) - tp, counts[:, 1].sum(axis=1) - tp
    tn = n - tp - fp - fn
    methods = {name: partial(rivals.jackknife_macro, name, counts) for name in rivals.MACRO} | {
        "accuracy": partial(rivals.wilson, np.einsum("tii->t", counts), n),
        "precision": partial(rivals.wilson, tp, tp + fp),
        "recall": partial(rivals.wilson, tp, tp + fn),
        "lr_positive": partial(rivals.koopman, tp, tp + fn, fp, fp + tn),
        "lr_negative": partial(rivals.koopman, fn, tp + fn, tn, fp + tn),
        "diagnostic_odds_ratio": partial(rivals.woolf, tp, fp, fn, tn),
        "youden": partial(rivals.newcombe, tp, tp + fn, fp, fp + tn),
        "mcc": partial(rivals.fisher_z_mcc, counts),
    }
    return methods[name]() if name in methods else None


def weighted_rival(name, counts, weights):
    """Korn and Graubard's interval, where the rows of each cell have one weight."""
    cells = {
        "accuracy": ([[1, 0], [0, 1]], [[1, 1], [1, 1]]),
        "recall": ([[0, 0], [0, 1]], [[0, 0], [1, 1]]),
        "precision": ([[0, 0], [0, 1]], [[0, 1], [0, 1]]),
    }
    if name not in cells:
        return None
    is_hit, is_counted = map(np.array, cells[name])
    n, hits, total = (
        (counts * x).sum(axis=(1, 2)) for x in (is_counted, is_hit * weights, is_counted * weights)
    )
    errors = weights * is_counted * (is_hit - (hits / total)[:, None, None])
    variance = (counts * errors**2).sum(axis=(1, 2)) / total**2 * n / (n - 1)
    return rivals.korn_graubard(hits / total, variance, n - 1, n)


def covered(chances, rows, metrics, rng, trials, weight=None):
    options = {"metrics": metrics, "positive": 1}
    people, counts = population(chances), drawn(chances, rows, rng, trials)
    cells, more = as_cells(counts, "yp"), {"by": "trial", "count": "n"}
    if weight is not None:
        weights = people.select(weight).to_numpy().reshape(2, 2)
        people, (cells, more) = people.with_columns(pl.col("w") * weight), weighed(cells, weight)
    truth = people.clf.summary("y", "p", weight="w", **options)
    found = cells.clf.summary("y", "p", **options, **more | {"confidence": 0.95})
    for name in metrics:
        # F2 rests on the misses of its one class.
        errors = chances[1].sum() - chances[1, 1] if name == "f2" else 1 - chances.trace()
        is_sparse = rows * min(chances.sum(axis=1).min(), errors) < 5
        theirs = rival(name, counts) if weight is None else weighted_rival(name, counts, weights)
        yield from coverage(found, name, truth[name].item(), is_sparse=is_sparse, rival=theirs)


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

    def excludes_one(rng, trials):
        tp, fp = rng.binomial(100, [[0.9], [0.05]], (2, trials))
        counts = np.array([[100 - fp, fp], [100 - tp, tp]]).transpose(2, 0, 1)
        options = {"by": "trial", "count": "n", "confidence": 0.95}
        found = as_cells(counts, "yp").clf.summary("y", "p", metrics=metrics, **options)
        for name, truth in [("lr_positive", 18), ("diagnostic_odds_ratio", 171)]:
            yield from coverage(found, name, truth, rival=rival(name, counts))
            yield f"{name}: power", (found[f"{name}_low"] > 1).mean(), {"least": 0.95}

    yield "100 positives and 100 negatives", excludes_one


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
        y, p, w = by_trial(df, trials, "y", "p", "w")
        theirs = {"accuracy": rivals.korn_graubard(*rivals.cr2(w * (y == p), w), rows)}
        names = {"accuracy": 0.9, "recall": 0.9, "balanced_accuracy": 0.9}
        found = df.clf.summary(
            "y", "p", by="trial", weight="w", metrics=list(names), confidence=0.95
        )
        for name, value in names.items():
            yield from coverage(found, name, value, rival=theirs.get(name))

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

    def few_disagreements(rng, trials):
        """Of 200 rows, the candidate is expected to lose three positives and gain half a one."""
        chances = np.array([[[110, 0], [0, 10]], [[8, 0.5], [3, 68.5]]])
        found = counted(chances, "yab", 200, rng, trials).clf.compare(
            "y", "a", "b", by="trial", count="n", metrics="f1"
        )
        yield from coverage(found, "difference", 138 / 159 - 143 / 161.5, is_sparse=True, what="f1")

    yield "few disagreements", few_disagreements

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


@rivals.quiet
def _of_matrices(name, counts):
    tp, t, q = np.einsum("tii->ti", counts), counts.sum(axis=2), counts.sum(axis=1)
    n, f1 = t.sum(axis=1), np.nan_to_num(2 * tp / (t + q))
    by_chance, spreads = (t * q).sum(axis=1), [n**2 - (x**2).sum(axis=1) for x in (t, q)]
    mcc = (n * tp.sum(axis=1) - by_chance) / np.sqrt(np.prod(spreads, axis=0))
    values = {
        "precision": tp[:, 1] / q[:, 1],
        "f1": f1[:, 1],
        "f1_macro": f1.sum(axis=1) / (t + q > 0).sum(axis=1),
    }
    return (values | {"mcc": mcc})[name]


@family
def better_models():
    def run(shares, rows, accuracy, gain, rng, trials):
        def tests(name, is_null):
            a, b = (
                confusions(shares, np.full(len(shares), accuracy + more)) / shares[:, None]
                for more in (0, gain * (not is_null))
            )
            # Half the time the candidate gives the baseline's answer.
            chances = (
                shares[:, None, None]
                * a[:, :, None]
                * (np.eye(len(shares)) + b[:, None, :] / b.sum(axis=1)[:, None, None])
            )
            counts = drawn(chances, rows, rng, trials)
            options = {"by": "trial", "count": "n", "metrics": name, "positive": 1}
            ours = as_cells(counts, "yab").clf.compare("y", "a", "b", **options)["p_value"]
            if name == "accuracy":
                both, first, second = (np.einsum(f"t{x}->t", counts) for x in ("iii", "iij", "iji"))
                return ours, rivals.mcnemar(first - both, second - both)
            return ours, rivals.jackknife_test(
                lambda x: _of_matrices(name, x.sum(axis=2)) - _of_matrices(name, x.sum(axis=3)),
                counts,
            )

        for name in ("accuracy", "precision", "f1", "f1_macro", "mcc"):
            yield from power(name, partial(tests, name))

    for shares, (rows, gain) in product(
        [(0.5, 0.5), (0.9, 0.1), (0.6, 0.3, 0.1)], [(100, 0.16), (1000, 0.05)]
    ):
        yield f"shares {shares}, {rows} rows", partial(run, np.array(shares), rows, 0.8, gain)
    shares = 1 / np.arange(1, 9) ** 1.5
    yield "8 long-tailed classes, 150 rows", partial(run, shares / shares.sum(), 150, 0.7, 0.25)
