"""Partial AUC, metrics at a cut, the calibration fit and net benefit."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from polars_clfmetrics import InputError
from tests import oracles
from tests.helpers import assert_refused, close, scored

ORACLES = {
    "roc_auc_fpr0.05": partial(roc_auc_score, max_fpr=0.05),
    "roc_auc_fpr0.5": partial(roc_auc_score, max_fpr=0.5),
    "roc_auc_fpr1": roc_auc_score,
    "recall_at_fpr0": partial(oracles.recall_at_fpr, 0),
    "recall_at_fpr0.25": partial(oracles.recall_at_fpr, 0.25),
    "recall_at_precision0.75": partial(oracles.recall_at_precision, 0.75),
    "recall_at_precision1": partial(oracles.recall_at_precision, 1),
    "precision_at_1": partial(oracles.precision_at, 1),
    "precision_at_7": partial(oracles.precision_at, 7),
    "precision_at_5000": partial(oracles.precision_at, 5000),
    "recall_at_7": partial(oracles.recall_at, 7),
    "equal_error_rate": oracles.equal_error_rate,
}
FITS = ["calibration_slope", "calibration_intercept"]


def values(y, s, *metrics):
    return pl.DataFrame({"y": y, "s": s}).clf.score_summary("y", "s", metrics=metrics).row(0)[1:]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("rows", "digits"), [(60, 1), (200, 9), (700_000, 6)])
def test_each_slice_agrees_with_the_oracles(rows, digits, weight):
    df = scored(rows, rows).with_columns(pl.col("s").round(digits)).filter(pl.col("w") > 0)
    by = "g" if rows < 1000 else "h"
    for row in df.clf.score_summary("y", "s", by=by, weight=weight, metrics=[*ORACLES]).to_dicts():
        y, s, w = df.filter(pl.col(by) == row[by]).select("y", "s", w=weight or 1.0).to_numpy().T
        for name in ORACLES if rows < 1000 else [*ORACLES][::3]:
            assert row[name] == close(ORACLES[name](y, s, sample_weight=w), 1e-9), name


def test_known_answers():
    tied = [1, 1, 0, 0, 1], [0.9, 0.5, 0.5, 0.5, 0.1]
    assert values(*tied, "precision_at_2", "recall_at_2") == pytest.approx((2 / 3, 4 / 9))
    assert values([0, 1], [0.9, 0.1], "recall_at_fpr0.5", "recall_at_precision0.9") == (0, 0)
    nine_of_ten = [0, *[1] * 9, 0], np.linspace(1, 0, 11)
    assert values(*nine_of_ten, "recall_at_precision0.9") == (1,)
    by_chance = values([1, 0], [0.5, 0.5], "equal_error_rate", "roc_auc_fpr0.1")
    assert by_chance == pytest.approx((0.5, 0.5))
    perfect = values([1, 1, 0], [0.9, 0.8, 0.1], "roc_auc_fpr0.1", "equal_error_rate")
    assert perfect == (1, 0)


def test_what_a_slice_of_one_class_leaves_undefined():
    names = "recall_at_fpr0.1", "recall_at_precision0.5", "precision_at_1", "equal_error_rate"
    assert values([1, 1], [0.2, 0.7], *names, *FITS) == (None, 1, 1, None, None, None)
    assert values([0, 0], [0.2, 0.7], *names, *FITS) == (None, None, 0, None, None, None)


@pytest.mark.parametrize("name", ["roc_auc_fpr0", "recall_at_fpr5", "precision_at_0"])
def test_a_number_out_of_range_is_no_metric(name):
    with pytest.raises(InputError, match="unknown metric"):
        values([0, 1], [0.2, 0.7], name)


@pytest.mark.parametrize("distort", [lambda s: s, lambda s: s**9, lambda s: 0.5 + (s - 0.5) / 1e4])
def test_the_fit_is_that_of_statsmodels(distort):
    df = scored(3, 3000).with_columns(distort(pl.col("s")).alias("s"))
    row = df.clf.score_summary("y", "s", weight="w", metrics=FITS).row(0, named=True)
    y, s, w = df.filter(pl.col("w") > 0).select("y", "s", "w").to_numpy().T
    for name in FITS:
        assert row[name] == close(oracles.FROM_SCORES[name](y, s, w), 1e-9)


def test_on_many_rows_the_fit_has_the_usual_interval():
    df = scored(4, 50_000)
    row = df.clf.score_summary("y", "s", metrics=FITS[0], confidence=0.95).row(0)
    fit = oracles.logistic_fit(*df.select("y", "s", 1.0).to_numpy().T, has_slope=True)
    assert row[2:] == pytest.approx(fit.conf_int()[1], abs=2e-3)


def test_a_score_that_parts_the_classes_has_no_slope():
    slope, intercept = values([0, 0, 1, 1], [0.1, 0.5, 0.5, 0.9], *FITS)
    assert (slope, intercept) == (None, close(0, 1e-9))


@pytest.mark.parametrize("thresholds", [None, [0, 0.1, 0.5, 1]])
def test_net_benefit(thresholds):
    df = scored(5, 400)
    options = {"metrics": "net_benefit", "weight": "w", "confidence": 0.95}
    for row in df.clf.curve("y", "s", thresholds=thresholds, **options).to_dicts():
        t, (y, s, w) = row["threshold"], df.select("y", "s", "w").to_numpy().T
        if t == 1:
            assert row["net_benefit"] is None
            continue
        gains = (s >= t) * np.where(y, 1, -t / (1 - t))
        assert row["net_benefit"] == close(np.average(gains, weights=w), 1e-9)
        assert row["net_benefit_low"] < row["net_benefit"] < row["net_benefit_high"]
    logits = df.with_columns(pl.col("s") * 5)
    assert_refused(logits, "outside", lambda clf: clf.curve("y", "s", metrics="net_benefit"))


@pytest.mark.parametrize("positive", [0, 1])
def test_with_a_positive_class_two_score_columns_are_as_good_as_one(positive):
    s = pl.Series([0.4] * 5 + [0.8] * 5)
    df = pl.DataFrame({"y": [1, 0, 0, 0, 0, 1, 1, 1, 0, 0], "0": 1 - s, "1": s})
    asked = {"metrics": [*FITS, "ece", "brier", "log_loss"], "positive": positive}
    found = df.clf.score_summary("y", {0: "0", 1: "1"}, **asked).row(0)
    assert found == pytest.approx(df.clf.score_summary("y", str(positive), **asked).row(0))
    assert found[1] == pytest.approx(1)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_the_fit_leaves_out_scores_of_0_and_1_and_says_so(dtype, caplog):
    calibrated = pl.DataFrame(
        {"y": [1, 0, 0, 0, 1, 1, 1, 0] * 12, "s": ([0.25] * 4 + [0.75] * 4) * 12}
    )
    df = pl.concat([calibrated, pl.DataFrame({"y": [1, 0, 1], "s": [0.0, 1.0, 1.0]})])
    asked = {"metrics": FITS, "confidence": 0.95}
    with caplog.at_level("INFO", "polars_clfmetrics"):
        n, *found = df.cast({"s": dtype}).clf.score_summary("y", "s", **asked).row(0)
    assert (n, found[0], found[3]) == (99, close(1, 1e-9), close(0, 1e-9))
    assert found == pytest.approx(calibrated.clf.score_summary("y", "s", **asked).row(0)[1:])
    assert caplog.messages == ["the calibration fit leaves out a score of exactly 0 or 1 in 3 rows"]
    assert df.tail(3).clf.score_summary("y", "s", metrics=FITS).row(0) == (3, None, None)


@pytest.mark.parametrize("weight", [1 / 3, 0.1, 0.7, 1e-3 / 7])
@pytest.mark.parametrize(
    "where", ["precision >= 0.9", "precision BETWEEN 0.9 AND 1", "precision > 0.9"]
)
def test_rounding_in_equal_weights_decides_no_bound_and_no_tie(weight, where):
    df = pl.DataFrame({"y": [0] + [1] * 9 + [0] * 10, "s": np.linspace(1, 0, 20), "w": weight})
    plain, weighted = (df.clf.best_threshold("y", "s", where=where, weight=w) for w in (None, "w"))
    assert (
        [*weighted["threshold"]] == [*plain["threshold"]] == [None if "> " in where else df["s"][9]]
    )
    if "> " not in where:
        assert weighted.clf.require(where).height == 1

    tied = pl.DataFrame({"y": [1, 0] * 30, "s": np.linspace(1, 0, 60), "w": weight})
    assert tied.clf.best_threshold("y", "s", maximize="accuracy", weight="w")["threshold"][0] == 1


def test_a_rate_in_a_name_may_be_written_as_python_prints_it():
    names = [
        f"{stem}{rate}" for stem in ("recall_at_fpr", "roc_auc_fpr") for rate in (1e-5, "0.00001")
    ]
    found = scored(6, 300).clf.score_summary("y", "s", metrics=names)
    assert found.columns[1:] == names
    assert found.row(0)[1::2] == found.row(0)[2::2]


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_sends_scorecard_points_to_the_curve(strategy):
    points = pl.DataFrame({"y": [0, 1, 1], "s": [540, 610, 720]})
    message = "not probabilities, such as points or logits, use `curve`"
    assert_refused(points, message, lambda clf: clf.calibration("y", "s", strategy=strategy))


def test_of_tied_scores_the_top_class_is_the_one_that_accuracy_counts():
    df = pl.DataFrame({"y": [0, 0, 0, 1], "s": [[0.4, 0.4, 0.2]] * 4})
    table = df.clf.summary("y", y_score="s", labels=range(3), metrics=["accuracy", "ece"])
    assert table.row(0) == pytest.approx((4, 0.75, 0.75 - 0.4))
