"""Scores, multilabel and expressions."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import polarbearings
import polars as pl
import polars_ds
import rapidstats.metrics
import scors
from sklearn import metrics as sk
from sklearn.metrics import classification_report
from sklearn.preprocessing import MultiLabelBinarizer

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.core import bearings_prf, same_prf
from benchmarks.harness import case, python, race, row
from benchmarks.parquet import by_polars, write_dataset

SHAPES = {
    "distinct": pl.col("s"),
    "101 values": pl.col("s").round(2),
    "Float32": pl.col("s").cast(pl.Float32),
}


def ranking(work, df, metric, *, by=None, weight=None, **target):
    """Beside each peer that has the metric in this form."""
    y, s, w = df["y"], df["s"], df[weight] if weight else None
    exprs = {"polarbearings": getattr(polarbearings, metric)("y", "s", weight=weight)}
    if not weight:
        both = polars_ds.query_binary_metrics("y", pl.col("s").cast(pl.Float64)).struct.field(
            "avg_precision"
        )
        exprs["polars-ds"] = polars_ds.query_roc_auc("y", "s") if metric == "roc_auc" else both

    def query(expr):
        plan = df.lazy().group_by(by).agg(expr).sort(by) if by else df.lazy().select(expr)
        return plan.collect().to_series(-1)

    peers = {name: lambda expr=expr: query(expr) for name, expr in exprs.items()}
    if not by:
        flags = y.cast(pl.Boolean)
        arrays = flags.to_numpy(), s.to_numpy(), None if w is None else w.cast(s.dtype).to_numpy()
        peers["rapidstats"] = lambda: getattr(rapidstats.metrics, metric)(flags, s, w)
        peers["scors"] = lambda: getattr(scors, metric)(*arrays)
    return race(
        work,
        lambda: df.clf.score_summary("y", "s", by=by, weight=weight, metrics=metric),
        peers,
        agree=lambda ours, peer: (ours[metric], peer),
        tolerance=1e-4,
        rounds=3,
        **target,
    )


@case
def auc():
    for shape, score in SHAPES.items():
        df = data.scored().with_columns(score)
        yield ranking(f"ROC AUC, {shape}", df, "roc_auc", faster=3)
        yield ranking(f"Average precision, {shape}", df, "average_precision", faster=3)
        yield ranking(f"Weighted ROC AUC, {shape}", df, "roc_auc", weight="w", faster=2)


@case
def auc_memory():
    calls = {
        "ROC AUC": "score_summary('y', 's')",
        "Weighted ROC AUC by slice": "score_summary('y', 's', by='g', weight='w')",
        "Curve at every score": "curve('y', 's')",
    }
    for work, call in calls.items():
        (extra,) = python(
            "import numpy as np, polars as pl, polars_clfmetrics\n"
            "rng, n = np.random.default_rng(0), 10**7\n"
            "y, g, s, w = rng.integers(2, size=n), rng.integers(100, size=n), *rng.random((2, n))\n"
            "df = pl.DataFrame({'y': y, 'g': g, 's': s, 'w': w}); before = peak()\n"
            f"df.clf.{call}; print(peak() - before)"
        )
        yield row(
            f"{work}, memory", f"{extra / 10:.0f} bytes a row", "", "above the input", "none", True
        )


@case
def auc_sliced():
    for shape, score in SHAPES.items():
        for slices in (100, 100_000):
            df = data.scored(slices=slices).with_columns(score)
            yield ranking(f"ROC AUC, {slices:,} slices, {shape}", df, "roc_auc", by="g", faster=3)


def same_true_positives(ours, peer):
    both = ours.join(peer.filter(metric="tp"), on="threshold").filter(pl.col("tp") > 0)
    assert both.height > 990
    return both["tp"], both["value"]


@case
def curve():
    df, levels = data.scored(), (np.arange(1000) / 999).tolist()
    y, names = df["y"].cast(pl.Boolean), ["tp", "fp", "fn", "tn", "precision", "tpr", "fpr"]
    yield race(
        "Curve at 1,000 thresholds",
        lambda: df.clf.curve("y", "s", thresholds=levels),
        {
            "rapidstats": lambda: rapidstats.metrics.confusion_matrix_at_thresholds(
                y, df["s"], levels, names
            )
        },
        agree=same_true_positives,
        faster=3,
    )
    peaks = []
    for files in (10, 100):
        with TemporaryDirectory() as folder:
            write_dataset(folder, lambda _: df.select("y", "s"), by_polars, files, files * len(df))
            call = f"pl.scan_parquet({folder!r}).clf.curve('y', 's', thresholds=1000).collect()"
            peaks += python(f"import polars as pl, polars_clfmetrics\n{call}\nprint(peak())")
    small, large = peaks
    work, beside = (
        "The same from Parquet, 1 billion rows, peak memory",
        f"100 million {small:.0f} MB",
    )
    yield row(
        work,
        f"{large:.0f} MB",
        beside,
        f"{large / small:.2f}× as much",
        "flat",
        large < 1.25 * small,
    )


@case
def multilabel():
    rng, rows = np.random.default_rng(0), 1_000_000
    truth = rng.integers(0, 500, (rows, 5))
    pred = np.where(rng.random(truth.shape) < 0.8, truth, rng.integers(0, 500, truth.shape))
    df = pl.DataFrame({"y": truth, "p": pred}).select(
        pl.all().arr.to_list().list.head(pl.lit(rng.integers(1, 6, rows))).list.unique()
    )
    y, p = df["y"].to_list(), df["p"].to_list()

    def peer():
        binarizer = MultiLabelBinarizer(classes=range(500), sparse_output=True)
        return classification_report(
            binarizer.fit_transform(y), binarizer.transform(p), output_dict=True
        )

    yield race(
        "Multilabel report, 1 million rows, 500 labels",
        lambda: df.clf.report("y", "p"),
        {"scikit-learn": peer},
        agree=lambda ours, theirs: (ours["f1"], [theirs[str(i)]["f1-score"] for i in range(500)]),
        faster=5,
    )


@case
def expressions():
    lazy = data.predictions(classes=2).with_columns(s=pl.col("p").cast(pl.Float64)).lazy()
    clf = pl.col("y").clf
    yield race(
        "Precision, recall and F1 as expressions, 100 groups",
        lambda: lazy.group_by("g").agg(clf.precision("p"), clf.recall("p"), clf.f1("p")).collect(),
        {"polarbearings": lambda: lazy.group_by("g").agg(bearings_prf()).collect()},
        agree=same_prf,
        faster=3,
    )


def wide_scores(rows=50_000, classes=1000):
    rng = np.random.default_rng(0)
    y, scores = rng.integers(0, classes, rows), rng.random((rows, classes), np.float32)
    scores[np.arange(rows), y] += 0.3
    scores /= scores.sum(axis=1, keepdims=True)
    return y, scores


@case
def many_scores():
    y, scores = wide_scores()
    clf = pl.DataFrame({"y": y, "s": scores}).clf
    for metric, peer, faster in [
        ("top5_accuracy", partial(sk.top_k_accuracy_score, k=5), 20),
        ("log_loss", sk.log_loss, 3),
        ("roc_auc_macro", partial(sk.roc_auc_score, multi_class="ovr"), 10),
    ]:
        yield race(
            f"{metric} on 50,000 × 1,000 Float32 scores",
            partial(clf.score_summary, "y", "s", labels=range(1000), metrics=metric),
            {"scikit-learn": partial(peer, y, scores)},
            agree=lambda ours, theirs, metric=metric: (ours[metric], theirs),
            faster=faster,
            tolerance=1e-5,
        )
        (extra,) = python(
            "from benchmarks.scores import *\n"
            "y, s = wide_scores(); df = pl.DataFrame({'y': y, 's': s}); before = peak()\n"
            f"df.clf.score_summary('y', 's', labels=range(1000), metrics='{metric}')\n"
            "print(peak() - before)"
        )
        beside, is_met = f"the input {scores.nbytes / 1e6:.0f} MB", extra < 2e-6 * scores.nbytes
        yield row("The same, memory", f"{extra:.0f} MB", beside, "above it", "< 2× it", is_met)


@case
def losses():
    df = data.scored()
    peers = {
        "brier": {"polarbearings": polarbearings.brier_score("y", "s")},
        "log_loss": {
            "polarbearings": polarbearings.log_loss("y", "s"),
            "polars-ds": polars_ds.query_log_loss("y", "s"),
        },
    }
    for metric, exprs in peers.items():
        ours = {
            "eager": partial(df.clf.score_summary, "y", "s", metrics=metric),
            "lazy": lambda m=metric: df.lazy().clf.score_summary("y", "s", metrics=m).collect(),
            "expression": lambda m=metric: (
                df.lazy().select(pl.col("y").clf.metric(m, "s")).collect()
            ),
        }
        for interface, call in ours.items():
            yield race(
                f"{metric}, {interface}",
                call,
                {name: df.lazy().select(expr).collect for name, expr in exprs.items()},
                agree=lambda ours, theirs: (ours.to_series(-1), theirs.to_series()),
                **{"faster": 1.5} if interface == "eager" else {"within": 1.2},
            )


@case
def auc_lazy():
    with TemporaryDirectory() as folder:
        data.scored().write_parquet(path := f"{folder}/rows.parquet")
        eager = partial(pl.read_parquet, path, columns=["y", "s"])
        yield race(
            "Exact ROC AUC, lazy on Parquet",
            lambda: pl.scan_parquet(path).clf.score_summary("y", "s", metrics="roc_auc").collect(),
            {
                "reading, then the eager call": lambda: eager().clf.score_summary(
                    "y", "s", metrics="roc_auc"
                )
            },
            agree=lambda ours, theirs: (ours["roc_auc"], theirs["roc_auc"]),
            within=1.2,
        )
