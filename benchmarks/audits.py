"""Fairness and the slice search."""

import fairlearn.metrics
import polars as pl
from divexplorer import DivergenceExplorer
from sklearn.metrics import precision_score, recall_score
from sliceline import Slicefinder

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import case, race


@case
def fairness():
    df = data.predictions(1_000_000, classes=2)
    y, p, g = (df[name].to_numpy() for name in "ypg")
    rates = {
        "selection_rate": fairlearn.metrics.selection_rate,
        "recall": recall_score,
        "fpr": fairlearn.metrics.false_positive_rate,
        "precision": precision_score,
    }

    def peer():
        frame = fairlearn.metrics.MetricFrame(
            metrics=rates, y_true=y, y_pred=p, sensitive_features=g
        )
        return frame.by_group

    yield race(
        "Fairness with intervals, 1 million rows, 100 groups",
        lambda: df.clf.fairness("y", "p", groups="g"),
        {"fairlearn, no intervals": peer},
        agree=lambda ours, theirs: (ours["value"], theirs.to_numpy().ravel()),
        faster=300,
    )


@case
def worst_slices():
    df, features, _ = data.planted(1_000_000)
    codes = df.select(pl.col(features).rank("dense").cast(pl.Int64))
    wrong = (df["y"] != df["p"]).cast(pl.Float64)
    matrix, table = codes.to_numpy(), codes.with_columns(wrong=wrong).to_pandas()

    def sliceline():
        finder = Slicefinder(alpha=1, k=10, max_l=2, min_sup=1000, verbose=False)
        return finder.fit(matrix, wrong.to_numpy()).top_slices_statistics_[0]["slice_average_error"]

    def divexplorer():
        # It has no depth limit. This support keeps the planted slice and few deeper ones.
        found = DivergenceExplorer(table).get_pattern_divergence(0.019, ["wrong"])
        return found[found["length"] <= 2]["wrong"].max()

    yield race(
        "Worst slices, 1 million rows, 12 features, depth 2",
        lambda: df.clf.worst_slices("y", "p", features=features),
        {"sliceline": sliceline, "DivExplorer": divexplorer},
        agree=lambda ours, error: (1 - ours["value"][0], error),
        faster=10,
    )
