"""`disparity`'s intervals, and `fairness` against the highest group."""

import polars as pl
import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.proportion import confint_proportions_2indep

from tests.helpers import assert_same, predictions


def hiring(**groups):
    rows = [(g, hired, n) for g, (k, of) in groups.items() for hired, n in [(1, k), (0, of - k)]]
    return pl.DataFrame(rows, ["g", "hired", "n"], orient="row")


def newcombe(first, second, alpha):
    return confint_proportions_2indep(*first, *second, method="newcomb", alpha=alpha)


def test_the_gap_between_two_groups_has_newcombes_interval():
    (row,) = (
        hiring(a=(30, 100), b=(90, 150))
        .clf.disparity(None, "hired", groups="g", count="n")
        .to_dicts()
    )
    assert (row["lowest_group"], row["highest_group"]) == ("a", "b")
    limits = row["difference_low"], row["difference_high"]
    assert limits == pytest.approx(newcombe((90, 150), (30, 100), 0.05))
    assert row["ratio_low"] < row["ratio"] == 0.5 < row["ratio_high"] < 1


def test_a_tiny_group_sets_the_gap_but_not_its_lower_limit():
    df = hiring(tiny=(0, 3), low=(400, 1000), high=(600, 1000))
    (row,) = df.clf.disparity(None, "hired", groups="g", count="n").to_dicts()
    assert (row["difference"], row["lowest_group"]) == (0.6, "tiny")
    assert row["difference_low"] == pytest.approx(newcombe((600, 1000), (400, 1000), 0.05 / 3)[0])


def test_the_ends_of_crossed_groups_are_named_by_both():
    df = predictions(0, rows=400, classes=2, accuracy=0.6)
    rates = df.group_by("g", "h").agg(pl.col("p").mean()).sort("p")
    row = df.clf.disparity("y", "p", groups=["g", "h"]).row(0, named=True)
    ends = ["{} & {}".format(*rates.row(place)) for place in (0, -1)]
    assert [row["lowest_group"], row["highest_group"]] == ends


def test_weighted_counts_without_squares_still_have_gaps():
    df = predictions(0, rows=400, classes=2, accuracy=0.6)
    counts = df.clf.counts("y", "p", by="g", weight="w").drop("weight_sq")
    found = counts.clf.disparity("y_true", "y_pred", groups="g", count="n", weight="weight")
    assert_same(found, df.clf.disparity("y", "p", groups="g", weight="w", confidence=None))
    assert found["ratio_low"].null_count() == found.height


def test_against_the_highest_every_pair_is_allowed_for():
    df = hiring(a=(60, 100), b=(30, 100), c=(55, 100), d=(50, 100))
    table = df.clf.fairness(None, "hired", groups="g", count="n", reference="highest")
    row = table.filter(g="b").row(0, named=True)
    assert row["p_adjusted"] == pytest.approx(6 * fisher_exact([[30, 70], [60, 40]]).pvalue)
    assert row["difference_low"] == pytest.approx(newcombe((30, 100), (60, 100), 0.05)[0])
    assert row["difference_high"] == pytest.approx(newcombe((30, 100), (60, 100), 0.05 / 6)[1])


def test_a_ratio_that_wald_cannot_bound_takes_no_limits_from_another_rate():
    cells = {"g": [0] * 4 + [1] * 4, "y": [1, 1, 0, 0] * 2, "p": [1, 0] * 4}
    df = pl.DataFrame(cells | {"n": [40, 10, 0, 50, 38, 12, 10, 40]})
    table = df.clf.disparity("y", "p", groups="g", count="n", method="wald")
    assert table.filter(criterion="equalized_odds").select("^ratio.*$").row(0) == (0, None, None)
