"""Dropping rows loses no slice, and the rows counted and dropped add up to those given."""

import inspect
import logging
import re

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import Clf, RequirementError, count_parquet
from tests.helpers import assert_same, cli, scored

ALL = scored(0, 240).with_columns(q=pl.col("s") >= 0.5, t=pl.col("s") ** 2, at=pl.row_index() % 4)
SCORES = {0: 1 - pl.col("s"), 1: "s"}
LEVEL = {"confidence": 0.9}
CALLS = [
    ("report", ("y", "p"), LEVEL),
    ("report", ("y", "p"), {"labels": [0, 1], "zero_division": 1, "metrics": ["recall", "fn"]}),
    ("report", (pl.concat_list("y"), pl.concat_list("p")), {}),
    ("summary", ("y", "p"), {"zero_division": 1, "metrics": ["f1", "mcc", "f1_macro"], **LEVEL}),
    ("counts", ("y", "p"), {"weight": "w"}),
    ("counts", (["y", "h"], ["p", "h"]), {}),
    ("confusion_matrix", ("y", "p"), {}),
    ("confusion_matrix", ("y", "p"), {"labels": [0, 1], "normalize": "all", "zero_division": 1}),
    ("score_summary", ("y", "s"), LEVEL),
    ("score_summary", ("y", "s"), {"metrics": ["brier"]}),
    ("score_summary", ("y", SCORES), {"metrics": ["ece", "roc_auc_ovo", "log_loss"]}),
    ("score_report", ("y", SCORES), {}),
    ("curve", ("y", "s"), {}),
    ("curve", ("y", SCORES), {"thresholds": 3, "zero_division": 1}),
    ("best_threshold", ("y", "s"), {"thresholds": 3, "minimize": "fp"}),
    ("calibration", ("y", "s"), {}),
    ("calibration", ("y", "s"), {"strategy": "quantile"}),
    ("fairness", ("y", "p"), {"groups": "h"}),
    ("disparity", ("y", "p"), {"groups": "h"}),
    ("compare", ("y", "p", "q"), {"metrics": ["accuracy", "mcc"]}),
    ("compare", ("y", "s", "t"), {"metrics": "roc_auc"}),
    ("leaderboard", ("y", ["p", "q"]), {"metrics": ["accuracy", "mcc"]}),
    (
        "monitor",
        ("y", "p"),
        {"time": "at", "every": "1i", "reference_period": (0, 3), "metrics": "f1"},
    ),
    ("explain_change", ("y", "p"), {"after": "at > 1", "features": "h"}),
]
SAYS_WHICH_ROW = {
    "g",
    "h",
    "label",
    "y_true",
    "metric",
    "criterion",
    "groups_left_out",
    "model",
    "window",
}


@pytest.mark.parametrize("lost", ["u", "w"])
@pytest.mark.parametrize(("method", "columns", "options"), CALLS)
def test_a_slice_whose_rows_are_all_dropped_keeps_a_row(method, columns, options, lost):
    holes = ALL.with_columns(y=pl.when(pl.col("g") != lost).then("y"))

    def call(frame, **more):
        found = getattr(frame.clf, method)(*columns, nulls="drop", **options, **more)
        return found.lazy().collect().drop("p_adjusted", strict=False)

    table = call(holes, by="g")
    assert_same(call(holes.lazy(), by="g"), table)
    assert_same(table.filter(pl.col("g") != lost), call(holes.drop_nulls(), by="g"))
    assert table["g"].is_sorted()
    for empty in (table.filter(g=lost), call(holes.filter(g=lost))):
        assert empty.height
        kept = SAYS_WHICH_ROW | {"curve": {"threshold"}, "monitor": {"is_reference"}}.get(
            method, set()
        )
        for column in empty.drop(kept, strict=False):
            is_size = column.name.startswith(("n", "support", "weight", "is_", "groups_"))
            assert set(column) == ({0} if is_size else {None}), column.name


def test_every_method_with_slices_is_tried():
    sliced = [n for n, f in inspect.getmembers(Clf, inspect.isfunction) if n[0] != "_"]
    sliced = {name for name in sliced if "by" in inspect.signature(getattr(Clf, name)).parameters}
    assert sliced == {method for method, _, _ in CALLS} | {"text_report", "html_report"}


OUTAGE = pl.DataFrame({"day": [1, 1, 2, 2, 2], "y": [1, 0, None, None, None], "p": [1, 0, 0, 1, 0]})


def test_an_outage_fails_the_gate_through_every_interface(tmp_path):
    options = {"by": "day", "nulls": "drop"}
    OUTAGE.write_parquet(tmp_path / "rows.parquet")
    OUTAGE.write_csv(tmp_path / "rows.csv")
    stored = count_parquet(tmp_path / "rows.parquet", "y", "p", **options)
    for table in (
        OUTAGE.clf.summary("y", "p", metrics="recall", **options),
        stored.clf.summary("y_true", "y_pred", by="day", count="n", metrics="recall"),
        OUTAGE.group_by("day").agg(pl.col("y").clf.recall("p", nulls="drop", zero_division=1)),
    ):
        with pytest.raises(RequirementError, match=r"1 of 2 rows:\n  day=2"):
            table.clf.require("recall >= 0.9")
    assert OUTAGE.clf.text_report("y", "p", **options).endswith("day = 2\nno rows\n")
    for name in ("rows.parquet", "rows.csv"):
        line = f"{tmp_path / name} --true y --pred p --by day --nulls drop --require 'recall > 0.9'"
        for done in (
            cli(f"report {line}"),
            cli(f"audit {line} --score p --output {tmp_path}/a.html", as_json=False),
        ):
            assert (done.code, done.err.count("note: dropped 3 rows of 5")) == (1, 1)


def test_a_group_without_rows_is_shown_but_is_no_reference():
    holes = ALL.with_columns(y=pl.when(pl.col("g") != "u").then("y"))
    audit = holes.clf.fairness("y", "p", groups="g", nulls="drop", reference="highest")
    assert audit.filter(g="u").select("n", "value", "ratio", "is_reference").unique().rows() == [
        (0, None, None, False)
    ]
    gaps = holes.clf.disparity("y", "p", groups="g", nulls="drop")
    assert gaps.select("groups_used", "groups_left_out").unique().rows() == [(2, 1)]


def test_a_slice_without_weight_or_labels_keeps_a_row():
    df = pl.DataFrame({"g": list("aab"), "y": [1, 0, 1], "s": [0.9, 0.1, 0.5], "w": [1, 1, 0]})
    assert df.clf.curve("y", "s", by="g", weight="w")["g"].to_list() == ["a", "a", "b"]
    tags = pl.DataFrame({"g": list("ab"), "y": [["x"], []]})
    assert tags.clf.report("y", "y", by="g").row(1) == ("b", None, None, None, None, 0)


@pytest.mark.parametrize("seed", range(12))
def test_the_rows_counted_and_dropped_are_the_rows_given(seed, tmp_path, caplog):
    rng = np.random.default_rng(seed)
    df = scored(seed, int(rng.choice([8, 90, 3000]))).with_columns(c=pl.col("h") * 3, weight_sq=1)
    df = df.with_columns(
        pl.when(pl.Series(rng.random(len(df)) > rng.choice([0, 0.05, 0.6]))).then(name)
        for name in "ypswg"
    )
    df.write_parquet(path := tmp_path / "rows.parquet")
    count, given = [(None, len(df)), ("c", df["c"].sum())][seed % 2]
    options = {"by": "g", "weight": "w", "count": count, "nulls": "drop"}
    calls = [
        lambda: df.clf.summary("y", "p", **options),
        lambda: df.lazy().clf.counts("y", "p", **options).collect(),
        lambda: count_parquet(path, "y", "p", **options),
        lambda: df.clf.compare("y", "p", pl.col("s") > 0.5, **options),
        lambda: df.lazy().clf.score_summary("y", "s", **options).collect(),
        lambda: df.clf.calibration("y", SCORES, **options).filter(pl.col("label").ne_missing(0)),
    ]
    caplog.set_level(logging.INFO, "polars_clfmetrics")
    for call in calls:
        caplog.clear()
        table = call()
        dropped = [int(n.replace(",", "")) for n in re.findall(r"dropped ([\d,]+)", caplog.text)]
        assert table["n"].sum() + sum(dropped) == given
        assert set(table["g"]) == set(df["g"])
