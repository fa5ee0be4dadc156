import re
import sys
from datetime import date
from html import unescape

import altair as alt
import polars as pl
import pytest
import vl_convert

from polars_clfmetrics import ClfError, InputError, Metric
from tests.helpers import predictions, scored

DF = scored(0, 3000).with_columns(
    p=pl.when(g="u", h=1).then(0).otherwise("p"),
    day=date(2024, 1, 1) + pl.duration(days=pl.row_index() % 9),
)
WINDOWS = {"time": "day", "every": "1d", "reference_period": ("2024-01-01", "2024-01-06")}
TABLES = {
    "confusion_matrix": lambda by: DF.clf.confusion_matrix("y", "p", by=by),
    "report": lambda by: DF.clf.report("y", "p", by=by, confidence=0.95),
    "summary": lambda by: DF.clf.summary("y", "p", by=by, confidence=0.95),
    "roc": lambda by: DF.clf.curve("y", "s", by=by),
    "precision_recall": lambda by: DF.clf.curve("y", "s", by=by),
    "calibration": lambda by: DF.clf.calibration("y", "s", by=by, confidence=0.95),
    "fairness": lambda by: DF.clf.fairness("y", "p", groups="h", by=by),
    "worst_slices": lambda by: DF.clf.worst_slices("y", "p", features=["g", "h"]),
    "compare": lambda by: DF.clf.compare("y", "p", pl.col("s") >= 0.5, by=by),
    "leaderboard": lambda by: DF.clf.leaderboard("y", {"a": "p", "b": pl.col("s") > 0.5}, by=by),
    "monitor": lambda by: DF.clf.monitor("y", "p", **WINDOWS, metrics="recall", by=by),
    "explain_change": lambda by: DF.clf.explain_change(
        "y", "p", after="w > 1", features="h", by=by
    ),
}


def drawn(chart):
    assert isinstance(chart, alt.TopLevelMixin)
    return vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("by", [None, pl.col("g").alias("a.b[0]")])
def test_every_chart_draws_with_a_title_tooltips_and_its_slices(kind, by):
    chart = getattr(TABLES[kind](by).lazy().clf.plot, kind)()
    svg = drawn(chart)
    assert chart.title.text in svg
    assert "tooltip" in chart.to_json()
    assert ("a.b[0] = v" in svg) == (by is not None and kind != "worst_slices")


@pytest.mark.parametrize("kind", TABLES)
def test_the_wrong_table_is_refused_with_what_to_call(kind):
    source = {"roc": "curve", "precision_recall": "curve"}
    wrong = [
        make("g")
        for other, make in TABLES.items()
        if source.get(other, other) != source.get(kind, kind)
    ]
    for table in [DF, DF.clf.counts("y", "p"), *wrong]:
        with pytest.raises(InputError, match=rf"df.clf.{source.get(kind, kind)}\(...\)"):
            getattr(table.clf.plot, kind)()


def test_charts_hold_the_tables_values():
    matrix = TABLES["confusion_matrix"](None)
    assert matrix.clf.plot.confusion_matrix().data["value"].to_list() == [
        *matrix.row(0)[1:],
        *matrix.row(1)[1:],
    ]
    table = TABLES["fairness"](None)
    data = table.clf.plot.fairness().data
    assert data["value"].to_list() == pytest.approx(table["ratio"].to_list(), rel=1e-5)


def test_a_date_key_gives_a_line():
    chart = TABLES["summary"](["day", "g"]).clf.plot.summary("f1_macro")
    assert "line mark" in drawn(chart)
    assert chart.data["name"].n_unique() == 3


def test_undefined_does_not_look_like_zero():
    clf = pl.DataFrame({"y": [0, 0, 1], "g": list("uuv")}).clf
    assert ">n/a<" in drawn(clf.report("y", "y", labels=[0, 2]).clf.plot.report())
    assert "undefined<" in drawn(clf.summary("y", "y", by="g", metrics="recall").clf.plot.summary())
    assert "Undefined for 2 of 2" in drawn(clf.curve("y", "y", by="g").clf.plot.roc())
    assert "No slice" in drawn(clf.worst_slices("y", "y", features="g").clf.plot.worst_slices())


def test_long_curves_are_thinned_but_keep_their_ends():
    data = scored(0, 100_000).clf.curve("y", "s").clf.plot.roc().data
    assert data.height < 600
    assert data.select("x", "value")[[0, -1]].rows() == [(0, 0), (1, 1)]


def test_large_tables_say_what_is_left_out():
    df = predictions(0, rows=50_000, classes=100, accuracy=0.7).with_columns(
        g=pl.row_index() % 1000
    )
    notes = df.clf.report("y", "p", by="g").clf.plot.report().title.subtitle
    assert ["980 more" in notes[0], "88 more" in notes[1]] == [True, True]
    table = df.clf.summary("y", "p", by="g")
    assert (
        table.clf.plot.summary().data["value"].to_list() == table["accuracy"].sort()[:20].to_list()
    )


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "altair", None)
    with pytest.raises(ClfError, match=r"\[plot\]"):
        DF.clf.html_report("y", "p")
    with pytest.raises(ImportError, match=r"\[plot\]"):
        DF.clf.plot.report()


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("models", [["old", "new"], [1, 2], [0.1, 0.01]])
def test_a_key_may_stand_anywhere(kind, models):
    table = pl.concat(TABLES[kind]("g").with_columns(run=pl.lit(model)) for model in models)
    appended, leading = table, table.select("run", pl.exclude("run"))
    svg = drawn(getattr(appended.clf.plot, kind)())
    assert all(f"run = {model}" in svg for model in models)
    sizes = [getattr(each.clf.plot, kind)().data.shape for each in (appended, leading)]
    assert sizes[0] == sizes[1]


def test_rows_that_nothing_tells_apart_are_refused():
    with pytest.raises(InputError, match="same keys"):
        pl.concat([TABLES["summary"]("g")] * 2).clf.plot.summary()


def test_names_come_from_what_the_columns_are():
    def names(table, *metric):
        return table.clf.plot.summary(*metric).data["name"].to_list()

    own = DF.clf.summary("y", "p", by=pl.col("h").alias("grouping").cast(pl.String))
    assert names(own) == ["grouping = 0", "grouping = 1"]
    rolled = DF.clf.summary("y", "p", by="h", margins=True).with_columns(model=pl.lit("a"))
    assert names(rolled) == ["h = 0, model = a", "h = 1, model = a", "model = a"]
    cost = DF.clf.summary("y", "p", by="h", metrics=Metric("cost", pl.col("fn") * 5))
    assert names(cost) == ["h = 0", "h = 1"]
    assert names(cost.with_columns(pl.col("h") / 2), "cost") == ["h = 0.0", "h = 0.5"]


def test_a_class_that_is_only_predicted_is_a_column_of_the_matrix():
    matrix = pl.DataFrame({"y": [0, 0, 1], "p": [0, 2, 1]}).clf.confusion_matrix("y", "p")
    for rows in (matrix, matrix.head(2)):
        assert set(rows.clf.plot.confusion_matrix().data["column"]) == {"0", "1", "2"}


def test_keys_may_be_numbers():
    df = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.1, 0.2, 0.8], "dose": [0.5, 0.5, 1, 1]})
    curves = df.clf.curve("y", "s", by="dose").clf.plot.roc()
    assert set(curves.data["name"]) == {"dose = 0.5", "dose = 1.0"}
    matrices = df[:2].with_row_index().clf.confusion_matrix("y", "y", by="index")
    assert set(matrices.clf.plot.confusion_matrix().data["panel"]) == {"index = 0", "index = 1"}


def words(chart):
    return [unescape(text) for text in re.findall(r">([^<]+)</(?:text|tspan)>", drawn(chart))]


@pytest.mark.parametrize(
    ("options", "about"),
    [
        ({}, "Numbers of rows"),
        ({"weight": "w"}, "Sums of weights"),
        ({"normalize": "true"}, "Shares of each true class"),
        ({"normalize": "pred"}, "Shares of each predicted class"),
        ({"normalize": "all"}, "Shares of all rows"),
    ],
)
def test_a_matrix_says_how_it_is_normalised(options, about):
    chart = DF.clf.confusion_matrix("y", "p", by="g", **options).clf.plot.confusion_matrix()
    assert chart.title.subtitle[0].startswith(about)


def test_errors_that_go_to_a_class_left_out_still_show():
    df = pl.DataFrame({"y": range(30), "p": [29] * 12 + [*range(12, 30)]})
    data = df.clf.confusion_matrix("y", "p").clf.plot.confusion_matrix().data
    assert data.filter(column="(other)")["value"].to_list() == [1] * 12


def test_large_and_small_numbers_keep_their_digits_and_fit():
    df = pl.DataFrame({"y": [0, 0, 1], "p": [0, 1, 1], "n": [123_456_789, 2500, 1]})
    counts = df.clf.confusion_matrix("y", "p", count="n").clf.plot.confusion_matrix()
    assert "123,456,789" in words(counts)
    assert counts.to_dict()["width"]["step"] > 7 * len("123,456,789")
    shares = df.clf.confusion_matrix("y", "p", count="n", normalize="true")
    assert {"99.998%", "0.002%"} <= {*words(shares.clf.plot.confusion_matrix())}
    assert "0.999980" in words(df.clf.summary("y", "p", count="n").clf.plot.summary("accuracy"))


@pytest.mark.parametrize("kind", ["report", "summary", "roc", "confusion_matrix"])
def test_long_names_that_differ_have_labels_that_differ(kind):
    key = pl.format("{} {} {}", pl.lit("a long start " * 5), "g", pl.lit("and a long end " * 5))
    labels = {
        word
        for word in words(getattr(TABLES[kind](key.alias("k")).clf.plot, kind)())
        if "…" in word
    }
    assert len({label.partition(" · ")[0] for label in labels}) == 3


def test_an_axis_does_not_blow_up_a_trifle():
    table = pl.DataFrame({"g": ["a", "b"], "n": 10, "accuracy": [0.65372, 0.65376]})
    days = table.with_columns(g=pl.Series([date(2024, 1, 1), date(2024, 1, 2)]))
    for chart in (table.clf.plot.summary(), days.clf.plot.summary()):
        ticks = [float(word) for word in words(chart) if re.fullmatch(r"0\.\d+", word)]
        assert max(ticks) - min(ticks) > 0.03


def test_one_day_draws_under_its_own_date():
    late = pl.datetime(2024, 3, 5, time_zone="Pacific/Auckland").alias("day")
    chart = DF.clf.summary("y", "p", by=late, confidence=0.95).clf.plot.summary()
    assert "5 Mar 2024" in words(chart)
    assert re.search(r'circle[^>]*opacity="1"', drawn(chart))


def test_intervals_and_both_fairness_lines_are_drawn():
    assert any("–" in word for word in words(TABLES["report"]("g").clf.plot.report()))
    curve = DF.clf.curve(
        "y", "s", thresholds=21, metrics=["net_benefit", "fpr", "recall"], confidence=0.95
    )
    for chart in (curve.clf.plot.roc(), curve.clf.plot.curve("threshold", "net_benefit")):
        assert "area mark" in drawn(chart)
    assert {"net_benefit against threshold", "treat all", "treat none"} <= {*words(chart)}
    assert chart.data.filter(name="treat all", x=0)["value"].item() == pytest.approx(DF["y"].mean())
    assert drawn(TABLES["fairness"](None).head(1).clf.plot.fairness()).count("4,3") == 2
    with pytest.raises(InputError, match="add it to `metrics`"):
        curve.clf.plot.curve("threshold", "f1")


def test_a_sustained_change_is_marked_on_the_smoothed_line():
    df = DF.with_columns(
        p=pl.when(pl.col("day") >= date(2024, 1, 6)).then(1 - pl.col("y")).otherwise("y")
    )
    windows = WINDOWS | {"reference_period": ("2024-01-01", "2024-01-06")}
    table = df.clf.monitor("y", "p", **windows, metrics="accuracy")
    marks = re.findall(
        r'aria-label="[^"]*smoothed[^"]*"[^>]*"point"[^>]*fill="#1f2933"',
        drawn(table.clf.plot.monitor()),
    )
    assert len(marks) == table["sustained"].sum() > 0
    assert "smoothed" not in drawn(table.drop("smoothed", "sustained").clf.plot.monitor())


def test_an_alert_is_marked():
    df = DF.with_columns(p=pl.when(day=date(2024, 1, 9)).then(1 - pl.col("y")).otherwise("y"))
    chart = df.clf.monitor("y", "p", **WINDOWS, metrics="accuracy").clf.plot.monitor()
    assert drawn(chart).count('fill="#D55E00"') == 1
