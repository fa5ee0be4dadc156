"""`monitor`."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from polars_clfmetrics import Clf, InputError, RequirementError
from tests.helpers import assert_refused, assert_same, close, counting_source

START, DAILY = date(2024, 3, 1), {"time": "day", "every": "1d"}
DAILY |= {"reference_period": (START, date(2024, 3, 21))}


def days(errors=(0.1,) * 30, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(len(errors)), rows)
    y, wrong = rng.random(len(day)) < 0.3, rng.random(len(day)) < np.array(errors)[day]
    return pl.DataFrame(
        {
            "day": np.datetime64(START) + day.astype("m8[D]"),
            "y": y,
            "p": y ^ wrong,
            "s": ((y ^ wrong) + rng.random(len(day))) / 2,
            "g": rng.choice(["u", "v"], len(day)),
            "w": rng.lognormal(0, 0.5, len(day)),
            "c": rng.integers(0, 500, len(day)),
        }
    )


@pytest.mark.parametrize("zone", [None, "Europe/London", "Asia/Kathmandu", "America/Sao_Paulo"])
@pytest.mark.parametrize(
    ("every", "period"),
    [
        *[("1d", None), ("1d", "7d"), ("1w", None), ("1mo", None), ("3d", "1d"), ("1w", "1mo")],
        *[("6h", None), ("7h", "1d"), ("1d", "36h"), (timedelta(days=2), timedelta(hours=36))],
    ],
)
def test_windows_are_those_of_group_by_dynamic(every, period, zone):
    # Clocks change in London on 28 October, and in São Paulo skip midnight on 4 November.
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(0, 200 * 86_400, 6000))
    time = pl.Series(np.datetime64("2018-07-03T05:00", "us") + seconds.astype("m8[s]"))
    time = time if zone is None else time.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    df = pl.DataFrame({"t": time, "y": 1, "p": (rng.random(6000) < 0.8).astype(int)})
    # Polars misplaces a day that has no midnight, so whole days are laid by the local clock.
    is_in_days = "h" not in f"{every}{period}" and isinstance(every, str)
    clock = pl.col("^(t|window)$").dt.date() if is_in_days else pl.col("^(t|window)$")
    windows = df.with_columns(clock).group_by_dynamic("t", every=every, period=period)
    wanted = windows.agg(n=pl.len().cast(pl.Int64), value=pl.mean("p")).rename({"t": "window"})
    if period in ("7d", "1mo", "36h") or every == "7h":  # the last would run past the last step
        wanted = wanted.head(-{"7d": 6, "1mo": 4, "36h": 1, "1d": 3}[period])
    options = {"every": every, "period": period, "reference_period": ("2018-07-01", "2018-11-01")}
    found = df.reverse().clf.monitor("y", "p", time="t", metrics="accuracy", **options)
    assert_same(found.filter(pl.col("n") > 0).with_columns(clock).select(wanted.columns), wanted)


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Africa/Cairo", date(2024, 4, 26)),
        ("America/Havana", date(2024, 3, 10)),
        ("America/Havana", date(2024, 11, 3)),  # midnight comes twice
        ("America/Santiago", date(2024, 9, 8)),
        ("Pacific/Apia", date(2011, 12, 30)),  # the whole day is skipped
    ],
)
def test_a_day_without_a_midnight_has_its_own_rows_and_date(zone, day):
    time = pl.Series(np.datetime64(day, "us") + np.arange(-240, 96).astype("m8[h]"))
    df = pl.DataFrame({"t": time.dt.replace_time_zone("UTC").dt.convert_time_zone(zone), "y": 1})
    options = {"time": "t", "every": "1d", "reference_period": ("2000-01-01", day)}
    found = df.clf.monitor("y", "y", metrics="accuracy", **options)
    wanted = df.group_by(pl.col("t").dt.date()).len().sort("t")
    assert found.select(pl.col("window").dt.date(), "n").rows() == wanted.rows()
    assert (found["is_reference"] == (wanted["t"] < day)).all()


def test_a_drop_raises_an_alert_and_a_rise_does_not():
    found = days([0.1] * 26 + [0.0, 0.0, 0.3, 0.3]).clf.monitor("y", "p", **DAILY)
    assert found.columns == [
        *("window", "metric", "n", "value", "value_low", "value_high", "is_reference"),
        *("expected", "expected_low", "expected_high", "alert", "smoothed", "sustained"),
    ]
    names = found["metric"].unique(maintain_order=True).to_list()
    assert names == ["accuracy", "precision", "recall", "selection_rate"]
    accuracy = found.filter(metric="accuracy")
    assert accuracy["alert"].to_list() == [False] * 28 + [True] * 2
    assert accuracy["is_reference"].to_list() == [True] * 20 + [False] * 10
    assert accuracy["expected"][-1] == close(accuracy["value"][:20].mean())
    with pytest.raises(RequirementError, match="2024-03-30"):
        found.clf.require("NOT alert", where="window = MAX(window)")


@pytest.mark.parametrize("selected", [0.1, 0.5])
def test_without_a_truth_the_selection_rate_alerts_both_ways(selected):
    df = days().with_columns(
        p=pl.when(day=date(2024, 3, 30)).then(pl.row_index() % 10 < 10 * selected).otherwise("y")
    )
    found = df.clf.monitor(None, "p", **DAILY)
    assert found.filter("alert").select("window", "metric", "value").rows() == [
        (date(2024, 3, 30), "selection_rate", selected)
    ]


def test_an_outage_has_a_row_and_fails_a_gate():
    lost = (pl.col("day") == date(2024, 3, 25)) | (
        (pl.col("day") == date(2024, 3, 30)) & (pl.col("g") == "v")
    )
    df = days().with_columns(p=pl.when(~lost).then("p"))
    for found in (
        df.drop_nulls().clf.monitor("y", "p", by="g", metrics="accuracy", **DAILY),
        df.clf.monitor("y", "p", by="g", metrics="accuracy", nulls="drop", **DAILY),
    ):
        empty = found.filter(n=0).select("g", pl.col("window").dt.day(), "value", "alert")
        assert empty.rows() == [("u", 25, None, None), ("v", 25, None, None), ("v", 30, None, None)]
        with pytest.raises(RequirementError):
            found.clf.require("NOT alert")
    unlabelled = days().with_columns(y=pl.when(pl.col("day") < date(2024, 3, 30)).then("y"))
    assert unlabelled.clf.monitor("y", "p", nulls="drop", **DAILY)["n"][-1] == 0


@pytest.mark.parametrize("period", [None, "5d"])
@pytest.mark.parametrize("more", [{}, {"weight": "w", "cluster": "c"}])
def test_values_and_intervals_are_those_of_the_windows_rows(period, more, tmp_path):
    df = days([0.1] * 25 + [0.4] * 5, rows=600)
    more = more | {"y_score": "s", "metrics": ["recall", "f1_macro", "roc_auc", "brier"], "by": "g"}
    found = df.clf.monitor("y", "p", period=period, **DAILY, **more)
    rows = df.filter(
        pl.col("day").is_between(date(2024, 3, 26), date(2024, 3, 30 if period else 26))
    )
    wanted = rows.clf.summary("y", "p", confidence=0.95, **more).drop("g", "n").to_numpy().ravel()
    window = found.filter(window=date(2024, 3, 26))
    assert window.select("^value.*$").to_numpy().ravel() == pytest.approx(wanted)
    assert window["alert"].sum() >= 4
    df.write_parquet(tmp_path / "rows.parquet")
    for clf in (df.lazy().clf, Clf.from_parquet(tmp_path)):
        assert_same(clf.monitor("y", "p", period=period, **DAILY, **more), found)


def test_rolling_windows_read_the_rows_once_and_counts_will_do():
    df = days()
    lazy, reads = counting_source(df)
    found = lazy.clf.monitor("y", "p", period="7d", **DAILY).collect()
    assert len(reads) == 1
    assert found.filter("is_reference")["window"].max() == date(2024, 3, 14)
    counts = df.clf.counts("y", "p", by="day")
    assert_same(counts.clf.monitor("y_true", "y_pred", count="n", period="7d", **DAILY), found)


def test_many_classes_and_numbered_batches():
    df = days().with_columns(y=pl.col("c") % 3, p=pl.col("c") % 4, batch=pl.row_index())
    found = df.clf.monitor("y", "p", time="batch", every="1000i", reference_period=(0, 5000))
    assert found["metric"].unique(maintain_order=True).to_list() == ["accuracy", "f1_macro"]
    last = found.row(-1, named=True)
    assert (last["window"], last["n"], found.schema["window"]) == (11_000, 1000, pl.UInt32)
    assert last["value"] == close(sk.f1_score(*df[-1000:].select("y", "p"), average="macro"))


def test_a_slice_without_a_reference_has_no_verdict():
    df = days().filter((pl.col("g") == "u") | (pl.col("day") > date(2024, 3, 18)))
    found = df.clf.monitor("y", "p", by="g", margins=True, **DAILY)
    assert found.filter(g="v")["alert"].is_null().all()
    assert found.filter(pl.col("g").ne_missing("v"))["alert"].eq(False).all(ignore_nulls=False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference_period": (START, date(2024, 3, 3))}, "holds 2 whole windows of data"),
        ({"reference_period": ("2023-01-01", "2023-02-01")}, "from 2024-03-01 to 2024-03-30"),
        ({"reference_period": (date(2024, 4, 1), START)}, "must start before it ends"),
        ({"reference_period": START}, "must be a start and an end"),
        ({"reference_period": (0, 20)}, "no time that time column 'day' of Date can hold"),
        ({"reference_period": (START, datetime(2024, 4, 1, tzinfo=UTC))}, "is no time"),
        ({"until": "today"}, "`until` has 'today', which is no time"),
        ({"until": date(9999, 1, 1)}, "no rows from 2024-03-30 to 9998-12-31"),
        ({"period": "25d"}, "no whole `period` fits"),
        ({"every": "0d"}, "pass a length such as '1d'"),
        ({"every": "12h"}, "is Date; pass a length"),
        ({"every": "1mo2d"}, "cannot lay windows of `every` '1mo2d'"),
        ({"every": "daily"}, "pass a length"),
        ({"time": "g"}, "holds no dates"),
        ({"time": pl.when(pl.col("w") > 1).then("day")}, "time column 'day' is null"),
        ({"horizon": 0}, "`horizon` must be"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"metrics": "fp"}, "is a count"),
    ],
)
def test_refusals(changes, message):
    assert_refused(days(), message, lambda clf: clf.monitor("y", "p", **DAILY | changes))


def test_no_rows_give_no_rows_and_a_stray_time_is_refused_quickly():
    df = days()
    assert_same(
        df.clear().clf.monitor("y", "p", **DAILY), df.clf.monitor("y", "p", **DAILY).clear()
    )
    with pytest.raises(InputError, match="stray times"):
        df.clf.monitor(
            "y", "p", **DAILY | {"time": pl.col("day").cast(pl.Datetime), "every": "1ms"}
        )


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("stray", [date(9999, 12, 31), date(1, 1, 2)])
def test_a_date_far_from_the_rest_is_refused_by_name(stray, zone):
    df = days().with_columns(day=pl.when(pl.row_index() == 7).then(stray).otherwise("day"))
    if zone:
        df = df.with_columns(pl.col("day").cast(pl.Datetime).dt.replace_time_zone(zone))
    with pytest.raises(InputError, match=f"there are no rows from .*{stray}"):
        df.clf.monitor("y", "p", **DAILY)


def test_windows_with_few_or_no_rows_raise_no_warning():
    df = days(rows=3).filter(pl.col("day") != date(2024, 3, 25))
    metrics = ["log_loss", "precision_at_10", "calibration_slope", "diagnostic_odds_ratio"]
    found = df.clf.monitor("y", "p", y_score="s", metrics=metrics, cluster="c", weight="w", **DAILY)
    assert found.filter(n=0)["alert"].to_list() == [None] * 4
    assert df[:1].clf.monitor("y", "p", count=pl.lit(0), **DAILY)["n"].sum() == 0


def test_one_large_bad_cluster_does_not_widen_the_range_that_it_is_held_to():
    row = pl.int_range(40_000)
    is_bot = (row >= 39_000) & (row % 2 == 0)
    df = pl.select(t=row // 1000, c=pl.when(is_bot).then(-1).otherwise(row % 20), y=1)
    df = df.with_columns(p=pl.Series(np.random.default_rng(0).random(40_000) < 0.9) ^ is_bot)
    options = {"time": "t", "every": "1i", "reference_period": (0, 30), "metrics": "accuracy"}
    table = df.clf.monitor("y", "p", cluster="c", **options)
    assert table.filter("alert")["window"].to_list() == [39]


def test_a_reference_with_next_to_no_clusters_does_not_judge_a_window_that_has_them():
    row = pl.int_range(31_000)
    # One pair of rows in the reference, then 20 clusters of which 4 are wholly wrong.
    c = pl.when(row >= 30_000).then(-1 - row % 20).otherwise(row.clip(1))
    wrong = pl.when(c < 0).then(c >= -4).otherwise(row % 10 == 0)
    df = pl.select(t=row // 1000, c=c, y=True, p=~wrong)
    options = {"time": "t", "every": "1i", "reference_period": (0, 30), "metrics": "accuracy"}
    assert df.clf.monitor("y", "p", **options)["alert"].last()
    assert not df.clf.monitor("y", "p", cluster="c", **options)["alert"].last()
    everywhere = df.with_columns(p=pl.when(t=30).then(pl.row_index() % 3 > 0).otherwise("p"))
    assert everywhere.clf.monitor("y", "p", cluster="c", **options)["alert"].last()


@pytest.mark.parametrize("reference", [(0, 99), (10, 40)])
def test_a_gate_on_reference_windows_alone_fails(reference):
    df = pl.select(t=pl.int_range(4000) // 100, y=1).with_columns(p=pl.col("t") < 39)
    options = {"time": "t", "every": "1i", "reference_period": reference}
    gate = {"require": "NOT alert", "require_where": "window = MAX(window)"}
    with pytest.raises(RequirementError, match="only windows of the reference"):
        df.clf.monitor("y", "p", **options).clf.require("NOT alert", where="window = MAX(window)")
    assert "Nothing could be checked" in df.clf.html_report("y", "p", **options, **gate)


def test_a_window_may_start_below_the_least_value_of_the_times_dtype():
    df = pl.select(t=pl.int_range(-127, 127, dtype=pl.Int8), y=1)
    table = df.clf.monitor("y", "y", time="t", every="50i", reference_period=(-100, 100))
    assert table["window"].unique().sort().to_list() == [-150, -100, -50, 0, 50, 100]


def counted(accuracies, rows=100_000):
    right = np.random.default_rng(0).binomial(rows := np.array(rows), accuracies)
    sides = enumerate([rows - right, right])
    return pl.concat(pl.DataFrame({"t": range(len(n)), "y": 1, "p": p, "n": n}) for p, n in sides)


STEPS = {"time": "t", "every": "1i", "reference_period": (0, 28), "count": "n"}


@pytest.mark.parametrize("period", [None, "3i"])
@pytest.mark.parametrize("incidents", [{5: 0.5}, {5: 0}, {5: 1}, {5: 0.5, 6: 0.6, 7: 0}])
def test_an_incident_in_the_reference_does_not_blind_the_alerts(incidents, period, caplog):
    accuracies = [incidents.get(day, 0.9) for day in range(40)] + [0.88] * 5
    with caplog.at_level("INFO", "polars_clfmetrics"):
        table = counted(accuracies).clf.monitor("y", "p", period=period, **STEPS)
    table = table.filter(metric="accuracy")
    assert table.filter("alert")["window"].to_list() == [
        *(range(38, 43) if period else range(40, 45))
    ]
    assert table["expected"][0] == pytest.approx(0.9, abs=0.001)
    assert "of the reference, as far from the rest" in caplog.text


def test_a_weekly_dip_is_no_incident():
    accuracies = [0.8 if day % 7 == 6 else 0.9 for day in range(60)]
    assert not counted(accuracies).clf.monitor("y", "p", **STEPS)["alert"].any()


def test_a_ratio_that_soars_is_not_excused_by_its_own_noise():
    cells = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 1, 0]})
    usual, inverted = pl.Series([270, 30, 7, 693]), pl.Series([15, 285, 693, 7])
    df = pl.concat(cells.with_columns(t=t, n=usual if t < 28 else inverted) for t in range(29))
    table = df.clf.monitor("y", "p", metrics="lr_negative", **STEPS)
    assert table["alert"].to_list() == [False] * 28 + [True]


def test_the_last_rolling_window_is_whole_and_so_shows_a_lasting_fall():
    for seed in range(10):
        df = days([0.1] * 60 + [0.2] * 20, rows=100, seed=seed)
        options = DAILY | {"reference_period": (START, date(2024, 4, 26)), "period": "14d"}
        last = df.clf.monitor("y", "p", metrics="accuracy", **options).row(-1, named=True)
        assert (last["window"], last["n"], last["alert"]) == (date(2024, 5, 6), 1400, True)


def hours(zone=None):
    time = pl.datetime_range(datetime(2024, 3, 1), datetime(2024, 3, 31), "10m", eager=True)
    rng = np.random.default_rng(0)
    time = time.dt.replace_time_zone(zone)
    return pl.DataFrame({"t": time, "y": rng.random(len(time)) < 0.5, "p": True})


@pytest.mark.parametrize("zone", [None, "Asia/Kathmandu"])
@pytest.mark.parametrize(("every", "period"), [("1d", None), ("6h", None), ("1d", "3d")])
@pytest.mark.parametrize("until", [datetime(2024, 3, 25), datetime(2024, 3, 25, 13, 10)])
def test_until_is_as_if_later_rows_had_never_come(until, every, period, zone, tmp_path, caplog):
    is_late = pl.col("t").dt.replace_time_zone(None) >= until
    # The later rows have no labels yet, and a slice of their own.
    df = hours(zone).with_columns(y=pl.when(~is_late).then("y"), g=is_late)
    options = DAILY | {"time": "t", "every": every, "period": period, "by": "g"}
    wanted = df.filter(~is_late).clf.monitor("y", "p", **options)
    df.write_parquet(tmp_path / "rows.parquet")
    for clf in (df.clf, df.lazy().clf, Clf.from_parquet(tmp_path)):
        with caplog.at_level("INFO", "polars_clfmetrics"):
            assert_same(clf.monitor("y", "p", until=until, **options), wanted)
    assert caplog.text.count(f"left out {df.filter(is_late).height} rows from 2024-03-25") == 3


def test_until_shows_that_data_has_stopped():
    found = days().clf.monitor("y", "p", metrics="accuracy", until="2024-04-02", **DAILY)
    assert found.select(pl.col("window").dt.day(), "n", "alert").rows()[-3:] == [
        *[(30, 400, False), (31, 0, None), (1, 0, None)]
    ]
    batches = days().with_columns(t=pl.row_index())
    options = {"time": "t", "every": "1000i", "reference_period": (0, 5000), "metrics": "accuracy"}
    assert batches.clf.monitor("y", "p", until=10_250, **options)["n"].to_list()[-2:] == [1000, 250]
    assert batches.clf.monitor("y", "p", until=13_001, **options)["n"].to_list()[-2:] == [0, 0]
