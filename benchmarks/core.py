"""The report, in memory."""

import polarbearings
import polars as pl
import polars_ds
import rapidstats.metrics
from sklearn.metrics import classification_report

import polars_clfmetrics  # noqa: F401
from benchmarks import data
from benchmarks.harness import case, duration, python, race, row

PRF = ["precision", "recall", "f1"]


def report(frame):
    return frame.clf.report("y", "p", by="g").lazy().collect()


def beside_bare_count(work, df, ours, *, polars=True, duckdb=True, **target):
    peers = {"Polars' bare count": lambda: data.polars_count(df)} if polars else {}
    if duckdb:
        table = data.duckdb_table(df)
        peers["DuckDB's bare count"] = lambda: data.duckdb_count(table)
    return race(work, lambda: report(ours), peers, agree=data.same_recalls, **target)


def beside_sklearn(work, df, **target):
    y, p = df["y"].to_numpy(), df["p"].to_numpy()
    return race(
        work,
        lambda: df.clf.report("y", "p"),
        {"scikit-learn": lambda: classification_report(y, p, output_dict=True)},
        agree=lambda ours, peer: (ours["f1"], [peer[str(c)]["f1-score"] for c in ours["label"]]),
        **target,
    )


@case
def sliced():
    df = data.predictions()
    for kind, frame in {"integers": df, "Enum": data.as_enum(df)}.items():
        yield beside_bare_count(f"Report, 10 classes × 100 slices, {kind}", frame, frame, faster=3)
    text = data.as_text(df)
    yield beside_bare_count("The same, text of up to 12 bytes", text, text, duckdb=False, faster=2)
    text = data.as_text(df, "a long and descriptive name for class number {}")
    yield beside_bare_count("The same, longer text", text, text, duckdb=False, within=1.1)
    yield beside_bare_count("The same, integers, lazy", df, df.lazy(), duckdb=False, within=1.1)


@case
def unsliced():
    yield beside_sklearn("Report, no slices", data.predictions(), faster=100)
    yield beside_sklearn("Report, 1,000 rows", data.predictions(1000), faster=5, rounds=100)


@case
def many_slices():
    df = data.predictions(classes=2, slices=100_000)
    yield beside_bare_count("Report, 2 classes × 100,000 slices", df, df, polars=False, faster=2)


def bearings_prf():
    functions = [polarbearings.precision, polarbearings.recall, polarbearings.f1_score]
    return [function("y", "s").alias(name) for name, function in zip(PRF, functions, strict=True)]


def same_prf(ours, peer):
    return tuple((t.sort("g") if "g" in t else t).select(PRF).to_numpy() for t in (ours, peer))


@case
def binary():
    df = data.predictions(classes=2).with_columns(s=pl.col("p").cast(pl.Float64))
    ds = polars_ds.query_binary_metrics("y", "s").alias("all")
    yield race(
        "Binary precision, recall and F1, 100 slices",
        lambda: df.clf.summary("y", "p", by="g", metrics=PRF),
        {
            "polarbearings": lambda: df.lazy().group_by("g").agg(bearings_prf()).collect(),
            # Its confusion-matrix query panics inside a group-by, so this is its form there.
            "polars-ds": lambda: (
                df.lazy().group_by("g").agg(ds).unnest("all").rename({"f": "f1"}).collect()
            ),
        },
        agree=same_prf,
        faster=20,
    )
    for kind, dtype in {"0/1 integers": pl.Int64, "Boolean": pl.Boolean}.items():
        yield _binary_unsliced(kind, df.cast({"y": dtype, "p": dtype}), df, ds)


def _binary_unsliced(kind, df, numbers, ds):
    matrix = polars_ds.query_confusion_matrix("y", "p", all_metrics=True).alias("all")

    def rapid():
        found = rapidstats.metrics.confusion_matrix(df["y"], df["p"])
        return pl.DataFrame([[found.precision, found.tpr, found.fbeta]], PRF, orient="row")

    return race(
        f"The same, no slices, {kind}",
        lambda: df.clf.summary("y", "p", metrics=PRF),
        {
            "polarbearings": lambda: numbers.lazy().select(bearings_prf()).collect(),
            "polars-ds": lambda: (
                df.lazy().select(matrix).collect().unnest("all").rename({"tpr": "recall"})
            ),
            "polars-ds, binary query": lambda: (
                numbers.lazy().select(ds).collect().unnest("all").rename({"f": "f1"})
            ),
            "rapidstats": rapid,
        },
        agree=same_prf,
        faster=2,
    )


@case
def many_classes():
    (extra,) = python(
        "import numpy as np, polars as pl, polars_clfmetrics\n"
        "rng = np.random.default_rng(0)\n"
        "y = rng.integers(0, 50_000, 10**7); p = y.copy()\n"
        "p[::5] = rng.integers(0, 50_000, len(y) // 5)\n"
        "df = pl.DataFrame({'y': y, 'p': p}); before = peak()\n"
        "assert df.clf.report('y', 'p').height == 50_000\n"
        "print(peak() - before)"
    )
    yield row(
        "Report, 50,000 classes", f"{extra:.0f} MB", "", "above the input", "< 1 GB", extra < 1000
    )


@case
def importing():
    code = (
        "import time, numpy, polars; start = time.perf_counter()\n"
        "import polars_clfmetrics; print(time.perf_counter() - start)"
    )
    extra = min(python(code)[0] for _ in range(7))
    yield row("Import", duration(extra), "", "above polars and numpy", "≤ 50 ms", extra <= 0.05)
