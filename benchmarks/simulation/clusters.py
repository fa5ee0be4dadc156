"""Rows that come in clusters, whose errors go together."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

from benchmarks.simulation.harness import alarms, coverage, family, holm_alarms, population
from benchmarks.simulation.labels import confusions

OPTIONS = {"by": "trial", "cluster": "c", "confidence": 0.95}


def sizes_of(clusters, size, is_unequal, rng):
    """Unequal sizes are lognormal, with about the same mean."""
    sizes = size * rng.lognormal(-0.5, 1, clusters) if is_unequal else np.full(clusters, size)
    return np.ceil(sizes).astype(int)


def rates_of(clusters, rate, correlation, rng):
    """A rate for each cluster, which gives two of its rows this correlation."""
    if not correlation:
        return np.full(clusters, rate)
    return rng.beta(rate * (1 / correlation - 1), (1 - rate) * (1 / correlation - 1), clusters)


def clustered(clusters, size, is_unequal, correlation, error, rng, trials):
    """Counts by cluster, with 40% positives."""
    total = clusters * trials
    wrong = rates_of(total, error, correlation, rng)[:, None]
    chances = np.hstack([0.6 * (1 - wrong), 0.6 * wrong, 0.4 * wrong, 0.4 * (1 - wrong)])
    counts = rng.multinomial(sizes_of(total, size, is_unequal, rng), chances)
    counts = counts.reshape(trials, clusters, 2, 2)
    cells = dict(zip(["trial", "c", "y", "p"], np.nonzero(counts), strict=True))
    return pl.DataFrame(cells | {"n": counts[counts > 0]})


def _name(clusters, size, is_unequal, correlation):
    return f"{clusters} clusters of {'about ' * is_unequal}{size}, correlation {correlation}"


@family
def cluster_labels():
    def run(shape, error, rng, trials):
        cells = clustered(*shape, error, rng, trials)
        tp, fp, fn, tn = 0.4 * (1 - error), 0.6 * error, 0.4 * error, 0.6 * (1 - error)
        truths = {"accuracy": 1 - error, "f1": 2 * tp / (2 * tp + fp + fn)}
        truths["mcc"] = (tp * tn - fp * fn) / np.sqrt(0.24 * (tp + fp) * (tn + fn))
        truths["f1_macro"] = (truths["f1"] + 2 * tn / (2 * tn + fp + fn)) / 2
        names = list(truths)[: 1 if shape[0] > 1000 else 4]
        found = cells.clf.summary("y", "p", count="n", metrics=names, **OPTIONS)
        is_sparse = shape[0] * shape[1] * error < 5
        for name in names:
            yield from coverage(found, name, truths[name], is_sparse=is_sparse)
        if not shape[-1] and shape[0] >= 100:
            plain = cells.clf.summary(
                "y", "p", count="n", metrics=names, by="trial", confidence=0.95
            )
            for name in names:
                widths = [(t[f"{name}_high"] - t[f"{name}_low"]).median() for t in (found, plain)]
                yield f"{name}: width over that without", widths[0] / widths[1], {"most": 1.15}

    shapes = [*product([10, 30, 100], [20], [False, True], [0, 0.1, 0.3, 0.5])]
    shapes += [
        (1000, 20, True, 0.3),
        (1000, 5, True, 0),
        (100, 3, True, 0.5),
        (30, 200, True, 0.05),
    ]
    for shape, error in product(shapes, [0.15, 0.03]):
        yield f"{_name(*shape)}, errors {error}", partial(run, shape, error)
    yield f"{_name(10_000, 5, True, 0.3)}, errors 0.15", partial(run, (10_000, 5, True, 0.3), 0.15)


@family
def cluster_tails():
    def run(classes, clusters, size, rng, trials):
        """All the rows of a cluster have one true class, as the frames of a video do."""
        shares, recalls = 1 / np.arange(1, classes + 1), np.linspace(0.92, 0.5, classes)
        shares, total = shares / shares.sum(), clusters * trials
        y = np.repeat(rng.choice(classes, total, p=shares), size)
        luck = np.where(
            rng.random(len(y)) < 0.6, np.repeat(rng.random(total), size), rng.random(len(y))
        )
        p = np.where(luck < recalls[y], y, (y + rng.integers(1, classes, len(y))) % classes)
        cluster = np.repeat(np.arange(total), size)
        df = pl.DataFrame({"trial": cluster // clusters, "c": cluster % clusters, "y": y, "p": p})
        names = ["f1_macro", "precision_macro", "balanced_accuracy"]
        people = population(confusions(shares, recalls))
        truth = people.clf.summary("y", "p", weight="w", metrics=names)
        found = df.clf.summary("y", "p", metrics=names, **OPTIONS)
        for name in names:
            yield from coverage(found, name, truth[name].item())

    for shape in [(50, 200, 5), (20, 100, 10), (100, 1000, 3)]:
        yield "{} Zipf classes, {} clusters of {}".format(*shape), partial(run, *shape)


def scored(clusters, size, is_unequal, correlation, rng, trials, *, has_one_class=False):
    """Rows of two equal models. Each cluster is easy or hard, and favours one of them."""
    sizes = sizes_of(clusters * trials, size, is_unequal, rng)
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    y = (rng.random(len(sizes))[cluster] if has_one_class else rng.random(len(cluster))) < 0.3

    def noise():
        shared = rng.normal(size=len(sizes))[cluster]
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=len(y))

    common = noise()
    a, b = (expit((2 * y - 1) * (0.9 + (common + noise()) / 2**0.5)) for _ in "ab")
    columns = {"trial": cluster // clusters, "c": cluster % clusters, "y": y, "a": a, "b": b}
    return pl.DataFrame(columns)


@family
def cluster_scores():
    def run(shape, has_one_class, rng, trials):
        df = scored(*shape, rng, trials, has_one_class=has_one_class)
        metrics = ["roc_auc", "average_precision", "log_loss", "brier"]
        many = scored(500_000, 1, False, 0, rng, 1)
        truth = many.clf.score_summary("y", "a", metrics=metrics).row(0, named=True)
        truth["roc_auc"] = ndtr(1.8 / 2**0.5)
        found = df.clf.score_summary("y", "a", metrics=metrics, **OPTIONS)
        for name in metrics:
            yield from coverage(found, name, truth[name])
        tested = df.clf.compare("y", "a", "b", metrics=["roc_auc", "brier"], **OPTIONS)
        for name in ("roc_auc", "brier"):
            yield alarms(f"paired {name}", tested.filter(metric=name), pl.col("p_value") < 0.05)

    shapes = [(10, 20, True, 0.3), (30, 10, False, 0.5), (100, 5, True, 0.3), (100, 5, True, 0)]
    for shape, has_one_class in product(shapes, [False, True]):
        name = _name(*shape) + ", one class each" * has_one_class
        yield name, partial(run, shape, has_one_class)


@family
def cluster_tests():
    def run(shape, rng, trials):
        df = scored(*shape, rng, trials).with_columns(pl.col("a", "b") >= 0.5)
        names = ["accuracy", "f1", "mcc"]
        tested = df.clf.compare("y", "a", "b", metrics=names, **OPTIONS)
        for name in names:
            yield alarms(f"compare {name}", tested.filter(metric=name), pl.col("p_value") < 0.05)
        for where, group in {"between": pl.col("c") % 2, "within": pl.row_index() % 2}.items():
            options = {"groups": "g", "metrics": names, **OPTIONS}
            found = df.with_columns(g=group).clf.fairness("y", "a", **options)
            for name in names:
                rows = found.filter(metric=name, is_reference=False)
                yield holm_alarms(f"fairness {where} clusters, {name}", rows)
            rows = found.filter(metric="accuracy", is_reference=False)
            yield from coverage(rows, "difference", 0, what=f"fairness {where} clusters")

    shapes = [*product([10, 30], [20], [False, True], [0.1, 0.5]), (100, 10, True, 0.3)]
    for shape in shapes:
        yield _name(*shape), partial(run, shape)

    def one_sided(shape, rng, trials):
        sizes = sizes_of(shape[0] * trials, *shape[1:3], rng)
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        rates = {"a": rates_of(len(sizes), 0.1, shape[3], rng)[cluster], "b": 0.1}
        right = {name: rng.random(len(cluster)) > rate for name, rate in rates.items()}
        df = pl.DataFrame(
            right | {"trial": cluster // shape[0], "c": cluster % shape[0], "y": True}
        )
        yield alarms("compare", df.clf.compare("y", "a", "b", **OPTIONS), pl.col("p_value") < 0.05)

    for shape in [
        (10, 20, False, 0.5),
        (30, 20, True, 0.3),
        (30, 20, True, 0.5),
        (100, 20, True, 0.5),
    ]:
        yield f"{_name(*shape)}, in one model only", partial(one_sided, shape)


@family
def needless_clusters():
    def run(clusters, prevalence, rng, trials):
        sizes = sizes_of(clusters * trials, 10, True, rng)
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        y = rng.random(len(cluster)) < prevalence
        columns = {"trial": cluster // clusters, "c": cluster % clusters, "y": y}
        df = pl.DataFrame(columns | {"s": expit(2.6 * y + rng.normal(size=len(y)) - 1.6)})
        names = ["mcc", "balanced_accuracy", "roc_auc", "average_precision", "log_loss"]
        options = {"y_pred": pl.col("s") >= 0.5, "y_score": "s", "metrics": names, **OPTIONS}
        tables = df.clf.summary("y", **options), df.clf.summary("y", **options | {"cluster": None})
        for name in names:
            widths = [(t[f"{name}_high"] - t[f"{name}_low"]).median() for t in tables]
            yield f"{name}: width over that without", widths[0] / widths[1], {"most": 1.15}

    for clusters, prevalence in [(100, 0.05), (100, 0.3), (300, 0.02)]:
        yield f"{clusters} clusters, prevalence {prevalence}", partial(run, clusters, prevalence)
