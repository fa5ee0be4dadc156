"""An interval depends on the rows, and not on their units or on how they were handed over."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.helpers import assert_same


def rows(size=240):
    rng = np.random.default_rng(0)
    y = rng.random(size) < 0.4
    s = (0.3 * y + 0.7 * rng.random(size)).round(1)
    columns = {"y": y, "s": s, "p": s > 0.4, "q": y ^ (rng.random(size) < 0.1)}
    keys = {"g": rng.integers(0, 2, size), "c": rng.integers(0, 40, size)}
    return pl.DataFrame(columns | keys | {"w": rng.lognormal(0, 1, size)})


SCORES = ["roc_auc", "average_precision", "brier", "ece"]
LABELS = ["accuracy", "f1", "f1_macro", "mcc"]
CALLS = {
    "report": lambda clf, **o: clf.report("y", "p", metrics=["recall", "f1"], **o),
    "summary": lambda clf, **o: clf.summary("y", "p", y_score="s", metrics=LABELS + SCORES, **o),
    "calibration": lambda clf, **o: clf.calibration("y", "s", **o),
    "curve": lambda clf, **o: clf.curve("y", "s", metrics=["recall", "f1"], **o),
    "compare": lambda clf, **o: clf.compare("y", "p", "q", metrics=LABELS, **o),
    "fairness": lambda clf, **o: clf.fairness("y", "p", groups="g", metrics=LABELS, **o),
}


def limits(table):
    return table.lazy().select(pl.col("^.*_low$"), pl.col("^.*_high$")).collect()


@pytest.mark.parametrize("cluster", [None, "c"])
@pytest.mark.parametrize("method", CALLS)
def test_the_unit_of_the_weights_and_the_engine_do_not_matter(method, cluster):
    df, options = rows(), {"confidence": 0.95, "cluster": cluster}
    expected = limits(CALLS[method](df.clf, weight="w", **options))
    assert_same(limits(CALLS[method](df.lazy().clf, weight="w", **options)), expected)
    for scale in (1000, 0.001):
        assert_same(limits(CALLS[method](df.clf, weight=pl.col("w") * scale, **options)), expected)


@pytest.mark.parametrize("method", CALLS)
def test_intervals_go_on_narrowing_into_trillions_of_rows(method):
    def widths(count):
        found = CALLS[method](rows().clf, count=pl.lit(count), confidence=0.95)
        found = found.drop("bin_low", "bin_high", strict=False)
        low, high = (found.select(pl.col(f"^.*_{end}$")).to_numpy() for end in ("low", "high"))
        return high - low

    fewer, more = widths(10**6), widths(10**10)
    varied = fewer > 1e-5
    assert varied.any()
    assert more[varied] == pytest.approx(fewer[varied] / 100, rel=0.03)


@pytest.mark.parametrize("confidence", [None, 0.95])
def test_rows_without_weight_have_no_average(confidence):
    df = pl.DataFrame({"y": [[1], [1, 2], [2]], "p": [[1], [2], [1]], "w": [0.0, 0, 0]})
    found = df.clf.summary("y", "p", weight="w", metrics="f1_samples", confidence=confidence)
    assert set(found.select(pl.col("^f1.*$")).row(0)) == {None}


@pytest.mark.parametrize("metric", ["roc_auc_fpr0.2", "equal_error_rate"])
@pytest.mark.parametrize("more", [{}, {"reference": "overall", "margins": True}])
def test_rounding_does_not_set_the_limits_of_perfect_groups(metric, more):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y, w = rng.integers(0, 2, 200), rng.random(200) + 0.5
        df = pl.DataFrame({"y": y, "s": y + rng.random(200), "w": w})
        df = df.with_columns(g=rng.integers(0, 2, 200), c=rng.integers(0, 8, 200))
        options = {"y_score": "s", "groups": "g", "cluster": "c", "weight": "w", **more}
        tables = (x.clf.fairness("y", metrics=metric, **options) for x in (df, df.reverse()))
        assert_frame_equal(*tables)


def test_a_kappa_of_zero_is_no_reference_for_a_ratio():
    df = pl.DataFrame({"g": [0, 1] * 50, "y": np.random.default_rng(2).integers(0, 3, 100), "p": 1})
    table = df.clf.disparity("y", "p", groups="g", metrics="kappa_quadratic")
    assert table.select("difference", "ratio").row(0) == (0, None)


def test_a_constant_weight_leaves_the_limits_of_ece_alone():
    rng = np.random.default_rng(3)
    df = pl.DataFrame({"y": rng.integers(0, 2, 200), "s": rng.random(200).round(1), "w": 0.1})
    options = {"metrics": "ece", "confidence": 0.95}
    assert_frame_equal(*(df.clf.score_summary("y", "s", weight=w, **options) for w in (None, "w")))


def test_a_perfect_reference_is_expected_to_stay_exactly_perfect():
    df = pl.DataFrame({"t": range(5), "y": 1, "p": [1, 1, 1, 1, 0], "n": [20, 110, 20, 30, 100]})
    options = {"time": "t", "every": "1i", "reference_period": (0, 4), "metrics": "accuracy"}
    last = df.clf.monitor("y", "p", count="n", **options).row(-1, named=True)
    assert (last["expected"], last["expected_high"], last["alert"]) == (1, 1, True)


def test_a_calibration_slope_of_zero_has_finite_limits():
    df = pl.DataFrame({"y": [0, 1, 0, 1] * 5, "s": [0.25, 0.25, 0.75, 0.75] * 5})
    _, value, low, high = df.clf.score_summary(
        "y", "s", metrics="calibration_slope", confidence=0.95
    ).row(0)
    assert value == 0
    assert -2 < low < 0 < high < 2


def small_tables(count, classes):
    """With few rows and few distinct weights, sums often tie or cancel but for their rounding."""
    rng = np.random.default_rng(classes)
    table = np.repeat(np.arange(count), rng.choice([3, 4, 8, 12, 30, 60], count))
    size, kind = len(table), table % 3
    y = rng.integers(0, classes, size)
    is_right = rng.random(size) < rng.choice([0, 0.5, 0.9, 1], count)[table]
    weights = [np.full(size, 1 / 3), rng.choice([0, 0.1, 0.7], size), rng.lognormal(0, 2, size)]
    return pl.DataFrame(
        {
            "table": table,
            "y": y,
            "p": np.where(is_right, y, rng.integers(0, classes, size)),
            "s": rng.random(size).round(1),
            "w": np.choose(kind, weights),
            "u": rng.integers(0, rng.choice([2, 3, 6, 30], count)[table]),
            "g": rng.integers(0, 3, size),
        }
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_order_of_weighted_and_clustered_rows_moves_no_limit(classes):
    df = small_tables(3000, classes)
    shared = {"by": "table", "weight": "w", "cluster": "u", "confidence": 0.95}
    binary = pl.col("y") == 1, pl.col("p") == 1
    averages = ["selection_rate_macro", "specificity_macro", "lr_negative_macro", "mcc"]
    for call in [
        lambda clf: clf.summary("y", "p", metrics=averages, **shared),
        lambda clf: clf.report("y", "p", metrics=["prevalence", "npv", "f1"], **shared),
        lambda clf: clf.fairness(*binary, groups="g", metrics=["recall", "mcc"], **shared),
        lambda clf: clf.fairness(*binary, groups="g", reference="highest", **shared),
        lambda clf: clf.curve(binary[0], "s", thresholds=5, metrics="precision", **shared),
    ]:
        one, other = (
            call(rows.clf).drop("p_adjusted", strict=False) for rows in (df, df.reverse())
        )
        assert_frame_equal(one, other, rel_tol=1e-6, abs_tol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_unit_of_the_weights_moves_no_limit_of_a_perfect_ranking(seed):
    w = np.random.default_rng(seed).lognormal(size=12)
    df = pl.DataFrame({"y": [0] * 6 + [1] * 6, "s": np.arange(12.0), "w": w})
    asked = {"metrics": ["roc_auc", "average_precision", "ks"], "confidence": 0.95}
    first, *others = (
        df.clf.score_summary("y", "s", weight=pl.col("w") * k, **asked) for k in (1, 0.1, 3)
    )
    for table in others:
        assert_same(table, first)


@pytest.mark.parametrize("method", CALLS)
def test_weights_of_zero_and_one_value_give_the_limits_of_the_rows_that_have_it(method):
    df, is_kept = rows(), pl.col("w") > 0.6
    masked = CALLS[method](df.clf, weight=is_kept * 0.3, confidence=0.95)
    assert_same(limits(masked), limits(CALLS[method](df.filter(is_kept).clf, confidence=0.95)))
