"""What intervals cost, with and without clusters."""

import numpy as np
import polars as pl

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import best_times, case, duration, race, row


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

    df = data.predictions(slices=10_000)
    yield race(
        "Summary with intervals, 10 classes × 10,000 slices",
        lambda: df.clf.summary("y", "p", by="g", confidence=0.95),
        {"without": lambda: df.clf.summary("y", "p", by="g")},
        agree=lambda ours, bare: (ours["f1_macro"], bare["f1_macro"]),
        within=10,
    )


@case
def clusters():
    cluster, c = np.random.default_rng(1).integers(0, 1_000_000, data.ROWS), pl.col("c")
    spanning = data.predictions().with_columns(c=cluster)
    nested = spanning.with_columns(g=c % 100)
    shapes = {
        "each in one slice": nested,
        "each in many slices": spanning,
        "text ids": nested.with_columns(c=pl.format("user {}", c)),
    }
    right = pl.col("n").filter(pl.col("y") == pl.col("p")).sum()
    for shape, df in shapes.items():
        for method, (column, keys) in {
            "summary": ("accuracy", "g"),
            "report": ("recall", ["g", "y"]),
        }.items():
            call = getattr(df.clf, method)
            yield race(
                f"Clustered {method}, 1 million clusters, 100 slices, {shape}",
                lambda call=call: call("y", "p", by="g", cluster="c", confidence=0.95),
                {"its bare count": lambda df=df: data.polars_count(df, ("g", "c"))},
                agree=lambda ours, cells, column=column, keys=keys: (
                    ours[column],
                    cells.group_by(keys).agg(rate=right / pl.sum("n")).sort(keys)["rate"],
                ),
                within=2,
            )

    df, auc = data.scored().with_columns(c=cluster), {"metrics": "roc_auc"}
    yield race(
        "Clustered ROC AUC interval, 1 million clusters",
        lambda: df.clf.score_summary("y", "s", cluster="c", confidence=0.95, **auc),
        {"the AUC alone": lambda: df.clf.score_summary("y", "s", **auc)},
        agree=lambda ours, bare: (ours["roc_auc"], bare["roc_auc"]),
        within=4,
    )
