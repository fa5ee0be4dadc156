"""The HTML report, beside the public calls that give its tables."""

import polars as pl

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import best_times, case, duration, row

LEVEL = {"confidence": 0.95}


def label_tables(clf, groups, **positive):
    averages = ["accuracy", "precision_macro", "recall_macro", "f1_macro"]
    for by in (None, "g"):
        clf.summary("y", "p", by=by, metrics=None if positive else averages, **positive, **LEVEL)
        clf.report("y", "p", by=by, **LEVEL)
        clf.counts("y", "p", by=by)
        if positive or not by:
            clf.confusion_matrix("y", "p", by=by)
    telling = ["accuracy", "precision", "recall"] if positive else "accuracy"
    clf.fairness("y", "p", groups="g", reference="overall", metrics=telling)
    clf.fairness("y", "p", groups=groups, margins=True, metrics=None if positive else "accuracy")


def measured(work, page, tables):
    size = len(page().encode()) / 1e6
    ours, alone = best_times({"page": page, "tables": tables}, rounds=2, budget=30).values()
    beside, ratio = f"its tables {duration(alone)}", ours / alone
    yield row(work, duration(ours), beside, f"{ratio:.2f}× its time", "≤ 1.5×", ratio <= 1.5)
    yield row("The same, size", f"{size:.1f} MB", "", "", "< 10 MB", size < 10)


@case
def html():
    index, groups = pl.row_index().hash(), ["a", "b"]
    clf = data.scored(slices=20).with_columns(a=index % 2, b=index // 2 % 5).clf

    def tables():
        label_tables(clf, groups, positive=1)
        clf.disparity("y", "p", groups=groups, margins=True)
        clf.fairness("y", y_score="s", groups=groups, margins=True, metrics=["roc_auc", "ece"])
        for by in (None, "g"):
            clf.score_summary("y", "s", by=by, **LEVEL)
            clf.curve("y", "s", by=by, thresholds=150)
        for by in (None, "g", *groups):
            clf.calibration("y", "s", by=by, **LEVEL)

    yield from measured(
        "HTML report, scores, 20 slices, 2 group columns",
        lambda: clf.html_report("y", "p", y_score="s", by="g", groups=groups),
        tables,
    )
    wide = data.predictions(classes=100, slices=1000).with_columns(a=index % 25).clf
    yield from measured(
        "HTML report, 1,000 slices, 100 classes, 25 groups",
        lambda: wide.html_report("y", "p", by="g", groups="a"),
        lambda: label_tables(wide, "a"),
    )
