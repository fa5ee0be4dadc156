"""An interval depends on the rows, and not on their units or on how they were handed over."""

import numpy as np
import polars as pl
import pytest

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
