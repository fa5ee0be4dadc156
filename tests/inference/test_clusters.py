"""`cluster` changes intervals and p-values, never values, and alike through every interface."""

import numpy as np
import polars as pl
import pytest
from statsmodels.api import OLS, WLS

from polars_clfmetrics import InputError
from tests.helpers import assert_refused, assert_same, cli, counting_source

BOUNDS = pl.selectors.matches("_low$|_high$|^p_") - pl.selectors.starts_with("bin_")
CALLS = {
    "report": (("y", "p"), {"metrics": ["recall", "fpr", "f2"], "by": "g"}),
    "summary": (
        ("y", "p"),
        {"metrics": ["accuracy", "f1_macro", "mcc", "kappa_linear"], "by": "g"},
    ),
    "score_summary": (("y", "s"), {"metrics": ["roc_auc", "brier", "ece"], "by": "g"}),
    "score_report": (("y", "s"), {}),
    "curve": (("y", "s"), {"by": "g"}),
    "best_threshold": (("y", "s"), {"thresholds": 11}),
    "calibration": (("y", "s"), {"bins": 3}),
    "fairness": (("y", "p"), {"groups": "g", "reference": "overall"}),
    "disparity": (("y", "p"), {"groups": "g"}),
    "compare": (("y", "p", "q"), {"metrics": ["accuracy", "mcc"], "by": "g"}),
}
every_method = pytest.mark.parametrize("method", CALLS)


def visits(clusters=150, seed=0):
    """Clusters of unequal size, each easy or hard, which span the classes and the groups."""
    rng = np.random.default_rng(seed)
    c = np.repeat(np.arange(clusters), rng.geometric(0.06, clusters))
    y, ease = rng.integers(0, 2, len(c)), rng.normal(0.6, 1, (2, clusters))[:, c]
    s, t = 1 / (1 + np.exp(-(2 * y - 1) * (ease + rng.normal(size=ease.shape))))
    columns = {"c": c, "y": y, "s": s.round(2), "p": s >= 0.5, "q": t >= 0.5}
    others = {"g": rng.choice(["u", "v"], len(c)), "w": rng.random(len(c)) + 0.5}
    return pl.DataFrame(columns | others).cast({"p": pl.Int64, "q": pl.Int64})


DF = visits()


def call(frame, method, **options):
    columns, own = CALLS[method]
    return getattr(frame.clf, method)(*columns, **own, confidence=0.95, **options).lazy().collect()


def half_width(row, name):
    return (row[f"{name}_high"] - row[f"{name}_low"]) / 2


@pytest.mark.parametrize("weight", [None, "w"])
def test_standard_errors_are_those_of_statsmodels(weight):
    df = visits(5000)
    right, weights = (df["y"] == df["p"]).to_numpy() * 1.0, df[weight].to_numpy() if weight else 1.0
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": df["c"].to_numpy()}}
    options, ones = {"cluster": "c", "confidence": 0.95, "weight": weight}, np.ones(len(df))

    def reach(outcome, design=ones):
        return 1.96 * WLS(outcome, design, weights).fit(**robust).bse[-1]

    row = df.clf.summary(
        "y", "p", y_score="s", metrics=["accuracy", "brier"], **options
    ).to_dicts()[0]
    assert half_width(row, "accuracy") == pytest.approx(reach(right), rel=0.02)
    assert half_width(row, "brier") == pytest.approx(
        reach(((df["y"] - df["s"]) ** 2).to_numpy()), rel=0.03
    )
    row = df.clf.compare("y", "p", "q", **options).to_dicts()[0]
    gain = (df["y"] == df["q"]).to_numpy() - right
    assert half_width(row, "difference") == pytest.approx(reach(gain), rel=0.03)
    for group in (pl.col("g") == "u", pl.col("c") % 2 == 0):
        table = df.with_columns(g=group).clf.fairness(
            "y", "p", groups="g", metrics="accuracy", **options
        )
        design = np.column_stack([ones, df.select(group).to_series().to_numpy()])
        row = table.filter(~pl.col("is_reference")).to_dicts()[0]
        assert half_width(row, "difference") == pytest.approx(reach(right, design), rel=0.03)


@pytest.mark.parametrize(
    "metric", ["f1_macro", "mcc", "kappa_quadratic", "roc_auc", "average_precision"]
)
def test_other_metrics_vary_as_in_a_bootstrap_of_the_clusters(metric):
    df, rng = visits(1500), np.random.default_rng(1)
    times = rng.multinomial(1500, np.full(1500, 1 / 1500), 300)
    options = {"y_score": "s", "metrics": metric}
    draws = [
        df.clf.summary("y", "p", count=pl.lit(pl.Series(k[df["c"]])), **options)[metric]
        for k in times
    ]
    row = df.clf.summary("y", "p", cluster="c", confidence=0.95, **options).to_dicts()[0]
    assert half_width(row, metric) == pytest.approx(1.96 * pl.concat(draws).std(), rel=0.12)


@every_method
@pytest.mark.parametrize("weight", [None, "w"])
def test_values_stay_and_every_interface_agrees(method, weight):
    table, plain = call(DF, method, cluster="c", weight=weight), call(DF, method, weight=weight)
    assert_same(table.drop(BOUNDS), plain.drop(BOUNDS))
    assert not table.equals(plain)

    source, reads = counting_source(DF)
    assert_same(call(source, method, cluster="c", weight=weight), table)
    assert len(reads) == 1
    two = pl.struct(pl.format("user {}", pl.col("c") // 10), rest=pl.col("c") % 10)
    assert_same(call(DF.reverse(), method, cluster=two, weight=weight), table)
    sums = {"n": pl.len(), "weight": pl.sum("w"), "weight_sq": (pl.col("w") ** 2).sum()}
    cells = DF.group_by("c", "g", "y", "p", "q", "s").agg(**sums)
    stored = call(cells, method, cluster="c", count="n", weight=weight and "weight")
    assert stored.select(BOUNDS).to_numpy() == pytest.approx(
        table.select(BOUNDS).to_numpy(), abs=1e-3 if weight else 1e-9, nan_ok=True
    )


def test_stored_counts_keep_their_clusters_as_a_key():
    counts = DF.clf.counts("y", "p", by=["g", "c"], weight="w")
    options = {"by": "g", "cluster": "c", "confidence": 0.95}
    stored = counts.clf.summary("y_true", "y_pred", count="n", weight="weight", **options)
    assert_same(stored, DF.clf.summary("y", "p", weight="w", **options))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("thresholds", [None, 6])
def test_a_row_of_a_report_or_a_curve_is_that_of_a_summary(weight, thresholds):
    names = ["precision", "fpr", "lift"]
    options = {"by": "g", "cluster": "c", "confidence": 0.9, "weight": weight}
    curve = DF.clf.curve("y", "s", thresholds=thresholds, metrics=[*names, "mcc"], **options)
    for threshold in (0.2, 0.6):
        alone = DF.clf.summary(
            "y", pl.col("s") >= threshold, metrics=[*names, "mcc"], **options
        ).drop("n")
        assert_same(curve.filter(threshold=threshold).select(alone.columns), alone)
    df = DF.with_columns(
        pl.when(pl.col("s") > 0.9).then(2).otherwise(name).alias(name) for name in "yp"
    )
    df = df.with_columns(p=pl.when(pl.col("w") > 1.4).then(2).otherwise("p"))
    report = df.clf.report("y", "p", metrics=names, labels=thresholds and [2, 1], **options)
    for label in (1, 2):
        alone = df.clf.summary("y", "p", metrics=names, positive=label, **options).drop("n")
        assert_same(report.filter(label=label).select(alone.columns), alone)


def test_a_bin_of_a_calibration_is_a_proportion():
    options = {"cluster": "c", "confidence": 0.9}
    bins = DF.clf.calibration("y", "s", bins=2, **options).select("^observed.*$")
    rates = DF.clf.summary("y", "p", by=pl.col("s") > 0.5, metrics="prevalence", **options)
    assert bins.to_numpy() == pytest.approx(rates.select("^prevalence.*$").to_numpy())


def test_clusters_of_one_row_are_independent_rows():
    options = {"y_score": "s", "metrics": ["recall", "mcc", "roc_auc"], "confidence": 0.95}
    alone = DF.clf.summary("y", "p", cluster=pl.row_index(), **options)
    # Korn and Graubard's interval is then Clopper and Pearson's, and t is all but z.
    plain = DF.clf.summary("y", "p", method="exact", **options)
    assert alone.row(0) == pytest.approx(plain.row(0), abs=5e-5)


def test_copies_of_a_row_add_nothing():
    rows = DF.head(400).with_row_index("row")
    copies, options = pl.concat([rows] * 10), {"metrics": "accuracy", "confidence": 0.95}
    fit = OLS((rows["y"] == rows["p"]).to_numpy() * 1.0, np.ones(400)).fit()
    found = copies.clf.summary("y", "p", cluster="row", **options).row(0)[2:]
    assert found == pytest.approx(fit.conf_int()[0], abs=0.004)


@every_method
def test_one_cluster_gives_no_bounds_and_no_rows_no_rows(method):
    bounds = call(DF, method, cluster=pl.lit(1)).select(BOUNDS)
    assert bounds.null_count().row(0) == (bounds.height,) * bounds.width
    assert_same(call(DF.clear(), method, cluster="c"), call(DF, method, cluster="c").clear())


@every_method
@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_cluster_follows_nulls(method, missing):
    df = DF.with_columns(c=pl.when(pl.col("c") > 2).then(pl.col("c") * 1.0).otherwise(missing))
    with pytest.raises(InputError, match="cluster column 'c' is null or NaN"):
        call(df, method, cluster="c")
    kept = call(DF.filter(pl.col("c") > 2), method, cluster="c")
    assert_same(call(df, method, cluster="c", nulls="drop"), kept)


def test_cluster_is_refused_where_it_would_change_nothing():
    assert_refused(DF, "which need a level", lambda clf: clf.summary("y", "p", cluster="c"))
    assert_refused(DF, "add it to `by`", lambda clf: clf.counts("y", "p", cluster="c"))
    with pytest.raises(InputError, match="does not take `cluster`"):
        pl.col("y").clf.f1("p", cluster="c")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_command(kind, tmp_path):
    getattr(DF, f"write_{kind}")(path := tmp_path / f"rows.{kind}")
    line = f"summary {path} --true y --pred p --by g --cluster c"
    expected = DF.clf.summary("y", "p", by="g", cluster="c", confidence=0.95)
    assert_same(pl.DataFrame(cli(f"{line} --confidence 0.95").rows), expected)
    assert "pass --confidence" in cli(line).err


def test_the_page_shows_the_clustered_intervals():
    options = {"cluster": "c", "confidence": 0.95}
    page = DF.clf.html_report("y", "p", y_score="s", by="g", groups="g", features="g", **options)
    row = DF.clf.summary("y", "p", y_score="s", metrics=["accuracy", "roc_auc"], **options).row(0)
    assert f"{row[2]:.3f}–{row[3]:.3f}" in page
    assert f"{row[5]:.3f}–{row[6]:.3f}" in page


def test_clusters_that_lessen_a_variance_leave_the_allowance_whole():
    y = np.r_[np.arange(400) % 2, [1] * 4, [0] * 10]
    s = np.r_[np.random.default_rng(0).normal(size=400) + 0.8 * y[:400], y[400:]]
    df = pl.DataFrame({"y": y, "s": s, "g": np.arange(414) >= 400, "c": np.arange(414) % 20})
    plain, clustered = (
        df.clf.fairness("y", y_score="s", groups="g", cluster=c).row(1, named=True)
        for c in (None, "c")
    )
    assert clustered["difference_low"] == pytest.approx(plain["difference_low"], abs=0.02)
