"""What holds for every method: shared options, threads and processes, and no side effects."""

import inspect
import io
import multiprocessing
import pickle
import runpy
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import duckdb
import polars as pl
import pytest
from mypy import api as mypy

from polars_clfmetrics import Clf, InputError, count_parquet
from polars_clfmetrics.namespace.base import REASONS
from tests.helpers import ROOT, assert_same, scored
from tests.sources.every_method import CALLS as EVERY_METHOD
from tests.sources.every_method import troubled

DF = scored(0, 1500).with_columns(p=pl.when(g="u").then(0).otherwise("p"), q=pl.col("s") >= 0.5)
DF = DF.with_columns(t=pl.row_index() % 6)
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
    "leaderboard": (("y", ["p", "q"]), {}),
    "monitor": (LABELS, {"time": pl.col("t"), "every": "1i", "reference_period": (0, 4)}),
    "explain_change": (LABELS, {"after": "t > 2", "features": "g", "metric": "recall"}),
    "html_report": (LABELS, {}),
}
every_method = pytest.mark.parametrize("method", CALLS)


def call(frame, method, /, **options):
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
            ("report", "positive"),
            ("compare", "positive"),
            ("leaderboard", "positive"),
            ("worst_slices", "positive"),
        ]:
            assert not call(DF, method, **{option: value}).equals(plain), option
    if takes(method, "cluster"):
        level = {"confidence": 0.9}
        clustered = call(DF, method, cluster=pl.row_index() % 7, **level)
        assert not clustered.equals(call(DF, method, **level))
        assert not call(DF, method, method="wald", **level).equals(call(DF, method, **level))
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


def test_a_users_script_passes_a_type_checker_and_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    script = "tests/namespace/typed_script.py"
    flags = ["--config-file=", "--follow-imports=silent", "--strict", "--ignore-missing-imports"]
    report, _, status = mypy.run([*flags, script])
    assert status == 0, report
    assert runpy.run_path(script)["accuracy"] == 0.75


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_arrow,
        lambda df: df.to_arrow().to_reader(100),
        lambda df: duckdb.from_arrow(df.to_arrow()),
    ],
    ids=["pandas", "pyarrow", "a reader that can be read once", "duckdb"],
)
def test_tables_of_other_libraries(convert):
    holes = DF.with_columns(y=pl.when(pl.col("w") > 0.3).then(pl.col("y").cast(pl.Float64)))
    clf, options = Clf(convert(holes)), {"by": "g", "nulls": "drop"}
    assert_same(clf.report("y", "p", **options), holes.clf.report("y", "p", **options))
    assert_same(clf.curve("y", "s", **options), holes.clf.curve("y", "s", **options))


@pytest.mark.parametrize("given", [{"y": [1]}, "rows.csv", DF["y"].to_pandas()])
def test_what_is_no_table_is_refused(given):
    with pytest.raises(InputError, match="expected a Polars frame, or a table"):
        Clf(given)


@pytest.mark.parametrize("name", [name for name in EVERY_METHOD if name != "confusion_matrix"])
def test_a_lazy_result_can_be_sent_elsewhere(name):
    plan = EVERY_METHOD[name](troubled(rows=200).lazy().clf)
    assert_same(pickle.loads(pickle.dumps(plan)), plan)


def test_metric_expressions_can_be_sent_elsewhere():
    y = pl.col("y").clf
    exprs = y.f1("p"), y.roc_auc("s"), y.metric("brier", "s"), y.metric("mcc", "p")
    plan = troubled(rows=200).lazy().select(exprs)
    assert_same(pl.LazyFrame.deserialize(io.BytesIO(plan.serialize())), plan)
    whole = troubled(rows=200).lazy().clf.score_summary("y", "s", metrics="brier")
    assert_same(pickle.loads(pickle.dumps(whole)), whole)
