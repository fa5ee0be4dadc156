"""What holds for every method: shared options, threads and processes, and no side effects."""

import inspect
import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import polars as pl
import pytest
from mypy import api as mypy

from polars_clfmetrics import Clf, InputError, count_parquet
from polars_clfmetrics.namespace.base import REASONS
from tests.helpers import ROOT, assert_same, scored

DF = scored(0, 1500).with_columns(p=pl.when(g="u").then(0).otherwise("p"), q=pl.col("s") >= 0.5)
LABELS, SCORES = ("y", "p"), ("y", "s")
CALLS = {
    "report": (LABELS, {}),
    "summary": (LABELS, {}),
    "counts": (LABELS, {}),
    "confusion_matrix": (LABELS, {}),
    "text_report": (LABELS, {}),
    "score_summary": (SCORES, {}),
    "score_report": (SCORES, {}),
    "curve": (SCORES, {}),
    "best_threshold": (SCORES, {}),
    "calibration": (SCORES, {}),
    "fairness": (LABELS, {"groups": "g"}),
    "disparity": (LABELS, {"groups": "g"}),
    "worst_slices": (LABELS, {"features": "g"}),
    "compare": (("y", "p", "q"), {}),
    "html_report": (LABELS, {}),
}
every_method = pytest.mark.parametrize("method", CALLS)


def call(frame, method, **options):
    columns, own = CALLS[method]
    result = getattr(frame.clf, method)(*columns, **own, **options)
    return pl.DataFrame({"text": [result]}) if isinstance(result, str) else result.lazy().collect()


def takes(method, option):
    return option in inspect.signature(getattr(Clf, method)).parameters


@every_method
def test_an_option_changes_the_result_or_is_refused_with_a_reason(method):
    plain = call(DF, method)
    changes = {
        "by": "h",
        "weight": "w",
        "count": pl.col("h") + 1,
        "margins": True,
        "confidence": 0.5,
        "positive": 0,
    }
    for option, value in changes.items():
        if takes(method, option) and (method, option) not in [
            ("compare", "positive"),
            ("worst_slices", "positive"),
        ]:
            assert not call(DF, method, **{option: value}).equals(plain), option
    for option in REASONS:
        if not takes(method, option):
            with pytest.raises(InputError, match=f"{method} does not take `{option}`: it"):
                call(DF, method, **{option: None})


@every_method
def test_bad_options_and_nulls_are_treated_alike(method):
    holes = DF.with_columns(y=pl.when(pl.col("w") > 0.3).then("y"))
    with pytest.raises(InputError, match="'y' is null or NaN"):
        call(holes, method)
    if method != "html_report":  # which says how many rows it dropped
        assert_same(call(holes, method, nulls="drop"), call(holes.drop_nulls(), method))
    for option, value in {
        "positive": 7,
        "labels": ["a"],
        "confidence": 2,
        "weight": -pl.col("w"),
    }.items():
        if takes(method, option):
            with pytest.raises(InputError, match=option):
                call(DF, method, **{option: value})


def everything(frame):
    exprs = pl.col("y").clf.f1("p"), pl.col("y").clf.roc_auc("s")
    tables = [call(frame, method) for method in CALLS if method != "html_report"]
    return [*tables, frame.lazy().group_by("g").agg(exprs).sort("g").collect()]


def test_threads_and_processes_agree_and_nothing_is_changed(tmp_path):
    big = pl.concat([DF] * 200, rechunk=True)
    before, settings = big.hash_rows().sum(), pl.Config.state()
    expected = everything(big)
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(everything, [big, big.lazy()] * 3, timeout=300))
    big.write_parquet(tmp_path / "rows.parquet")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert_same(processes.submit(Clf(big).report, "y", "p").result(300), expected[0])
        assert_same(count_parquet(tmp_path, "y", "p", executor=processes), expected[2])
    for tables in results:
        for table, wanted in zip(tables, expected, strict=True):
            assert_same(table, wanted)
    assert (big.hash_rows().sum(), big.schema, pl.Config.state()) == (before, DF.schema, settings)


def test_counts_stored_by_the_first_release_still_open():
    stored = """[
        {"g": "u", "y_true": "a", "y_pred": "a", "n": 3, "weight": 6.0, "weight_sq": 12.0},
        {"g": "u", "y_true": "a", "y_pred": "b", "n": 1, "weight": 2.0, "weight_sq": 4.0}]"""
    counts = pl.read_json(io.StringIO(stored))
    options = {"by": "g", "count": "n", "weight": "weight"}
    assert_same(counts.clf.counts("y_true", "y_pred", **options), counts)
    assert counts.clf.summary("y_true", "y_pred", confidence=0.95, **options).row(0)[:3] == (
        "u",
        4,
        0.75,
    )


def test_a_type_checker_sees_eager_and_lazy(monkeypatch):
    monkeypatch.chdir(ROOT)
    program = """
from typing import assert_type
import polars as pl
from polars_clfmetrics import Clf, ClfExpr
assert_type(Clf(pl.DataFrame()).report("y", "p"), pl.DataFrame)
assert_type(Clf(pl.LazyFrame()).curve("y", "s"), pl.LazyFrame)
assert_type(Clf(pl.LazyFrame()).confusion_matrix("y", "p"), pl.DataFrame)
assert_type(ClfExpr(pl.col("y")).f1("p", weight="w"), pl.Expr)
"""
    report, _, status = mypy.run(["--config-file=", "--follow-imports=silent", "-c", program])
    assert status == 0, report
