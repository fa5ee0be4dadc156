import math
import pickle
from datetime import date

import polars as pl
import pytest

from polars_clfmetrics import InputError, RequirementError


def test_a_table_that_passes_is_returned():
    table = pl.DataFrame({"recall": [0.8, 0.9], "n": [5, 50]})
    found = table.lazy().clf.require("recall >= 0.8", pl.col("n") > 1, "min(recall) > 0.5")
    assert found.equals(table)


@pytest.mark.parametrize("values", [[0.9, None], [0.9, math.nan], [0.9, 0.7], []])
@pytest.mark.parametrize(
    "condition",
    ["recall >= 0.8", pl.col("recall").min() >= 0.8, ~(pl.col("recall") < 0.8), pl.all() >= 0.8],
)
def test_null_nan_and_no_rows_fail(values, condition):
    with pytest.raises(RequirementError):
        pl.DataFrame({"recall": values}, {"recall": pl.Float64}).clf.require(condition)


def test_a_nan_made_by_the_condition_fails():
    with pytest.raises(RequirementError):
        pl.DataFrame({"tp": [0], "fp": [0]}).clf.require(pl.col("tp") / pl.col("fp") >= 2)


def test_small_slices_can_be_excused():
    table = pl.DataFrame({"recall": [0.9, None], "n": [100, 3]})
    assert table.clf.require("recall >= 0.8 OR n < 30").height == 2


def test_the_error_lists_rows_and_conditions():
    table = pl.DataFrame({"g": ["u", "v", "w"], "recall": [0.9, 0.5, None], "f1": [0.1, 1, 1]})
    with pytest.raises(RequirementError) as raised:
        table.clf.require("recall >= 0.8", "f1 > 0.5")
    assert str(raised.value).splitlines() == [
        "recall >= 0.8 fails in 2 of 3 rows:",
        "  g='v', recall=0.5",
        "  g='w', recall=null",
        "f1 > 0.5 fails in 1 of 3 rows:",
        "  g='u', f1=0.1",
    ]
    assert pickle.loads(pickle.dumps(raised.value)).failures["g"].to_list() == ["v", "w", "u"]


@pytest.mark.parametrize(
    "conditions", [[], ["recall"], ["recall >>> 1"], ["recall > 0 oops"], [True]]
)
def test_bad_conditions(conditions):
    with pytest.raises(InputError, match="condition"):
        pl.DataFrame({"recall": [1.0]}).clf.require(*conditions)


AUDIT = pl.DataFrame(
    {
        "metric": ["fpr", "fpr", "precision"],
        "sex": ["F", "M", "M"],
        "label": [0, 1, 1],
        "day": [date(2024, 1, 1), date(2024, 1, 2), date(2024, 1, 2)],
        "tp": [4, 5, 6],
        "cost": [1.0, 2.0, 3.0],
        "ratio": [0.9, 1.0, 1.0],
    }
)
metric, ratio = pl.col("metric"), pl.col("ratio")
ABSENT = "no row has metric = 'recall'; there is 'fpr', 'precision'"


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("metric <> 'recall' OR ratio >= 0.8", ABSENT),
        ("ratio >= 0.8 OR 'recall' != metric", ABSENT),
        ("metric NOT IN ('fpr', 'recall') OR ratio >= 0.8", ABSENT),
        ("metric IS DISTINCT FROM 'recall' OR ratio >= 0.8", ABSENT),
        ("NOT (metric = 'recall' AND ratio < 0.8)", ABSENT),
        ("NOT (metric = 'fpr' OR metric = 'recall') OR ratio >= 0.8", ABSENT),
        ("tp > 1 AND (metric <> 'recall' OR tp < 3 OR ratio >= 0.8)", ABSENT),
        ("CASE WHEN metric = 'recall' THEN ratio >= 0.8 ELSE TRUE END", ABSENT),
        ("CASE WHEN metric <> 'recall' THEN TRUE ELSE ratio >= 0.8 END", ABSENT),
        ("ratio >= CASE metric WHEN 'recall' THEN 0.95 ELSE 0.5 END", ABSENT),
        ((metric != "recall") | (ratio >= 0.8), ABSENT),
        (pl.any_horizontal(~metric.is_in(["recall"]), ratio >= 0.8).alias("ok"), ABSENT),
        (((metric != "recall") | (ratio >= 0.8)).all(), ABSENT),
        ((ratio >= 0.8).filter(metric == "recall").all(), ABSENT),
        (pl.when(metric="recall").then(ratio >= 0.8).otherwise(True), ABSENT),
        ("(metric <> 'fpr' AND metric <> 'recall') OR ratio >= 0.8", ABSENT),
        ("(metric = 'recall') = FALSE OR ratio >= 0.8", ABSENT),
        ("LOWER(metric) NOT IN ('fpr', 'recall') OR ratio >= 0.8", ABSENT),
        ("metric <> 'recall' OR cost < 9", ABSENT),
        ("metric <> 'recall' OR cost = 0", ABSENT),
        ("ratio >= CASE WHEN metric <> 'recall' THEN 0 ELSE 0.8 END", ABSENT),
        ("label <> '1' OR ratio >= 0.8", "'label' compares text with a number"),
        ("label <> 2 OR ratio >= 0.8", "no row has label = 2; there is 0, 1"),
        ("sex <> 'f' OR ratio >= 0.8", "no row has sex = 'f'; there is 'F', 'M'"),
        ("metric NOT LIKE 'rec%' OR ratio >= 0.8", "the metric that it asks for; there is 'fpr'"),
        ("metric <> 'precision' OR sex <> 'F' OR ratio >= 0.8", "the metric and sex that it asks"),
        ("day < DATE '2024-02-01' OR ratio >= 0.8", "the day that it asks for"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_condition_cannot_pass_because_its_rows_are_absent(condition, message):
    for table in (AUDIT, AUDIT.cast({"sex": pl.Categorical})):
        with pytest.raises(InputError, match=message):
            table.clf.require(condition)


@pytest.mark.parametrize(
    "condition",
    [
        "metric <> 'fpr' OR ratio >= 0.8",
        "metric NOT IN ('fpr', 'precision') OR ratio >= 0.8",
        "sex = 'unknown' OR ratio >= 0.8",
        "sex IN ('unknown', 'M') OR ratio >= 0.8",
        "sex IS NULL OR ratio >= 0.8",
        "day = DATE '2023-12-25' OR ratio >= 0.8",
        "NOT (sex <> 'unknown' AND ratio < 0.8)",
        "CASE WHEN sex = 'unknown' THEN TRUE ELSE ratio >= 0.8 END",
        "sex <> 'unknown'",
        "sex <> 'unknown' AND ratio >= 0.8",
        "tp <> 0 OR ratio >= 2",
        "NOT (cost > 100 AND tp > 1)",
        "NOT (sex IS NULL AND tp > 1)",
        "CASE WHEN cost > 100 THEN ratio > 2 ELSE ratio > 0.5 END",
        "ratio >= CASE WHEN sex = 'unknown' THEN 0 ELSE 0.8 END",
        "ratio < CASE WHEN sex = 'unknown' THEN 9 ELSE 1.25 END",
        (pl.col("sex") == "unknown") | (ratio >= 0.8),
    ],
    ids=str,
)
def test_excusing_absent_rows_is_fine(condition):
    assert AUDIT.clf.require(condition).equals(AUDIT)


def test_where_checks_only_its_rows():
    assert AUDIT.lazy().clf.require("min(ratio) >= 1", where=pl.col("sex") == "M").equals(AUDIT)
    with pytest.raises(RequirementError, match="where metric = 'fpr' fails in 1 of 2 rows"):
        AUDIT.clf.require("ratio >= 1", where="metric = 'fpr'")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("metric = 'recall'", ABSENT),
        ("metric IN ('fpr', 'recall')", ABSENT),
        ("(metric = 'fpr' AND tp > 1) OR (metric = 'recall' AND tp > 1)", ABSENT),
        ("tp > 100", "no row has the tp that it asks for"),
        (pl.lit(False), "selects no row"),
    ],
)
def test_where_fails_without_its_rows(where, message):
    with pytest.raises(RequirementError, match=message):
        AUDIT.clf.require("ratio >= 0.8", where=where)


@pytest.mark.parametrize(
    ("method", "condition", "where"),
    [
        ("report", "recall = 1", "label = 1"),
        ("curve", "recall = 1", "threshold >= 0.5"),
        ("calibration", "observed = 1", "bin_low >= 0.5"),
        ("confusion_matrix", '"1" = 1', "y_true = 1"),
    ],
)
def test_where_does_not_pass_over_a_slice_without_rows(method, condition, where):
    df = pl.DataFrame({"day": [1, 2], "y": [1, None], "p": 1})
    table = getattr(df.clf, method)("y", "p", by="day", nulls="drop")
    with pytest.raises(RequirementError, match="day=2"):
        table.clf.require(condition, where=where)


def test_a_name_with_a_dot_is_told_how_to_be_quoted():
    table = pl.DataFrame({"recall_at_fpr0.1": [0.95]})
    with pytest.raises(InputError, match=r'double quotes, as "recall_at_fpr0\.1"'):
        table.clf.require("recall_at_fpr0.1 > 0.9")
    assert table.clf.require('"recall_at_fpr0.1" > 0.9').height == 1


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
@pytest.mark.parametrize(
    "where",
    [
        "window = DATE '2024-03-21'",
        "window >= TIMESTAMP '2024-03-21 00:00:00'",
        "CAST(window AS DATE) = DATE '2024-03-21'",
        "CAST(window AS TIMESTAMP) >= TIMESTAMP '2024-03-21 00:00:00'",
        "EXTRACT(day FROM TRY_CAST(window AS DATE)) = 21",
        pl.col("window").cast(pl.Date) == pl.date(2024, 3, 21),
    ],
)
def test_a_time_with_a_zone_is_never_taken_for_its_date_in_utc(zone, where):
    window = pl.datetime(2024, 3, pl.int_range(20, 23), time_zone=zone)
    table = pl.select(window=window, alert=pl.Series([False, True, False]))
    with pytest.raises(InputError, match=r"STRFTIME\(window, '%F'\)"):
        table.clf.require("NOT alert", where=where)
    for own in ["STRFTIME(window, '%F') = '2024-03-21'", pl.col("window").dt.day() == 21]:
        with pytest.raises(RequirementError, match="window=2024-03-21"):
            table.clf.require("NOT alert", where=own)


@pytest.mark.parametrize(
    ("where", "checked"),
    [
        ("g <> 'test'", ["a", None]),
        ("g NOT IN ('test', 'a')", [None]),
        ("NOT (g = 'test' OR g LIKE 'a%')", [None]),
        ("n > 0 AND g <> 'test'", ["a", None]),
        (pl.col("g") != "test", ["a", None]),
        (~pl.col("g").is_in(["test"]), ["a", None]),
        ("g = 'a'", ["a"]),
        ("g IN ('a', 'test')", ["a", "test"]),
        ("g >= 'b'", ["test"]),
    ],
)
@pytest.mark.parametrize("margins", [False, True])
def test_a_null_key_is_a_value_but_a_rolled_up_one_is_not(where, checked, margins):
    df = pl.DataFrame({"g": ["a", "test", None], "y": 1, "p": 0})
    table = df.clf.summary("y", "p", by="g", metrics="recall", margins=margins)
    with pytest.raises(RequirementError) as raised:
        table.clf.require("recall >= 0.9", where=where)
    assert raised.value.failures.select("g", "n").rows() == [(key, 1) for key in checked]


ONLY_MEN = pl.DataFrame({"sex": "M", "site": "a", "y": [1, 1, 0, 0], "p": [1, 0, 1, 0]})
FOUR_FIFTHS = "ratio BETWEEN 0.8 AND 1.25"


@pytest.mark.parametrize("reference", ["largest", "highest", "overall", {"sex": "M"}])
@pytest.mark.parametrize("margins", [False, True])
def test_a_gate_on_gaps_fails_where_nothing_was_compared(reference, margins):
    asked = {"groups": "sex", "reference": reference, "margins": margins}
    with pytest.raises(RequirementError):
        ONLY_MEN.clf.fairness("y", "p", **asked).clf.require(FOUR_FIFTHS)
    both = pl.concat([ONLY_MEN, ONLY_MEN.with_columns(sex=pl.lit("F"))])
    assert both.clf.fairness("y", "p", **asked).clf.require(FOUR_FIFTHS).height
    sites = pl.concat([both, ONLY_MEN.with_columns(site=pl.lit("b"))])
    with pytest.raises(RequirementError) as raised:
        sites.clf.fairness("y", "p", by="site", **asked).clf.require(FOUR_FIFTHS)
    assert {*raised.value.failures["site"]} == {"b"}


@pytest.mark.parametrize("gate", [FOUR_FIFTHS, "is_reference OR ratio_high >= 0.8"])
def test_excusing_the_reference_does_not_excuse_having_no_other_group(gate):
    table = ONLY_MEN.clf.fairness("y", "p", groups="sex")
    with pytest.raises(RequirementError, match="nothing was compared"):
        table.clf.require(gate)
    assert table.clf.require("value >= 0.5").height == 4
    assert "Requirements not met" in ONLY_MEN.clf.html_report("y", "p", groups="sex", require=gate)


@pytest.mark.parametrize("reference", ["largest", "highest", "overall"])
def test_the_rows_without_a_group_are_not_a_second_group(reference):
    rows = pl.concat([ONLY_MEN, ONLY_MEN.with_columns(sex=pl.lit(None, pl.String))])
    table = rows.clf.fairness("y", "p", groups="sex", reference=reference, metrics="recall")
    assert dict(table.select("sex", "ratio").rows()) == {"M": None, None: 1}
    with pytest.raises(RequirementError):
        table.clf.require(FOUR_FIFTHS)


def test_a_gate_on_a_selector_needs_its_columns():
    gate = pl.all_horizontal(pl.selectors.ends_with("_low") >= 0.1)
    with pytest.raises(InputError, match="selects no column"):
        ONLY_MEN.clf.summary("y", "p").clf.require(gate)
    assert (
        ONLY_MEN.clf.summary("y", "p", metrics="accuracy", confidence=0.9).clf.require(gate).height
    )


@pytest.mark.parametrize("missing", [None, math.nan])
@pytest.mark.parametrize(
    "both",
    [
        pl.sql_expr("LEAST(recall, precision) >= 0.9"),
        pl.sql_expr("NOT GREATEST(1 - recall, 1 - precision) > 0.1"),
        pl.min_horizontal(pl.selectors.float()) >= 0.9,
        pl.mean_horizontal("recall", "precision").alias("mean") >= 0.9,
    ],
)
def test_the_least_of_several_metrics_does_not_pass_over_a_missing_one(both, missing):
    table = pl.DataFrame({"n": [50, 5], "recall": [0.95, 0.95], "precision": [0.99, missing]})
    for gate in (both, both.alias("both")):
        with pytest.raises(RequirementError) as raised:
            table.clf.require(gate)
        assert raised.value.failures["n"].to_list() == [5]
    assert table.clf.require((pl.col("n") < 30) | both).height == 2
