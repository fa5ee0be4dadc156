"""Every method, interface and awkward shape. The table gets the worst of each group of timings,
and standard error gets them all."""

import json
import re
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import polarbearings
import polars as pl
import polars_ds
from sklearn import metrics as sk

from benchmarks import data
from benchmarks.harness import best_times, case, duration, race, row
from benchmarks.parquet import COMMAND
from polars_clfmetrics import count_parquet
from polars_clfmetrics.metrics import find_metrics

SIZES = {"1,000": 1000, "1 million": 10**6, "10 million": 10**7, "100 million": 10**8}


def worst(work, races, most):
    """`races` maps a name to our call and its peers. Returns the row with the highest ratio."""
    results = []
    for name, (ours, peers) in races.items():
        times = best_times({None: ours, **peers}, rounds=4, budget=1.5)
        mine, peer = times.pop(None), min(times, key=times.get)
        results.append(
            (mine / times[peer], name, duration(mine), f"{peer} {duration(times[peer])}")
        )
        print(work, f"{results[-1][0]:.2f}×", *results[-1][1:], sep="; ", file=sys.stderr)
    ratio, name, mine, beside = max(results)
    target = f"≤ {most}×" if most else "none"
    return row(
        f"{work}; worst: {name}",
        mine,
        beside,
        f"{ratio:.2f}× its time",
        target,
        not most or ratio <= most,
    )


def run(frame, method, *columns, **options):
    result = getattr(frame.clf, method)(*columns, **options)
    return result.collect() if isinstance(result, pl.LazyFrame) else result


def check(method, ours, cells):
    """Our answer against that of the bare count, on a figure that the method has."""
    right = cells.filter(pl.col("y") == pl.col("p"))["n"].sum()
    positives = cells.filter(p=1)
    selected = positives.group_by("g").agg(pl.sum("n")).sort("g")["n"]
    rates = (
        selected
        / cells.filter(pl.col("g").is_in(positives["g"].implode()))
        .group_by("g")
        .agg(pl.sum("n"))
        .sort("g")["n"]
    )

    def weighed(rows, column):
        return (rows[column] * rows["n"]).sum()

    found, wanted = {
        "report": lambda: data.same_recalls(ours, cells),
        "summary": lambda: (weighed(ours, "accuracy"), right),
        "counts": lambda: (ours["n"].sort(), cells["n"].sort()),
        "confusion_matrix": lambda: (ours["1"].sum(), selected.sum()),
        "text_report": lambda: (
            sum(map(int, re.findall(r"macro avg.* (\d+)", ours))),
            cells["n"].sum(),
        ),
        "fairness": lambda: (ours.filter(metric="selection_rate")["value"].max(), rates.max()),
        "disparity": lambda: (ours["highest"][0], rates.max()),
        "compare": lambda: (weighed(ours, "baseline"), right),
        "leaderboard": lambda: (weighed(ours.filter(model="p"), "value"), right),
        "monitor": lambda: (weighed(ours.filter(metric="accuracy"), "value"), right),
        "explain_change": lambda: (
            ours.select((pl.col("share_after") * pl.col("after")).sum()).item(),
            (late := cells.filter(pl.col("g") >= 50)).filter(pl.col("y") == pl.col("p"))["n"].sum()
            / late["n"].sum(),
        ),
    }[method]()
    np.testing.assert_allclose(found, wanted, err_msg=method)


def repeated(make, rows):
    return pl.concat([make(min(rows, data.ROWS))] * max(1, rows // data.ROWS))


@case
def label_methods():
    for size, rows in SIZES.items():
        df = repeated(data.predictions, rows).with_columns(
            q=pl.col("p").shift(fill_value=0) % 2 * pl.col("y")
        )
        groups = {"groups": "g", "positive": 1}
        calls = {
            name: {"by": "g"}
            for name in ("report", "summary", "counts", "confusion_matrix", "text_report")
        }
        calls |= {"fairness": groups, "disparity": groups, "compare": {"by": "g"}}
        calls["leaderboard"] = {"by": "g"}
        calls["monitor"] = {"time": "g", "every": "1i", "reference_period": (0, 30)}
        calls["explain_change"] = {"after": "g >= 50", "features": "g"}
        with TemporaryDirectory() as folder:
            df.write_parquet(path := f"{folder}/rows.parquet")
            for interface, frame in {
                "eager": df,
                "lazy": df.lazy(),
                "Parquet": pl.scan_parquet(path),
            }.items():
                races = {}
                for method, options in calls.items():
                    extra = ["q"] if method in ("compare", "leaderboard") else []
                    columns = ["y", ["p", "q"]] if method == "leaderboard" else ["y", "p", *extra]
                    bare = {"its bare count": partial(data.polars_count, frame, ["g", *extra])}
                    if rows < 10**8 or method in ("report", "fairness"):
                        ours = partial(run, frame, method, *columns, **options)
                        check(method, ours(), data.polars_count(frame))
                        races[method] = ours, bare
                yield worst(f"Label methods, {size} rows, {interface}", races, rows > 1000 and 1.5)


def shapes(rows):
    df, rng = data.predictions(rows), np.random.default_rng(1)
    labels, g = pl.col("y", "p"), pl.col("g")
    yield "skewed", df.with_columns(labels**4 // 1000, g**4 // 10**6), {}
    yield "sorted", df.sort("g", "y"), {}
    yield "99% right", data.predictions(rows, accuracy=0.99), {}
    yield "long text", data.as_text(df, "a long and descriptive name for class number {}"), {}
    yield "sparse 64-bit ids", df.with_columns(pl.all() * 0x1234_5678_9ABC_DE), {}
    yield "float labels", df.with_columns(labels.cast(pl.Float64)), {}
    yield "Enum", data.as_enum(df), {}
    yield "three keys", df.with_columns(g % 5, h=g // 5 % 5, i=g // 25), {"by": ["g", "h", "i"]}
    yield "date key", df.with_columns((g + 19_000).cast(pl.Date)), {}
    yield "weights", df.with_columns(w=rng.random(rows)), {"weight": "w"}
    yield "null keys", df.with_columns(pl.when(g % 10 > 0).then(g)), {}
    yield "5,000 chunks", pl.concat(df.iter_slices(rows // 5000)), {}
    yield "200 columns", df.with_columns(**{f"c{i}": pl.col("y") for i in range(197)}), {}


def report_from_parquet(path, by, weight=None):
    counts = count_parquet(path, "y", "p", by=by, weight=weight)
    return counts.clf.report("y_true", "y_pred", by=by, count="n", weight=weight and "weight")


@case
def awkward_shapes():
    for size in ("1 million", "10 million"):
        races = {"eager": {}, "lazy": {}, "count_parquet": {}}
        with TemporaryDirectory() as folder:
            for i, (shape, df, options) in enumerate(shapes(SIZES[size])):
                options, path = {"by": ["g"]} | options, f"{folder}/{i}.parquet"
                df.select(df.columns[:12]).write_parquet(path)
                for interface, frame in {
                    "eager": df,
                    "lazy": df.lazy(),
                    "count_parquet": pl.scan_parquet(path),
                }.items():
                    ours = partial(run, frame, "report", "y", "p", **options)
                    if interface == "count_parquet":
                        ours = partial(report_from_parquet, path, **options)
                    bare = partial(data.polars_count, frame, options["by"], options.get("weight"))
                    np.testing.assert_allclose(*data.same_recalls(ours(), bare()))
                    races[interface][shape] = ours, {"its bare count": bare}
            for interface, group in races.items():
                yield worst(f"Report on 13 shapes, {size} rows, {interface}", group, 1.5)


def select(frame, expr, by=None):
    plan = frame.lazy().group_by(by).agg(expr).sort(by) if by else frame.lazy().select(expr)
    return plan.collect()


def best_f1(curve):
    tp, fp, fn = (curve[name] for name in ("tp", "fp", "fn"))
    return (2 * tp / (2 * tp + fp + fn)).max()


SAME = {
    "curve": lambda ours, peer: (best_f1(ours), best_f1(peer)),
    "best_threshold": lambda ours, peer: (best_f1(ours), best_f1(peer)),
    "calibration": lambda ours, peer: (ours["observed"], peer["prob_true"].drop_nulls()),
}
FROM_SKLEARN = {
    "accuracy": sk.accuracy_score,
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "jaccard": sk.jaccard_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
}


@case
def small_inputs():
    df = data.scored(1000)
    for metric, function in FROM_SKLEARN.items():
        method, column = (
            ("score_summary", "s") if find_metrics(metric)[0].reads_scores else ("summary", "p")
        )
        peer = partial(function, df["y"].to_numpy(), df[column].to_numpy())
        ours = {
            "method": partial(run, df, method, "y", column, metrics=metric),
            "expression": lambda m=metric, c=column: df.select(pl.col("y").clf.metric(m, c)),
        }
        for interface, call in ours.items():
            yield race(
                f"{metric}, 1,000 rows, {interface}",
                call,
                {"scikit-learn": peer},
                agree=lambda ours, theirs: (ours.to_series(-1), theirs),
                faster=2,
                rounds=100,
            )


@case
def other_methods():
    y = pl.col("y").clf
    for size in ("1,000", "1 million", "10 million"):
        df = data.scored(SIZES[size]).with_columns(t=pl.col("p").cast(pl.Float64))
        peers = {
            "roc_auc": {
                "polarbearings": polarbearings.roc_auc("y", "s"),
                "polars-ds": polars_ds.query_roc_auc("y", "s"),
            },
            "log_loss": {
                "polarbearings": polarbearings.log_loss("y", "s"),
                "polars-ds": polars_ds.query_log_loss("y", "s"),
            },
            "brier": {"polarbearings": polarbearings.brier_score("y", "s")},
            "ece": {"polarbearings": polarbearings.expected_calibration_error("y", "s")},
            "accuracy": {"polarbearings": polarbearings.accuracy("y", "t")},
            "f1": {"polarbearings": polarbearings.f1_score("y", "t")},
            "mcc": {"polarbearings": polarbearings.matthews_corrcoef("y", "t")},
        }
        races = {"eager": {}, "lazy": {}, "expression": {}}
        for metric, exprs in peers.items():
            method, column = (
                ("summary", "p") if metric in ("accuracy", "f1", "mcc") else ("score_summary", "s")
            )
            for by in (None, "g"):
                theirs = {name: partial(select, df, expr, by) for name, expr in exprs.items()}
                ours = {
                    "eager": partial(run, df, method, "y", column, by=by, metrics=metric),
                    "lazy": partial(run, df.lazy(), method, "y", column, by=by, metrics=metric),
                    "expression": partial(select, df, y.metric(metric, column), by),
                }
                expected = theirs["polarbearings"]().to_series(-1)
                for interface, call in ours.items():
                    defined = call()[metric].is_not_null()
                    np.testing.assert_allclose(
                        call()[metric].filter(defined), expected.filter(defined), atol=1e-6
                    )
                    races[interface][metric + " by slice" * bool(by)] = call, theirs
        curves = {
            "polarbearings": lambda df=df: polarbearings.confusion_curve(
                df.lazy(), "y", "s"
            ).collect()
        }
        bins = {
            "polarbearings": lambda df=df: polarbearings.calibration_curve(
                df.lazy(), "y", "s", n_bins=10
            ).collect()
        }
        for interface, frame in {"eager": df, "lazy": df.lazy()}.items():
            for method, theirs in {
                "curve": curves,
                "best_threshold": curves,
                "calibration": bins,
            }.items():
                ours, peer = partial(run, frame, method, "y", "s"), theirs["polarbearings"]()
                np.testing.assert_allclose(*SAME[method](ours(), peer))
                races[interface][method] = ours, theirs
        for interface, group in races.items():
            yield worst(
                f"Metrics that peers have, {size} rows, {interface}",
                group,
                SIZES[size] > 1000 and 1,
            )


start = partial(subprocess.run, check=True, capture_output=True)


def bare_script(kind, path, keys):
    script = f"import polars; print(polars.scan_{kind}({path!r}).group_by({keys}).len().collect()"
    return partial(start, [sys.executable, "-c", script + ".write_json())"])


@case
def command_line():
    def same_recalls(ours, theirs):
        report, cells = (pl.DataFrame(json.loads(done.stdout)) for done in (ours, theirs))
        return data.same_recalls(report, cells.rename({"len": "n"}))

    for size in ("1 million", "10 million"):
        df = data.as_text(data.predictions(SIZES[size]))
        with TemporaryDirectory() as folder:
            for kind in ("csv", "parquet", "ipc", "ndjson"):
                getattr(df, f"write_{kind}")(path := f"{folder}/rows.{kind}")
                line = f"report {path} --true y --pred p --by g --format json"
                yield race(
                    f"The command on {kind}, {size} rows",
                    partial(start, [COMMAND, *line.split()]),
                    {"a bare-count script": bare_script(kind, path, ["g", "y", "p"])},
                    agree=same_recalls,
                    within=1.5,
                    rounds=3,
                )


LINES = {
    **dict.fromkeys(["report", "summary", "confusion", "counts"], "--pred p --by g"),
    **dict.fromkeys(["scores", "best-threshold", "calibration"], "--score s --by g"),
    **dict.fromkeys(["fairness", "disparity"], "--pred p --group g"),
    "curve": "--score s --thresholds 101",
    "worst-slices": "--pred p --feature g",
    "compare": "--baseline p --candidate q --by g",
    "leaderboard": "--model p --model q --by g",
    "monitor": "--pred p --time g --every 1i --reference-period 0,30",
    "explain-change": "--pred p --after g>=50 --feature g",
}


@case
def every_command():
    """They have no peer, so they stand beside the time that it takes to count the file."""
    df = data.scored(10**6).with_columns(q=(pl.col("s") > 0.5).cast(pl.Int64))
    with TemporaryDirectory() as folder:
        for kind in ("csv", "parquet"):
            getattr(df, f"write_{kind}")(path := f"{folder}/rows.{kind}")
            bare = {"a bare-count script": bare_script(kind, path, ["g", "y", "p"])}
            races = {
                name: (partial(start, [COMMAND, name, path, "--true", "y", *line.split()]), bare)
                for name, line in LINES.items()
            }
            yield worst(f"Every command, 1 million rows, {kind}", races, None)
