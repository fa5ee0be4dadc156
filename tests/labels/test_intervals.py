import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef
from statsmodels.api import WLS
from statsmodels.stats.proportion import proportion_confint

from polars_clfmetrics import Metric
from polars_clfmetrics.metrics import find_metrics
from tests.helpers import CLASS_METRICS, SLICE_METRICS, assert_refused, assert_same, predictions


def bounds(table, name):
    return table.select(f"{name}_low", f"{name}_high").to_numpy()


@pytest.mark.parametrize("seed", range(5))
def test_proportions_and_f1_use_wilson(seed):
    names = ["tp", "fp", "fn", "precision", "f1"]
    table = predictions(seed, rows=80).clf.report("y", "p", metrics=names, confidence=0.9)
    tp, fp, fn = (table[name].to_numpy() for name in names[:3])
    expected = np.column_stack(proportion_confint(tp, tp + fp, 0.1, "wilson"))
    assert bounds(table, "precision") == pytest.approx(expected, abs=1e-12)
    jaccard = np.column_stack(proportion_confint(tp, tp + fp + fn, 0.1, "wilson"))
    assert bounds(table, "f1") == pytest.approx(2 * jaccard / (1 + jaccard), abs=1e-12)
    assert "tp_low" not in table.columns


def test_three_of_three_is_not_certain():
    table = pl.DataFrame({"y": [1, 1, 1]}).clf.report("y", "y", confidence=0.95)
    assert bounds(table, "recall")[0] == pytest.approx([0.4385, 1], abs=1e-4)


def test_weights_give_the_variance_of_a_weighted_mean():
    df = predictions(3, rows=20_000, accuracy=0.5)
    df = df.with_columns(pl.col("w") * pl.when(pl.col("y") == pl.col("p")).then(1).otherwise(3))
    w, right = df.filter(y=1)["w"].to_numpy(), df.filter(y=1)["p"].to_numpy() == 1
    fit = WLS(right, np.ones(len(w)), w).fit(cov_type="HC0")
    options = {"positive": 1, "metrics": ["recall", "mcc", "f2"], "confidence": 0.95}
    table = df.clf.summary("y", "p", weight="w", **options)
    assert bounds(table, "recall")[0] == pytest.approx(fit.conf_int()[0], abs=3e-4)
    assert_same(df.clf.summary("y", "p", weight=pl.col("w") * 1000, **options), table)
    constant = df.clf.summary("y", "p", weight=pl.lit(7), **options)
    assert_same(constant, df.clf.summary("y", "p", **options))


def test_other_intervals_agree_with_a_bootstrap_of_the_rows():
    df, rng = predictions(0, rows=2000, classes=3, accuracy=0.7), np.random.default_rng(0)
    y, p = df["y"].to_numpy(), df["p"].to_numpy()
    samples = rng.integers(0, len(y), (300, len(y)))
    draws = [
        (f1_score(y[i], p[i], average="macro"), matthews_corrcoef(y[i], p[i])) for i in samples
    ]
    table = df.clf.summary("y", "p", metrics=["f1_macro", "mcc"], confidence=0.9)
    for name, expected in zip(
        ["f1_macro", "mcc"], np.quantile(draws, [0.05, 0.95], 0).T, strict=True
    ):
        assert bounds(table, name)[0] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("seed", range(14))
def test_every_interval_is_in_range_holds_its_estimate_and_has_width(seed):
    df = predictions(seed) if seed else pl.DataFrame({"y": [1, 1], "p": 1, "g": "u", "w": 1.0})
    options = {"by": "g", "weight": [None, "w"][seed % 2], "confidence": 0.95}
    own = Metric("cost", 5 * pl.col("fn") + pl.col("fp"))
    tables = [
        df.clf.report("y", "p", metrics=[*CLASS_METRICS, own], **options),
        df.clf.summary(
            "y", "p", metrics=SLICE_METRICS + CLASS_METRICS, positive=1, labels=range(5), **options
        ),
        df.clf.summary("y", "p", metrics=SLICE_METRICS, **options),
    ]
    for table in tables:
        for metric in find_metrics([*CLASS_METRICS, *SLICE_METRICS, own]):
            if metric.name in table.columns and not metric.is_count:
                for value, low, high in table.select(
                    pl.col(f"^{metric.name}(_low|_high)?$")
                ).rows():
                    if value is None:
                        assert (low, high) == (None, None)
                    else:
                        assert metric.bounds[0] <= low <= value <= high <= metric.bounds[1], (
                            metric.name
                        )
                        assert low < high, metric.name


def test_intervals_depend_on_the_slices_own_rows_alone():
    df = predictions(5, rows=300, accuracy=0.6)
    options = {"metrics": ["mcc", "lift", "recall_macro"], "positive": 1, "confidence": 0.95}
    table = df.clf.summary("y", "p", by="g", **options)
    assert_same(df.reverse().lazy().clf.summary("y", "p", by="g", **options), table)
    assert_same(df.filter(g="v").clf.summary("y", "p", **options), table.filter(g="v").drop("g"))


def test_weighted_counts_need_their_squares():
    cells = predictions(0).clf.counts("y", "p", weight="w").drop("weight_sq")
    options = {"count": "n", "weight": "weight", "confidence": 0.95}
    assert_refused(cells, "'weight_sq'", lambda clf: clf.report("y_true", "y_pred", **options))


def test_a_listed_class_without_rows_may_or_may_not_exist():
    df, options = predictions(0, rows=2000, classes=3), {"metrics": "f1_macro", "confidence": 0.95}
    _, value, low, high = df.clf.summary("y", "p", **options).row(0)
    _, listed, least, most = df.clf.summary("y", "p", labels=range(4), **options).row(0)
    assert listed == pytest.approx(0.75 * value)
    assert least == pytest.approx(0.75 * low, abs=0.005)
    assert most > high - 0.005
