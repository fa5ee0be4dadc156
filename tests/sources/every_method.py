"""Rows with everything that can trouble a sort, and a call of each method that reads rows."""

import numpy as np
import polars as pl

CLASSES = {name: name for name in "abc"}
RANKING = ["roc_auc", "average_precision", "ks"]
CUTS = ["roc_auc_fpr0.3", "recall_at_fpr0.1", "recall_at_precision0.5", "precision_at_20"]
CUTS += ["equal_error_rate", "calibration_slope", "calibration_intercept"]
POOLED = ["roc_auc_micro", "ks_micro", "recall_at_50_micro"]
LOSSES = ["log_loss", "brier", "ece"]
ROLLING = {"time": "u", "every": "10i", "period": "20i", "reference_period": (0, 40)}
SURE = {"confidence": 0.9}


def troubled(seed=0, rows=900):
    """`s` is a probability, half of it tied at 0.25. `z` is signed, and `k` a small integer."""
    rng = np.random.default_rng(seed)
    y, t = rng.random(rows) < 0.3, rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    z = y + rng.normal(size=rows)
    chances = rng.dirichlet([1, 1, 1], rows) * 0.7 + 0.3 * np.eye(3)[t]
    return pl.DataFrame(
        {
            "y": y,
            "p": z > 0.5,
            "z": z,
            "s": np.where(rng.random(rows) < 0.5, 0.25, 1 / (1 + np.exp(-z))),
            "r": rng.random(rows).astype(np.float32),
            "k": np.rint(z * 2).astype(np.int8),
            "t": np.array([*CLASSES])[t],
            **dict(zip(CLASSES, chances.T, strict=True)),
            "g": pl.Series(rng.choice([*"uvw"], rows, p=[0.7, 0.25, 0.05])).replace("w", None),
            "h": rng.integers(0, 2, rows),
            "u": rng.integers(0, 60, rows),
            "w": rng.lognormal(size=rows) * (rng.random(rows) > 0.1),
            "m": rng.integers(0, 4, rows),
        }
    )


def write(df, folder, rows=200):
    folder.mkdir(exist_ok=True)
    for i, part in enumerate(df.iter_slices(rows)):
        part.write_parquet(folder / f"{i}.parquet", row_group_size=70)
    return folder


AVERAGES = ["roc_auc_macro", "average_precision_weighted", "ece", "top2_accuracy", "f1_macro"]
WITH_INTERVALS = {
    "ranking": lambda clf, **o: clf.score_summary("y", "z", metrics=RANKING, **SURE, **o),
    "ties": lambda clf, **o: clf.score_summary("y", "s", metrics=RANKING + LOSSES, **SURE, **o),
    "cuts": lambda clf, **o: clf.score_summary("y", "s", metrics=CUTS, **SURE, **o),
    "pooled": lambda clf, **o: clf.score_summary("t", CLASSES, metrics=POOLED, **SURE, **o),
    "classes": lambda clf, **o: clf.summary("t", y_score=CLASSES, metrics=AVERAGES, **SURE, **o),
    "pairs": lambda clf, **o: clf.score_summary("t", CLASSES, metrics="roc_auc_ovo", **SURE, **o),
    "report": lambda clf, **o: clf.report("t", y_score=CLASSES, metrics=RANKING, **SURE, **o),
    "compare": lambda clf, **o: clf.compare("y", "s", "r", metrics=RANKING + LOSSES, **o),
    "fairness": lambda clf, **o: clf.fairness(
        "y", "p", y_score="k", groups="h", reference="overall", metrics=["roc_auc", "tpr"], **o
    ),
    "leaderboard": lambda clf, **o: clf.leaderboard("y", [*"srab"], metrics=RANKING + LOSSES, **o),
    "monitor": lambda clf, **o: clf.monitor(
        "y", "p", y_score="s", metrics=["f1", "roc_auc", "brier"], **ROLLING, **o
    ),
    "explain_change": lambda clf, **o: clf.explain_change(
        "y", y_score="s", metric="brier", after="h = 1", features=["t", "k"], **o
    ),
    "disparity": lambda clf, **o: clf.disparity("y", y_score="z", groups="h", **o),
    "best_threshold": lambda clf, **o: clf.best_threshold(
        "y", "s", maximize="recall", where="precision_low > 0.3", **SURE, **o
    ),
    "quantiles": lambda clf, **o: clf.calibration("y", "s", strategy="quantile", **SURE, **o),
}
PLAIN = {
    "values": lambda clf, **o: clf.score_summary("y", "s", metrics=RANKING + LOSSES, **o),
    "integers": lambda clf, **o: clf.score_summary("y", "k", metrics=RANKING, **o),
    "best of each": lambda clf, **o: clf.best_threshold("t", CLASSES, **o),
    "best of all": lambda clf, **o: clf.best_threshold(
        "y", "z", where=pl.col("f1") > 0.9 * pl.col("f1").max(), maximize="recall", **o
    ),
    "curve": lambda clf, **o: clf.curve("y", "z", **o),
    "thresholds": lambda clf, **o: clf.curve("y", "s", thresholds=11, **o),
    "calibration": lambda clf, **o: clf.calibration("t", CLASSES, **o),
    "two predictions": lambda clf, **o: clf.compare("y", "p", pl.col("s") > 0.3, **o),
    "watched labels": lambda clf, **o: clf.monitor("y", "p", **ROLLING, **o),
    "explained labels": lambda clf, **o: clf.explain_change(
        "y", "p", after="h = 1", features="t", **o
    ),
    "no truth": lambda clf, **o: clf.fairness(None, pl.col("s") > 0.3, groups="h", **o),
    "counts": lambda clf, **o: clf.counts("y", pl.col("z") > 0, **o),
    "confusion_matrix": lambda clf, **o: clf.confusion_matrix("y", "p", **o),
}
CALLS = WITH_INTERVALS | PLAIN
