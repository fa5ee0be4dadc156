"""Fairness, intervals and the slice search."""

import fairlearn.metrics
import polars as pl
from divexplorer import DivergenceExplorer
from sklearn.metrics import precision_score, recall_score
from sliceline import Slicefinder

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import best_times, case, duration, race, row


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
def intervals():
    small = data.predictions(slices=10)
    for df in (small, pl.concat([small] * 10)):
        calls = {
            level: lambda df=df, level=level: df.clf.summary(
                "y", "p", by="g", metrics=["f1_macro", "mcc"], confidence=level
            )
            for level in (0.95, None)
        }
        ours, bare = best_times(calls, rounds=11).values()
        work = f"Intervals on macro F1 and MCC, 10 slices, {len(df) // 10**6} million rows"
        extra, beside = ours - bare, f"without {duration(bare)}"
        yield row(work, duration(ours), beside, f"{duration(extra)} more", "≤ 100 ms", extra <= 0.1)

    df = data.predictions(classes=2, slices=100_000)
    yield race(
        "Report with intervals, 100,000 slices",
        lambda: df.clf.report("y", "p", by="g", confidence=0.95),
        {"without": lambda: df.clf.report("y", "p", by="g")},
        agree=lambda ours, bare: (ours["f1"], bare["f1"]),
        within=1.5,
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
