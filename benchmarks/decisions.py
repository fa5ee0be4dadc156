"""`leaderboard` and `monitor`."""

import numpy as np
import polars as pl
from sklearn import metrics as sk

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import case, python, race, row


def contest(rows=1_000_000, models=30):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 10, rows)
    guesses = (
        (rng.random(rows) < 0.8 - i / 1000, rng.integers(0, 10, rows)) for i in range(models)
    )
    return pl.DataFrame(
        {"y": y}
        | {f"m{i}": np.where(is_right, y, other) for i, (is_right, other) in enumerate(guesses)}
    )


def ranked(df):
    return df.clf.leaderboard("y", df.columns[1:], metrics=["accuracy", "f1_macro"])


@case
def leaderboard():
    df = contest()
    y, *models = (column.to_numpy() for column in df)

    def loop():
        return [(sk.accuracy_score(y, p), sk.f1_score(y, p, average="macro")) for p in models]

    yield race(
        "Leaderboard, 30 models, 10 classes, 1 million rows, accuracy and macro F1",
        lambda: ranked(df),
        {"scikit-learn's values alone": loop},
        agree=lambda ours, theirs: (ours["value"].sort(), np.sort(theirs, axis=None)),
        faster=5,
    )
    (peak,) = python("from benchmarks.decisions import *\nranked(contest())\nprint(peak())")
    yield row("The same, memory with the input", f"{peak:.0f} MB", "", "", "< 1 GB", peak < 1000)


@case
def monitor():
    part = data.predictions(classes=2, slices=365).cast({"y": pl.Int8, "p": pl.Int8})
    part = part.select("y", "p", day=(pl.col("g") + 19_723).cast(pl.Date))
    df, metrics = pl.concat([part] * 10), ["accuracy", "precision", "recall", "selection_rate"]
    windows = {"every": "1d", "period": "28d", "reference_period": ("2024-01-01", "2024-03-01")}

    def same_accuracy(ours, days):
        rolled = days.group_by_dynamic("day", every="1d", period="28d")
        mean = (pl.col("accuracy") * pl.col("n")).sum() / pl.sum("n")
        return ours.filter(metric="accuracy")["value"], rolled.agg(mean)["accuracy"][:-27]

    for kind, rows in {"eager": df, "lazy": df.lazy()}.items():
        yield race(
            f"Monitor, 100 million rows, 365 daily windows of 28 days, {kind}",
            lambda clf=rows.clf: clf.monitor("y", "p", time="day", **windows).lazy().collect(),
            {
                "summary by day": lambda clf=rows.clf: (
                    clf.summary("y", "p", by="day", metrics=metrics).lazy().collect()
                )
            },
            agree=same_accuracy,
            within=1.2,
        )
