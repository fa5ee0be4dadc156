"""`worst_slices`, on noise and on a planted slice. A search is slow, so it gets fewer tables."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.simulation.clusters import rates_of, sizes_of
from benchmarks.simulation.harness import family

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
        yield f"{options.get('metric', 'accuracy')}: false alarms", np.mean(raised), {"most": 0.065}

    for metric in ("accuracy", "f1_macro", "roc_auc", "log_loss", "ece"):
        yield (
            f"3,000 rows, {metric}",
            partial(run, partial(table, clusters=3000), {"metric": metric}),
        )
    yield "errors weighted × 3", partial(run, partial(table, clusters=3000), {"weight": "w"})
    mixed = partial(table, clusters=100, size=20, correlation=0.3, is_unequal=True, level="both")
    yield (
        "100 clusters of about 20, features of clusters and rows",
        partial(run, mixed, {"cluster": "c"}),
    )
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
