"""`worst_slices`, on noise and on a planted slice. A search is slow, so it gets fewer tables."""

from functools import partial
from itertools import combinations, product

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.simulation import rivals
from benchmarks.simulation.clusters import rates_of, sizes_of
from benchmarks.simulation.harness import family
from benchmarks.simulation.scores import losses

FEATURES = {"f0": 5, "f1": 10, "f2": 3, "f3": 8}


def table(rng, clusters, size=1, correlation=0, *, is_unequal=False, level="cluster", times=1):
    """The 2% of rows with f0 = 0 and f1 = 0 err `times` as often, or have uninformed scores."""
    cluster = np.repeat(np.arange(clusters), sizes_of(clusters, size, is_unequal, rng))
    rows = np.arange(len(cluster))
    owners = {"cluster": [cluster] * 4, "row": [rows] * 4, "both": [cluster, rows] * 2}[level]
    pairs = zip(FEATURES.items(), owners, strict=True)
    features = {name: rng.integers(0, k, owner[-1] + 1)[owner] for (name, k), owner in pairs}
    inside = (features["f0"] == 0) & (features["f1"] == 0)
    usual, planted = (rates_of(clusters, 0.1 * t, correlation, rng)[cluster] for t in (1, times))
    y, wrong = (
        rng.random(len(cluster)) < 0.5,
        rng.random(len(cluster)) < np.where(inside, planted, usual),
    )
    score = expit(2 * (y ^ wrong) - 1 + rng.normal(size=len(y)) / 2)
    df = pl.DataFrame(features).with_columns(pl.col("f0", "f2").cast(pl.String))
    return df.with_columns(y=y, p=y ^ wrong, s=score, c=cluster, w=1 + 2 * wrong, inside=inside)


def search(df, **options):
    return df.clf.worst_slices("y", "p", y_score="s", features=list(FEATURES), **options)


def is_first(df, found):
    first = [df.select(pl.sql_expr(name)).to_series() for name in found["slice"][:1]]
    return any((rows == df["inside"]).all() for rows in first)


@family
def searches_in_noise():
    def run(draw, options, rng, trials):
        raised = [search(draw(rng), **options).height > 0 for _ in range(trials // 5)]
        yield f"{options.get('metric', 'accuracy')}: false alarms", np.mean(raised), {"most": 0.05}

    for metric in ("accuracy", "f1_macro", "roc_auc", "log_loss", "ece"):
        yield (
            f"3,000 rows, {metric}",
            partial(run, partial(table, clusters=3000), {"metric": metric}),
        )
    yield "errors weighted × 3", partial(run, partial(table, clusters=3000), {"weight": "w"})
    weighted = {"weight": (pl.row_index() % 30 + 1) ** 2 * pl.col("w"), "metric": "log_loss"}
    yield "uneven weights, log_loss", partial(run, partial(table, clusters=3000), weighted)
    mixed = partial(table, clusters=100, size=20, correlation=0.3, is_unequal=True, level="both")
    yield (
        "100 clusters of about 20, features of clusters and rows",
        partial(run, mixed, {"cluster": "c"}),
    )

    def crossed(rng):
        """Two features describe the items, and two the readers."""
        item, reader = np.indices((100, 30)).reshape(2, -1)
        odds = -2.3 + rng.normal(0, 0.7, 100)[item] + rng.normal(0, 0.5, 30)[reader]
        owners = zip(FEATURES.items(), [item, reader] * 2, strict=True)
        features = {name: rng.integers(0, k, 100)[owner] for (name, k), owner in owners}
        outcome = {"y": True, "p": rng.random(3000) > expit(odds), "s": 0.5}
        return pl.DataFrame(features | outcome | {"item": item, "reader": reader})

    yield "100 items × 30 readers", partial(run, crossed, {"cluster": ["item", "reader"]})
    for clusters, correlation, is_unequal, metric in [
        (100, 0.1, False, "accuracy"),
        (30, 0.5, True, "accuracy"),
        (500, 0.3, True, "accuracy"),
        (200, 0.3, True, "roc_auc"),
    ]:
        shape = {"clusters": clusters, "size": 20, "correlation": correlation}
        name = f"{clusters} clusters of {'about ' * is_unequal}20, correlation {correlation}"
        draw = partial(table, **shape, is_unequal=is_unequal)
        yield name, partial(run, draw, {"cluster": "c", "metric": metric})


@family
def planted_slices():
    def run(draw, options, rng, trials):
        tables = (draw(rng) for _ in range(trials // 10))
        first = [is_first(df, search(df, **options)) for df in tables]
        yield f"{options.get('metric', 'accuracy')}: found first", np.mean(first), {"least": 0.95}

    for metric in ("accuracy", "f1_macro", "roc_auc"):
        draw = partial(table, clusters=50_000, times=3)
        yield f"50,000 rows, {metric}", partial(run, draw, {"metric": metric})
    for level, correlation in [("cluster", 0.1), ("row", 0.3)]:
        draw = partial(table, clusters=2500, size=20, correlation=correlation, level=level, times=3)
        name = f"2,500 clusters of 20, correlation {correlation}, features of each {level}"
        yield name, partial(run, draw, {"cluster": "c"})

    shape = {"size": 100, "correlation": 0.3, "is_unequal": True, "level": "row", "times": 3}
    draw = partial(table, clusters=500, **shape)
    name = "500 clusters of about 100, correlation 0.3, features of each row, roc_auc"
    yield name, partial(run, draw, {"cluster": "c", "metric": "roc_auc"})

    def rare_class(rng):
        df = table(rng, 50_000)
        y = pl.when("inside").then(pl.Series(rng.random(len(df)) < 0.05)).otherwise("y")
        return df.with_columns(y=y, p=y ^ (pl.col("y") != pl.col("p")))

    yield (
        "a slice that differs in prevalence alone",
        partial(run, rare_class, {"metric": "f1_macro"}),
    )


def every_slice(df):
    """The sets that the search tries: each value of text, each run of numbers, and their pairs."""
    conditions = []
    for name, size in FEATURES.items():
        runs = [(a, b) for a in range(size) for b in range(a, size) if b - a < size - 1]
        runs = [(a, b) for a, b in runs if a == b or df[name].dtype.is_numeric()]
        values = df[name].cast(int).to_numpy()
        conditions.append([(a <= values) & (values <= b) for a, b in runs])
    pairs = [a & b for two in combinations(conditions, 2) for a, b in product(*two)]
    masks = np.array([mask for each in conditions for mask in each] + pairs)
    return masks[masks.sum(axis=1) >= 30]


@family
def faint_slices():
    def run(metric, times, rng, trials):
        """A search succeeds if a finding is twice as rich in planted rows as the table is."""
        successes = []
        for _ in range(trials // 5):
            df = table(rng, 3000, times=times)
            y, p, s, inside = (df[name].to_numpy() for name in ("y", "p", "s", "inside"))
            harm = losses(metric, y, s) if metric == "log_loss" else 1.0 * (y != p)
            harm = -rivals.placements(y[None], s[None])[1][0] if metric == "roc_auc" else harm
            masks, names = every_slice(df), search(df, metric=metric)["slice"]
            ours = [df.select(pl.sql_expr(name)).to_series().to_numpy() for name in names]
            findings = ours, masks[rivals.max_t(harm, masks, rng)]
            successes.append(
                [any(inside[m].mean() > 2 * inside.mean() for m in each) for each in findings]
            )
        ours, theirs = np.mean(successes, axis=0)
        yield f"{metric}: power", ours, {}
        yield f"{metric}: power below max-T's", theirs - ours, {"least": -1, "most": 0.15}

    for metric in ("accuracy", "log_loss", "roc_auc"):
        yield f"60 of 3,000 rows, {metric}", partial(run, metric, 3.3)
