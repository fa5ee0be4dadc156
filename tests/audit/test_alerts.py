"""The verdicts of `monitor`: `alert`, `smoothed` and `sustained`."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

from polars_clfmetrics import RequirementError
from tests.audit.test_monitor import DAILY, START, STEPS, counted, days
from tests.helpers import assert_same

LAST = "window = MAX(window)"


def accuracy(df, **options):
    return df.clf.monitor("y", "p", **STEPS | {"metrics": "accuracy"} | options)


@pytest.mark.parametrize("period", [None, "4d"])
@pytest.mark.parametrize("more", [{}, {"weight": "w", "cluster": "c", "margins": True}])
def test_later_data_changes_no_earlier_window(period, more):
    df = days([0.1] * 25 + [0.2] * 10 + [0.5] * 5, rows=200)
    # Later days bring a slice, and far heavier rows.
    is_late = pl.col("day") > START + timedelta(33)
    df = df.with_columns(
        g=pl.when(is_late & (pl.col("c") < 100)).then(pl.lit("new")).otherwise("g"),
        w=pl.when(is_late).then(pl.col("w") * 100).otherwise("w"),
    )
    metrics = ["accuracy", "recall", "f1_macro", "mcc", "lr_negative", "roc_auc", "brier", "ece"]
    options = DAILY | more | {"y_score": "s", "by": "g", "period": period, "metrics": metrics}
    whole = df.clf.monitor("y", "p", **options).filter(pl.col("g").ne_missing("new"))
    assert whole["alert"].any()
    assert whole["sustained"].any()
    for night in (21, 33):
        early = df.filter(pl.col("day") < START + timedelta(night)).clf.monitor("y", "p", **options)
        assert_same(whole.filter(pl.col("window") <= early["window"].max()), early)


def test_alpha_is_shared_by_the_horizon_and_the_slices():
    df = counted([0.9] * 40, rows=2000)
    alone = accuracy(df)
    assert_same(accuracy(df, alpha=0.5, horizon=300), alone)
    assert_same(accuracy(df.join(pl.select(g=[0, 1]).explode("g"), how="cross"), by="g", horizon=15)
                .filter(g=0).drop("g"), alone)  # fmt: skip
    assert accuracy(df, horizon=365)["expected_low"][-1] < alone["expected_low"][-1]


def test_where_noise_is_nothing_the_limits_are_a_prediction_interval():
    # The days alternate, so they show no autocorrelation.
    values = 0.5 + np.random.default_rng(0).uniform(0, 0.002, 29) * (-1) ** np.arange(29)
    table = accuracy(counted(values, rows=10**12))
    usual, last = table["value"][:28].to_numpy(), table.row(-1, named=True)
    reach = stats.t.isf(0.05 / 30, 27) * usual.std(ddof=1) * (1 + 1 / 28) ** 0.5
    assert last["expected"] - last["expected_low"] == pytest.approx(reach, rel=1e-3)


def test_the_drift_is_dersimonian_and_lairds():
    rows = np.r_[np.tile([200_000, 500_000], 14), 200_000]
    values = 0.5 + np.random.default_rng(0).uniform(0, 0.006, 29) * (-1) ** np.arange(29)
    table = accuracy(counted(values, rows=rows))
    noise, shares = 0.25 / rows, rows[:28] / rows[:28].sum()
    drift = combine_effects(table["value"][:28].to_numpy(), noise[:28], method_re="dl").tau2
    variance = noise[28] + drift + (shares**2 * (noise[:28] + drift)).sum()
    reach = stats.t.isf(0.05 / 30, 1 / (shares**2).sum() - 1) * variance**0.5
    assert table["expected"][-1] - table["expected_low"][-1] == pytest.approx(reach, rel=5e-3)


def test_smoothed_is_the_exponentially_weighted_mean_from_the_expected_value():
    table = accuracy(counted([0.9] * 28 + [0.85] * 20, rows=2000))
    values = pl.concat([table["expected"].head(1), table["value"][28:]])
    wanted = values.ewm_mean(alpha=0.15, adjust=False)[1:]
    assert table["smoothed"][28:].to_list() == pytest.approx(wanted.to_list())
    # However bad they are, it takes three windows.
    assert table["sustained"].to_list() == [False] * 30 + [True] * 18


@pytest.mark.parametrize("period", [None, "7i"])
@pytest.mark.parametrize("usual", [0.9, 1])
@pytest.mark.parametrize("day", [28, 40])
def test_one_window_however_bad_is_not_sustained(day, usual, period):
    table = accuracy(counted([0 if t == day else usual for t in range(60)], 2000), period=period)
    assert table["alert"].sum() == (7 if period else 1)
    assert table["sustained"].eq(False).all(ignore_nulls=False)


def test_a_small_lasting_fall_is_sustained_and_a_rise_is_not():
    fall, rise = (accuracy(counted([0.9] * 28 + [later] * 30, 2000)) for later in (0.888, 0.92))
    assert fall["sustained"].sum() > 20 > 5 > fall["alert"].sum()
    assert not rise["sustained"].any()


def test_what_came_before_the_reference_is_not_held_against_what_follows():
    table = accuracy(counted([0.5] * 20 + [0.9] * 15, rows=2000), reference_period=(20, 26))
    assert table["sustained"][19]
    assert not table["sustained"][20:].any()


def test_a_rolling_window_whose_last_step_is_empty_has_no_verdict_on_a_lasting_change():
    table = accuracy(counted([0.9] * 28, rows=2000), period="7i", until=30)
    last = table.select("smoothed", "alert", "sustained").row(-1)
    assert last == (table["expected"][0], False, None)


def dated(df, step):
    return df.with_columns(t=datetime(2024, 1, 1) + pl.col("t") * step)


@pytest.mark.parametrize(("every", "cycle", "hard"), [("1d", 7, [5, 6]), ("1h", 24, [2, 3, 4])])
def test_a_season_is_held_to_its_own_level(every, cycle, hard):
    step = timedelta(days=1) if every == "1d" else timedelta(hours=1)
    is_hard = np.isin(np.arange(6 * cycle) % cycle, hard)
    values = np.where(is_hard, 0.8, 0.9)
    values[5 * cycle] = 0.85  # better than a hard one, but bad for its own season
    reference = datetime(2024, 1, 1), datetime(2024, 1, 1) + 4 * cycle * step
    df = dated(counted(values, rows=np.where(is_hard, 1000, 4000)), step)
    table = accuracy(df, every=every, reference_period=reference)
    assert table["expected"].to_numpy() == pytest.approx(np.where(is_hard, 0.8, 0.9), abs=0.015)
    assert table["alert"].arg_true().to_list() == [5 * cycle]
    assert not table["sustained"].any()


def test_a_harder_season_drifts_further_as_its_odds_do():
    odds = np.where(np.arange(42) % 7 < 5, 49, 4) * np.random.default_rng(0).lognormal(0, 0.05, 42)
    df = dated(counted(odds / (1 + odds), rows=10**8), timedelta(days=1))
    table = accuracy(df, every="1d", reference_period=("2024-01-01", "2024-01-29"))
    friday, saturday = (table["expected_high"] - table["expected_low"])[-3:-1]
    # Friday's range is a little wider than that, by the error of the overall level.
    assert saturday / friday == pytest.approx(0.8 * 0.2 / (0.98 * 0.02), rel=0.2)


def test_a_rolling_window_expects_what_windows_of_its_size_gave():
    df = days(rows=100).with_columns(y=pl.col("s") > np.random.default_rng(1).random(3000))
    table = df.clf.monitor("y", y_score="s", metrics="ece", period="7d", **DAILY)
    usual = table.filter("is_reference")["value"].mean()
    assert table["expected"][-1] == pytest.approx(usual, abs=0.005)
    # Noise makes the error of a single day several times as large.
    assert df.clf.monitor("y", y_score="s", metrics="ece", **DAILY)["expected"][-1] > 2.5 * usual


def test_without_a_pattern_every_weekday_has_one_expected_value():
    df = dated(counted([0.9] * 40, rows=2000), timedelta(days=1))
    table = accuracy(df, every="1d", reference_period=("2024-01-01", "2024-01-29"))
    assert table["expected"].to_list() == pytest.approx([table["value"][:28].mean()] * 40)


@pytest.mark.parametrize("metric", ["accuracy", "f1_macro", "ece"])
def test_a_slice_that_starts_late_expects_what_it_would_alone(metric):
    df = days().filter((pl.col("g") == "u") | (pl.col("day") > START))
    options = DAILY | {"y_score": "s", "period": "7d", "metrics": metric}
    sliced = df.clf.monitor("y", "p", by="g", **options).filter(g="v")[1:]
    alone = df.filter(g="v").clf.monitor("y", "p", **options)
    assert_same(*(table.select("window", "value", "expected") for table in (sliced, alone)))


def test_a_collapse_among_few_rows_raises_an_alert():
    table = accuracy(counted([0.8] * 40 + [0], rows=13), horizon=150)
    assert table["alert"].to_list() == [False] * 40 + [True]


def test_a_range_that_no_value_could_pass_gives_no_verdict():
    table = accuracy(counted([0.5, 0.6, 0.4, 0.5, 0.5], rows=6), reference_period=(0, 4))
    assert table.select("expected_low", "alert", "sustained").row(-1) == (0, None, None)


@pytest.mark.parametrize(
    ("rows", "right", "alert"), [(99, 90, None), (100, 90, False), (99, 9, True)]
)
def test_a_stub_of_a_window_can_fail_but_not_pass(rows, right, alert):
    last = pl.DataFrame({"t": [28, 28], "y": 1, "p": [1, 0], "n": [right, rows - right]})
    table = accuracy(
        pl.concat([counted([0.9] * 28, rows=[400] + [1000] * 27), last], how="vertical_relaxed")
    )
    assert table["alert"][-1] is alert


@pytest.mark.parametrize("stray", [date(2024, 3, 31), date(2031, 1, 1)])
@pytest.mark.parametrize("signal", ["alert", "sustained"])
def test_a_few_later_rows_do_not_hide_a_bad_yesterday(stray, signal):
    df = days([0.1] * 29 + [0.4])
    df = pl.concat([df, df.filter(pl.col("y") == pl.col("p"))[:2].with_columns(day=stray)])
    options = DAILY | {"metrics": "accuracy"}
    with pytest.raises(RequirementError, match="`until`"):
        df.clf.monitor("y", "p", **options).clf.require(f"NOT {signal}", where=LAST)
    table = df.clf.monitor("y", "p", until=date(2024, 3, 31), **options)
    with pytest.raises(RequirementError, match=r"2024-03-30.*alert=True, sustained=False$"):
        table.clf.require("NOT alert", where=LAST)
