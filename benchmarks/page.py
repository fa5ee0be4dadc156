"""The HTML report."""

import polars as pl

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import best_times, case, duration, row


@case
def html():
    index = pl.row_index().hash()
    df = data.scored(slices=20).with_columns(a=index % 2, b=index // 2 % 5)
    clf, level = df.clf, {"confidence": 0.95}

    def page():
        return clf.html_report("y", "p", y_score="s", by="g", groups=["a", "b"])

    def tables():
        for by in (None, "g"):
            clf.summary("y", "p", by=by, positive=1, **level)
            clf.report("y", "p", by=by, **level)
            clf.confusion_matrix("y", "p", by=by)
            clf.score_summary("y", "s", by=by, **level)
            clf.curve("y", "s", by=by, thresholds=150)
            clf.calibration("y", "s", by=by, **level)
        clf.fairness("y", "p", groups=["a", "b"], margins=True)
        clf.disparity("y", "p", groups=["a", "b"], margins=True)

    size = len(page().encode()) / 1e6
    ours, alone = best_times({"page": page, "tables": tables}, rounds=2, budget=30).values()
    work, ratio = "HTML report, scores, 20 slices, 2 group columns", ours / alone
    yield row(
        work,
        duration(ours),
        f"its tables {duration(alone)}",
        f"{ratio:.2f}× its time",
        "< 5×",
        ratio < 5,
    )
    yield row("The same, size", f"{size:.1f} MB", "", "", "< 5 MB", size < 5)
