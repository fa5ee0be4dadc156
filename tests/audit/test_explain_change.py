"""`explain_change`."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

from polars_clfmetrics import Clf
from tests.helpers import assert_refused, assert_same, scored

FEATURES = ["g", "x", "day", "k"]


def periods(seed=0, rows=3000):
    rng, df = np.random.default_rng(seed), scored(seed, rows)
    return df.with_columns(
        new=rng.random(rows) < df["g"].replace_strict({"u": 0.2, "v": 0.5, "w": 1.0}).to_numpy(),
        x=pl.Series(rng.normal(size=rows)).scatter([0, 1, 2], [None, np.nan, np.inf]),
        day=np.datetime64("2024-01-01") + rng.integers(0, 90, rows).astype("m8[D]"),
        k=rng.integers(0, 3, rows),
        c=rng.integers(0, 50, rows),
    )


def test_a_shift_in_the_mix_is_told_from_a_model_that_got_worse():
    df = pl.DataFrame(
        [
            *[("easy", False, 1, 720), ("easy", False, 0, 80)],
            *[("hard", False, 1, 120), ("hard", False, 0, 80)],
            *[("easy", True, 1, 450), ("easy", True, 0, 50)],
            *[("hard", True, 1, 200), ("hard", True, 0, 300)],
        ],
        ["kind", "new", "p", "n"],
        orient="row",
    ).with_columns(y=1)
    found = df.clf.explain_change("y", "p", after="new", features="kind", count="n")
    low, high = confint_proportions_2indep(200, 500, 120, 200, method="newcomb")
    assert found.row(0)[:2] == ("kind", "hard")
    hard = [0.2, 0.5, 0.6, 0.4, 0.3 * (0.5 - 0.745), 0.35 * -0.2, 0.35 * low, 0.35 * high]
    assert found.row(0)[2:] == pytest.approx(hard)
    assert found.row(1)[2:8] == pytest.approx([0.8, 0.5, 0.9, 0.9, -0.3 * (0.9 - 0.745), 0])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", ["accuracy", "precision", "fpr", "f1", "log_loss", "brier"])
def test_the_parts_sum_to_the_change(metric, weight):
    df, options = periods(), {"y_score": "s", "weight": weight}
    found = df.clf.explain_change(
        "y", "p", after="new", features=FEATURES, metric=metric, by="h", **options
    )
    whole = df.clf.summary("y", "p", by=["h", "new"], metrics=metric, **options)[metric]
    total = pl.col("mix") + pl.col("within")
    for h, _, change, *shares in (
        found.group_by("h", "feature").agg(total.sum(), pl.sum("^share.*$")).rows()
    ):
        assert change == pytest.approx(whole[2 * h + 1] - whole[2 * h], abs=1e-12)
        assert shares == pytest.approx([1, 1])
    harm = found.filter(h=0).select(total.round(12)).to_series()
    assert harm.is_sorted(descending=metric in ("fpr", "log_loss", "brier"))


def test_values_are_named_and_one_that_is_new_borrows_its_rate():
    found = periods().clf.explain_change("y", "p", after="new", features=FEATURES)
    names = {name: {*part["value"]} for (name,), part in found.group_by("feature")}
    assert (names["g"], names["k"], len(names["day"])) == ({*"uvw"}, {*"012"}, 10)
    assert {None, "NaN", ">= 1.3"} <= names["x"]
    new = found.filter(value="w").select("share_before", "before", "within", "within_low")
    assert new.row(0) == (0, None, 0, None)


@pytest.mark.parametrize("more", [{}, {"metric": "brier", "weight": "w", "cluster": "c"}])
def test_every_way_to_call_it_agrees(more, tmp_path):
    df, options = periods(), {"y_score": "s", "features": ["g", "x", pl.col("k") > 0], **more}
    found = df.clf.explain_change(
        "y", "p", after=pl.col("day") >= date(2024, 3, 1), by="h", **options
    )
    df.write_parquet(tmp_path / "rows.parquet")
    options["after"] = "day >= DATE '2024-03-01'"
    for clf in (df.lazy().clf, Clf.from_parquet(tmp_path)):
        assert_same(clf.explain_change("y", "p", by="h", **options), found)
    assert_same(df.filter(h=1).clf.explain_change("y", "p", **options), found.filter(h=1).drop("h"))


def test_a_slice_with_one_period_has_no_change():
    found = periods().clf.explain_change("y", "p", after="new", features="k", by="g")
    assert found.filter(g="w").select("mix", "within").null_count().row(0) == (3, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": "roc_auc"}, "no mean of its values on their parts"),
        ({"metric": "f1_macro"}, "no mean of its values on their parts"),
        ({"after": "k > 9"}, "selects no row"),
        ({"after": "k"}, "must be a condition"),
        ({"after": "x > 0"}, "after column 'x' is null or NaN in 2 rows"),
        ({"after": "day > 2024-03-01"}, "write a date as DATE"),
    ],
)
def test_refusals(changes, message):
    options = {"after": "new", "features": "g", "y_score": "s"} | changes
    assert_refused(periods(), message, lambda clf: clf.explain_change("y", "p", **options))


def test_times_with_a_zone_are_binned_by_their_own_days():
    hour = pl.int_range(240)
    ts = pl.datetime(2024, 3, 1 + hour // 24, hour % 24, time_zone="Asia/Tokyo")
    df = pl.select(ts=ts, y=1, late=hour % 2 == 1)
    table = df.clf.explain_change("y", "y", after="late", features="ts")
    assert sorted(table["value"]) == [f"2024-03-{day:02}" for day in range(1, 11)]
    assert table["share_after"].to_list() == [0.1] * 10


def test_infinite_values_do_not_pass_under_a_finite_name():
    df = pl.DataFrame({"x": [1.0, 1.0, np.inf, np.inf], "late": [False, True] * 2, "y": 1})
    table = df.clf.explain_change("y", "y", after="late", features="x")
    assert table["value"].to_list() == ["1.0 or infinite"]
